"""mmcv 1.x's runners, for the rehearsal and for validating first."""

from __future__ import annotations

import contextlib
import copy
import importlib
import time
from typing import Any, Callable, Mapping, Sequence

import torch
from mmcv.parallel import DataContainer, MMDataParallel, is_module_wrapper, scatter_kwargs
from mmcv.runner import RUNNERS, BaseRunner, EpochBasedRunner, Hook, IterBasedRunner
from mmcv.runner.iter_based_runner import IterLoader
from mmseg.datasets import build_dataloader, build_dataset
from mmseg.models import build_segmentor
from mmseg.models.builder import SEGMENTORS

from mmseg_guard.core.failure import Stage
from mmseg_guard.rehearsal.isolation import CAN_REFUSE_WRITES
from mmseg_guard.rehearsal.loading import in_this_process
from mmseg_guard.rehearsal.runs import (
    CannotRehearse,
    Progress,
    Ready,
    ask_for_no_weights,
    excuse_hook,
    is_built_in,
    is_our_hook,
)

_HOOK_STAGES = tuple(name for name in vars(Hook) if name.startswith(('before_', 'after_')))
_SPLIT_KEYS = ('train', 'val', 'test', 'train_dataloader', 'val_dataloader', 'test_dataloader')
_NEEDS_GPU = 'it needs a GPU, so the rehearsal used float32'


def evaluation_hook(runner: Any) -> Any:
    """The hook that will validate. None if the run ends first."""
    for hook in runner.hooks:
        if hasattr(hook, 'dataloader') and hasattr(hook, 'interval'):
            length = runner.max_epochs if getattr(hook, 'by_epoch', False) else runner.max_iters
            start = getattr(hook, 'start', None)
            if length is not None and (hook.interval if start is None else start) <= length:
                return hook
    return None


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
        return all(map(is_built_in, methods)) and 'cityscapes' not in self._arguments.get('metric', ())

    def add(self, predictions: Any, samples: Sequence[int]) -> None:
        if self._is_built_in():
            self._results += self._dataset.pre_eval(predictions, list(samples))

    def finish(self) -> Mapping[str, float]:
        if not self._is_built_in():
            raise CannotRehearse('this dataset scores in its own way, and may need the whole split')
        return self._scorer.evaluate(self._results, **self._arguments)


def _unpacked(batch: Any) -> Any:
    """What one GPU would get. The scatter of mmcv before 1.4.4 is broken on the CPU."""
    if isinstance(batch, DataContainer):
        return batch.data[0]
    if isinstance(batch, dict):
        return {name: _unpacked(value) for name, value in batch.items()}
    return type(batch)(map(_unpacked, batch)) if type(batch) in (list, tuple) else batch


class _OnCpu(MMDataParallel):
    """Before 0.21, mmseg trains on a GPU only."""

    def __init__(self, model: Any, *arguments: Any, **keywords: Any) -> None:
        super().__init__(model)

    def train_step(self, batch: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.module.train_step(_unpacked(batch), *arguments, **keywords)


def _predict(model: Any, batch: Any) -> Any:
    device = next(model.parameters()).device
    keywords = scatter_kwargs((), batch, [device.index])[1][0] if device.type == 'cuda' else _unpacked(batch)
    model.eval()
    with torch.no_grad():
        return model(return_loss=False, **keywords)


def _require_built_in_script(config: Any) -> None:
    """A repository that wraps the segmentor, as DAFormer does with `uda`, does so in its own train script."""
    for key, value in config.items():
        found = (
            SEGMENTORS.get(value['type']) if isinstance(value, Mapping) and isinstance(value.get('type'), str) else None
        )
        if key != 'model' and hasattr(found, 'train_step'):
            raise CannotRehearse(f"only this repository's own train script knows how to use `{key}`")


def _prepare_config(config: Any, folder: str, progress: Progress) -> None:
    config.update(work_dir=folder, load_from=None, resume_from=None, auto_resume=False, checkpoint_config=None)
    config.update(gpu_ids=[0], seed=0, device='cpu', log_config=None)
    ask_for_no_weights(config.model)
    (config.get('evaluation') or {}).pop('out_dir', None)
    step = config.get('optimizer_config') or {}
    if 'Fp16' in str(step.get('type', '')) or step.get('use_fp16'):
        config.optimizer_config = {'grad_clip': step.get('grad_clip')}
        progress.leave_out('mixed precision', _NEEDS_GPU)
    hooks = config.get('custom_hooks') or []
    config.custom_hooks = [hook for hook in hooks if CAN_REFUSE_WRITES or hook.get('type') == 'SegGuardHook']
    for hook in hooks:
        if hook not in config.custom_hooks:
            progress.leave_out_hook(hook.get('type'), 'Python 3.7 cannot keep it from writing files')
    if any(mode != 'train' for mode, _ in config.get('workflow') or ()):
        progress.leave_out('the losses of validation', 'only the training part of `workflow` is rehearsed')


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


class RehearsedRun:
    def __init__(self, config: Any, folder: str, progress: Progress) -> None:
        self._config, self._folder, self._progress = config, folder, progress
        self.model: Any = None
        self.train_loader: Any = None
        self.iterations = 0
        self._evaluation: Any = None
        self._scores: _Scores | None = None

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
        training = importlib.import_module('mmseg.apis.train')
        kind = RUNNERS.get((self._config.get('runner') or {}).get('type', 'IterBasedRunner'))
        if kind is not None:
            if not issubclass(kind, (IterBasedRunner, EpochBasedRunner)) or not is_built_in(kind.run):
                raise CannotRehearse(f'the runner {kind.__name__} runs its loop in its own way')
            kind.run = lambda runner, loaders, *_, **__: self._stop_before_training(runner, loaders[0])
        keys = {'build_dataloader': 'data', 'build_optimizer': 'optimizer', 'build_runner': 'runner'}
        keys.update(build_dataset='data.val', EvalHook='evaluation', build_from_cfg='custom_hooks')
        for name in keys.keys() & vars(training).keys():
            setattr(training, name, self._noting(keys[name], getattr(training, name)))
        for key, name in (('lr_config', 'register_lr_hook'), ('optimizer_config', 'register_optimizer_hook')):
            setattr(BaseRunner, name, self._noting(key, getattr(BaseRunner, name)))
        if hasattr(training, 'MMDataParallel'):
            vars(training)['MMDataParallel'] = _OnCpu
            self.model.cuda = lambda *device: self.model
        # The epoch runner rests for two seconds before each epoch.
        time.sleep = lambda seconds: None
        return training

    def _noting(self, key: str, build: Callable[..., Any]) -> Callable[..., Any]:
        def noted(*arguments: Any, **keywords: Any) -> Any:
            self._progress.at(key)
            return build(*arguments, **keywords)

        return noted

    def _stop_before_training(self, runner: Any, loader: Any) -> None:
        self._progress.at('')
        self._runner, self.train_loader = runner, in_this_process(loader)
        if isinstance(runner, EpochBasedRunner):
            runner._max_iters = runner.max_epochs * len(loader)
        self.iterations = runner.max_iters
        self._evaluation = evaluation_hook(runner)
        runner.hooks[:] = [hook for hook in runner.hooks if not hasattr(hook, 'dataloader') and not is_our_hook(hook)]
        # `mmseg-guard run` would add our hook again.
        register = runner.register_hook
        runner.register_hook = lambda hook, *rest, **named: is_our_hook(hook) or register(hook, *rest, **named)
        for hook in runner.hooks:
            excuse_hook(hook, _HOOK_STAGES, self._progress)
        runner.call_hook('before_run')
        if isinstance(runner, IterBasedRunner):
            runner.call_hook('before_epoch')
        raise Ready

    def fetch_as_the_runner_does(self) -> None:
        if isinstance(self._runner, IterBasedRunner):
            self._runner.train(IterLoader(self.train_loader))

    def labels_of(self, sample: Any) -> Any:
        return sample['gt_semantic_seg'].data

    def preprocess(self, batch: Any) -> Any:
        return batch

    def train_step(self, batch: Any) -> None:
        # Every case is a first iteration: a run may be shorter than the list of cases.
        self._runner._iter = self._runner._epoch = 0
        self._runner.train(_OneBatch([batch]))

    def evaluation_loader(self, stage: Stage, has_labels: bool) -> Any:
        """None where the run has no such stage, or it is the validation over again."""
        if stage is Stage.TEST:
            return self._test_loader()
        if self._evaluation is None:
            return None
        dataset = self._evaluation.dataloader.dataset
        self._scores = _Scores(dataset, self._evaluation.eval_kwargs)
        return in_this_process(self._evaluation.dataloader)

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
        return in_this_process(build_dataloader(dataset, **options))

    def evaluation_step(self, stage: Stage, batch: Any, samples: Sequence[int]) -> None:
        predictions = _predict(self.model, batch)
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


class LiveRun:
    def __init__(self, runner: Any, train_loader: Any) -> None:
        self._runner, self.train_loader = runner, train_loader
        self.model = runner.model.module if is_module_wrapper(runner.model) else runner.model
        self.iterations = (runner.max_iters or 0) - runner.iter

    def config_to_rehearse(self, config: Any) -> Any:
        """Building the run has edited its config, so that it cannot be built again."""
        config = type(config)(copy.deepcopy(dict(config.items())))
        schedule, model = config.get('lr_config') or {}, config.get('model') or {}
        if 'type' in schedule and 'policy' not in schedule:
            schedule['policy'] = schedule.pop('type').rpartition('LrUpdaterHook')[0]
        if model.get('pretrained'):
            model['pretrained'] = None
        return config

    def other_state(self) -> Sequence[Any]:
        return self._runner.hooks

    def validation(self) -> LiveValidation | None:
        hook = evaluation_hook(self._runner)
        if hook is None:
            return None
        if not is_built_in(type(hook)):
            raise CannotRehearse(f'{type(hook).__name__} validates in its own way')
        if next(self.model.parameters()).device.type not in ('cpu', 'cuda'):
            raise CannotRehearse('the model is neither on a CPU nor on a CUDA device')
        return LiveValidation(hook, self.model)


class LiveValidation:
    """``score`` and ``finish`` are called in a child process, on a copy of this object."""

    def __init__(self, hook: Any, model: Any) -> None:
        self.loader = hook.dataloader
        self._scores = _Scores(hook.dataloader.dataset, hook.eval_kwargs)
        # A function is not copied with this object, and so neither is the model.
        self._predict = lambda batch: _predict(model, batch)

    def predict(self, batch: Any) -> Any:
        return self._predict(batch)

    def score(self, batch: Any, samples: Sequence[int], predictions: Any) -> None:
        self._scores.add(predictions, samples)

    def finish(self) -> None:
        self._scores.finish()
