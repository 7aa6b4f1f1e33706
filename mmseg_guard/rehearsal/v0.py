"""Rehearsing with mmseg 0.x's ``train_segmentor`` and mmcv 1.x's runners."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import time
from typing import Any, Callable, Mapping, Sequence

from mmcv.parallel import MMDataParallel
from mmcv.runner import HOOKS, RUNNERS, BaseRunner, EpochBasedRunner, Hook, IterBasedRunner
from mmcv.runner.iter_based_runner import IterLoader
from mmseg.datasets import build_dataloader, build_dataset
from mmseg.models import build_segmentor
from mmseg.models.builder import SEGMENTORS

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.failure import Stage
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.read.built_in import is_built_in_function
from mmseg_guard.openmmlab.validation_v0 import evaluation_hook, predict, unpacked
from mmseg_guard.rehearsal.outcome import NotChecked
from mmseg_guard.rehearsal.runs import (
    NO_MIXED_PRECISION,
    Progress,
    Ready,
    RehearsedRun,
    WatchedHook,
    admits_hook,
    build_hook,
    hook_stages,
    is_our_hook,
)
from mmseg_guard.rehearsal.weights import ask_for_no_weights

_SPLIT_KEYS = ('train', 'val', 'test', 'train_dataloader', 'val_dataloader', 'test_dataloader')
# The config key that each of these builds, in the module of `train_segmentor` and in the runner.
_BUILDERS_OF_TRAINING = {
    'build_dataloader': 'data',
    'build_optimizer': 'optimizer',
    'build_runner': 'runner',
    'build_dataset': 'data.val',
    'EvalHook': 'evaluation',
}
_BUILDERS_OF_THE_RUNNER = {'register_lr_hook': 'lr_config', 'register_optimizer_hook': 'optimizer_config'}


class _Scores:
    """In 0.x the dataset is the metric."""

    def __init__(self, dataset: Any, arguments: Mapping[str, Any]) -> None:
        self._dataset, self._arguments = dataset, arguments
        self._results: list[Any] = []
        # A concatenated dataset wants a result for every sample. Its members do not.
        self._scorer = getattr(dataset, 'datasets', [dataset])[0]

    def _is_built_in(self) -> bool:
        kind = type(self._scorer)
        methods = [getattr(kind, name, None) for name in ('pre_eval', 'evaluate')]
        if None in methods or 'cityscapes' in self._arguments.get('metric', ()):
            return False
        return all(map(is_built_in_function, methods))

    def add(self, predictions: Any, samples: Sequence[int]) -> None:
        if self._is_built_in():
            self._results += self._dataset.pre_eval(predictions, list(samples))

    def finish(self) -> Mapping[str, float]:
        if not self._is_built_in():
            raise Unknown('this dataset scores in its own way, and may need the whole split')
        return self._scorer.evaluate(self._results, **self._arguments)


class _OnCpu(MMDataParallel):
    """Before 0.21, mmseg trains on a GPU only."""

    def __init__(self, model: Any, *arguments: Any, **keywords: Any) -> None:
        super().__init__(model)

    def train_step(self, batch: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.module.train_step(unpacked(batch), *arguments, **keywords)


def _require_built_in_script(config: Any) -> None:
    """A repository that wraps the segmentor, as DAFormer does with `uda`, does so in its own train script."""
    for key, value in config.items():
        wrapper = SEGMENTORS.get(type_name(value))
        if key != 'model' and hasattr(wrapper, 'train_step'):
            raise Unknown(f"only this repository's own train script knows how to use `{key}`")


def _prepare_config(config: Any, folder: str, progress: Progress) -> None:
    config.update(work_dir=folder, load_from=None, resume_from=None, auto_resume=False, checkpoint_config=None)
    config.update(gpu_ids=[0], seed=0, device='cpu', log_config=None)
    ask_for_no_weights(config.model)
    (config.get('evaluation') or {}).pop('out_dir', None)
    step = config.get('optimizer_config') or {}
    if 'Fp16' in str(step.get('type', '')) or step.get('use_fp16'):
        config.optimizer_config = {'grad_clip': step.get('grad_clip')}
        progress.left_out.append(NO_MIXED_PRECISION)
    if any(mode != 'train' for mode, _ in config.get('workflow') or ()):
        reason = 'only the training part of `workflow` is rehearsed'
        progress.left_out.append(NotChecked('the losses of validation', reason))


def _without_sync_batch_norm(model: Any) -> Any:
    try:
        from mmcv.cnn.utils import revert_sync_batchnorm
    except ImportError:
        return model
    return revert_sync_batchnorm(model)


class _OneBatch(list):
    """What either runner takes as a loader."""

    epoch = 0

    def __next__(self) -> Any:
        return self[0]


class RehearsedRunV0(RehearsedRun):
    _evaluation: Any = None
    _scores: _Scores | None = None

    def start(self) -> None:
        """What tools/train.py does, and then the real ``train_segmentor``."""
        # A dataset for evaluation looks for a Config among its callers' variables.
        config = self._config
        _require_built_in_script(config)
        _prepare_config(config, self._folder, self._progress)
        self._progress.at('model', Stage.BUILD_MODEL)
        model = build_segmentor(config.model, train_cfg=config.get('train_cfg'), test_cfg=config.get('test_cfg'))
        self.model = _without_sync_batch_norm(model)
        if not config.data.get('train'):
            return
        self._progress.at('data.train', Stage.BUILD_DATASET)
        dataset = build_dataset(config.data.train)
        self.model.CLASSES = dataset.CLASSES
        training = self._patched_training()
        self._progress.at('data')
        with contextlib.suppress(Ready):
            training.train_segmentor(self.model, [dataset], config, validate=bool(config.data.get('val')), meta={})

    def _patched_training(self) -> Any:
        """The module of ``train_segmentor``, which now notes what it builds and stops before it trains."""
        training = importlib.import_module('mmseg.apis.train')
        self._stop_the_runner()
        for owner, builders in ((training, _BUILDERS_OF_TRAINING), (BaseRunner, _BUILDERS_OF_THE_RUNNER)):
            for name, key in builders.items():
                if hasattr(owner, name):
                    setattr(owner, name, self._noting(key, getattr(owner, name)))
        if hasattr(training, 'build_from_cfg'):
            vars(training)['build_from_cfg'] = functools.partial(self._build_custom_hook, training.build_from_cfg)
        if hasattr(training, 'MMDataParallel'):
            vars(training)['MMDataParallel'] = _OnCpu
        # The epoch runner rests for two seconds before each epoch.
        time.sleep = lambda seconds: None
        return training

    def _stop_the_runner(self) -> None:
        kind = RUNNERS.get((self._config.get('runner') or {}).get('type', 'IterBasedRunner'))
        if kind is None:
            # Building it will raise.
            return
        if not issubclass(kind, (IterBasedRunner, EpochBasedRunner)) or not is_built_in_function(kind.run):
            raise Unknown(f'the runner {kind.__name__} runs its loop in its own way')
        kind.run = lambda runner, loaders, *_, **__: self._stop_before_training(runner, loaders[0])

    def _build_custom_hook(self, build: Callable[..., Any], config: Any, *arguments: Any, **keywords: Any) -> Any:
        """A hook that does nothing takes the place of one that is left out."""
        self._progress.at('custom_hooks')
        name = type_name(config)
        if not admits_hook(HOOKS.get(name), self._progress):
            return Hook()
        hook = build_hook(name, functools.partial(build, config, *arguments, **keywords), self._progress)
        return Hook() if hook is None else hook

    def _noting(self, key: str, build: Callable[..., Any]) -> Callable[..., Any]:
        def noted(*arguments: Any, **keywords: Any) -> Any:
            self._progress.at(key)
            return build(*arguments, **keywords)

        return noted

    def _stop_before_training(self, runner: Any, loader: Any) -> None:
        self._progress.at('')
        self._runner, self.train_loader = runner, loader
        if isinstance(runner, EpochBasedRunner):
            runner._max_iters = runner.max_epochs * len(loader)
        self.iterations = runner.max_iters
        self._evaluation = evaluation_hook(runner)
        runner.hooks[:] = filter(self._is_to_be_called, list(runner.hooks))
        # `mmseg-guard run` would add our hook again.
        register = runner.register_hook
        runner.register_hook = lambda hook, *rest, **named: is_our_hook(hook) or register(hook, *rest, **named)
        for hook in runner.hooks:
            WatchedHook(hook, self._progress).watch(hook_stages(Hook))
        runner.call_hook('before_run')
        if isinstance(runner, IterBasedRunner):
            runner.call_hook('before_epoch')
        raise Ready

    def _is_to_be_called(self, hook: Any) -> bool:
        evaluates = hasattr(hook, 'dataloader')
        return not evaluates and not is_our_hook(hook) and admits_hook(type(hook), self._progress)

    def fetch_as_the_runner_does(self) -> None:
        if isinstance(self._runner, IterBasedRunner):
            self._runner.train(IterLoader(self.train_loader))

    def labels_of(self, sample: Any) -> Any:
        return sample['gt_semantic_seg'].data

    def preprocess(self, batch: Any) -> Any:
        return batch

    def train_step(self, batch: Any) -> None:
        self._runner._iter = self._runner._epoch = 0
        self._runner.train(_OneBatch([batch]))

    def evaluation_loader(self, stage: Stage, has_labels: bool) -> Any:
        if stage is Stage.TEST:
            return self._test_loader()
        if self._evaluation is None:
            return None
        dataset = self._evaluation.dataloader.dataset
        self._scores = _Scores(dataset, self._evaluation.eval_kwargs)
        return self._evaluation.dataloader

    def _test_loader(self) -> Any:
        """As tools/test.py builds it."""
        config = self._config
        data = config.data
        repeats = data.get('test') == data.get('val') and data.get('test_dataloader') == data.get('val_dataloader')
        if not data.get('test') or (repeats and self._evaluation):
            return None
        self._progress.at('data.test', Stage.BUILD_DATASET)
        dataset = build_dataset(data.test, {'test_mode': True})
        # Whether a test is scored is said on its command line.
        self._scores = None
        self._progress.at('data')
        options = {name: value for name, value in data.items() if name not in _SPLIT_KEYS}
        options.update({'samples_per_gpu': 1, 'shuffle': False, 'dist': False, **data.get('test_dataloader', {})})
        return build_dataloader(dataset, **options)

    def evaluation_step(self, stage: Stage, batch: Any, samples: Sequence[int]) -> None:
        predictions = predict(self.model, batch)
        if self._scores:
            self._scores.add(predictions, samples)

    def finish_evaluation(self, stage: Stage) -> None:
        if self._scores:
            self._progress.at('evaluation')
            scores = self._scores.finish()
            # The real hook then looks up the score that `save_best` names.
            hook = copy.copy(self._evaluation)
            hook.dataloader = _Scored(scores)
            hook.evaluate(self._runner, [])


class _Scored:
    """Stands for a loader whose dataset has been scored already."""

    def __init__(self, scores: Mapping[str, float]) -> None:
        self.dataset, self._scores = self, scores

    def evaluate(self, *arguments: Any, **keywords: Any) -> Mapping[str, float]:
        return self._scores
