"""mmengine's runner, for the rehearsal and for validating first."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Mapping, Sequence

import mmengine
import torch
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import EpochBasedTrainLoop, Runner, autocast
from mmengine.utils import digit_version

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.failure import Stage
from mmseg_guard.rehearsal.excuses import why_not_proven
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
_SPLITS = {Stage.VAL: 'val', Stage.TEST: 'test'}
_NEEDS_GPU = 'it needs a GPU, so the rehearsal used float32'


def _name(config: Any) -> str:
    return type_name(config) if isinstance(config, Mapping) else type(config).__name__


def will_validate(train_loop: Any) -> bool:
    length = train_loop.max_epochs if isinstance(train_loop, EpochBasedTrainLoop) else train_loop.max_iters
    intervals = getattr(train_loop, 'dynamic_intervals', None) or [getattr(train_loop, 'val_interval', 1)]
    at_the_end = digit_version(mmengine.__version__) >= digit_version('0.10.4')
    return getattr(train_loop, 'val_begin', 1) <= length and (at_the_end or min(intervals) <= length)


def _require_built_in(loop: Any) -> None:
    methods = [getattr(type(loop), name) for name in ('run', 'run_epoch') if hasattr(loop, name)]
    if not all(map(is_built_in, methods)):
        raise CannotRehearse(f'{type(loop).__name__} runs its loop in its own way')


def _has_built_in_metrics(evaluator: Any) -> bool:
    """Any other metric may need the whole split, or a trained model, to give its final scores."""
    kinds = [type(metric) for metric in evaluator.metrics]
    return all(is_built_in(kind) and kind.__name__ in ('IoUMetric', 'DepthMetric') for kind in kinds)


def _redirect_outputs(value: Any, folder: str) -> None:
    for entry in value if isinstance(value, (list, tuple)) else [value]:
        for name in ('out_dir', 'output_dir'):
            if isinstance(entry, dict) and entry.get(name):
                entry[name] = os.path.join(folder, name)


def _prepare_config(config: Any, folder: str, progress: Progress) -> None:
    config.update(work_dir=folder, launcher='none', load_from=None, resume=False, compile=None)
    # mmengine keeps loggers and visualizers by name, and those of the parent process came with the fork.
    config.experiment_name = name = os.path.basename(folder)
    ask_for_no_weights(config.model)
    hooks = [*(config.get('default_hooks') or {}).values(), *(config.get('custom_hooks') or ())]
    for value in (hooks, config.get('val_evaluator'), config.get('test_evaluator')):
        _redirect_outputs(value, folder)
    for hook in hooks:
        if _name(hook) == 'SegVisualizationHook':
            hook.update(draw=False, show=False)
    if isinstance(config.get('visualizer'), dict):
        config.visualizer.update(name=name, vis_backends=None, save_dir=folder)
    wrapper = config.get('optim_wrapper')
    if _name(wrapper) == 'AmpOptimWrapper':
        for argument in ('type', 'loss_scale', 'dtype', 'use_fsdp'):
            wrapper.pop(argument, None)
        progress.leave_out('mixed precision', _NEEDS_GPU)
    for loop in filter(None, (config.get('val_cfg'), config.get('test_cfg'))):
        if loop.pop('fp16', False):
            progress.leave_out('mixed precision', _NEEDS_GPU)


def _built_in_runner(config: Any) -> Any:
    kind = config.get('runner_type', Runner)
    base = RUNNERS.get(kind) if isinstance(kind, str) else kind
    if getattr(base, 'train', None) is not Runner.train:
        raise CannotRehearse(f'the runner {getattr(kind, "__name__", kind)} starts a run in its own way')
    return base


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _runner_class(base: Any, progress: Progress) -> Any:
    class RehearsalRunner(base):
        _log_env = dump_config = _init_model_weights = save_checkpoint = _nothing

        def build_model(self, model: Any) -> Any:
            progress.at('model', Stage.BUILD_MODEL)
            built = super().build_model(model)
            progress.at('')
            return built

        def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
            progress.at('optim_wrapper')
            return super().build_optim_wrapper(optim_wrapper)

        def build_param_scheduler(self, scheduler: Any) -> Any:
            progress.at('param_scheduler')
            return super().build_param_scheduler(scheduler)

        def register_default_hooks(self, hooks: Any = None) -> None:
            progress.at('default_hooks')
            super().register_default_hooks(hooks)

        def register_hook(self, hook: Any, priority: Any = None) -> None:
            super().register_hook(hook, priority)
            # Our own is built, since that may fail, and is not run.
            self.hooks[:] = [hook for hook in self.hooks if not is_our_hook(hook)]

        def register_custom_hooks(self, hooks: Any) -> None:
            for index, hook in enumerate(hooks):
                progress.at(f'custom_hooks.{index}')
                self._register_unless_refused(hook)

        def _register_unless_refused(self, hook: Any) -> None:
            if not CAN_REFUSE_WRITES and _name(hook) != 'SegGuardHook':
                progress.leave_out_hook(_name(hook), 'Python 3.7 cannot keep it from writing files')
                return
            try:
                super().register_custom_hooks([hook])
            except Exception as error:
                if not why_not_proven(error):
                    raise
                progress.leave_out_hook(_name(hook), why_not_proven(error))

    return RehearsalRunner


class RehearsedRun:
    def __init__(self, config: Any, folder: str, progress: Progress) -> None:
        self._config, self._folder, self._progress = config, folder, progress
        self._built: set[str] = set()
        self.model: Any = None
        self.train_loader: Any = None
        self.iterations = 0
        self._steps = 0

    def start(self) -> None:
        config = self._config
        _prepare_config(config, self._folder, self._progress)
        self._runner = runner = _runner_class(_built_in_runner(config), self._progress).from_cfg(config)
        self.model = runner.model
        for hook in runner.hooks:
            excuse_hook(hook, _HOOK_STAGES, self._progress)
        if runner._train_loop is None:
            runner.call_hook('before_run')
            return
        self.train_loader = runner._train_dataloader = self._build_loader('train')
        self._progress.at('train_cfg')
        loop = runner.train_loop
        _require_built_in(loop)
        self.iterations = loop.max_iters
        if runner._val_loop is not None:
            self._build_loop('val')
        loop.run = self._stop_before_training
        with contextlib.suppress(Ready):
            runner.train()

    def _stop_before_training(self) -> None:
        self._progress.at('')
        self._runner.call_hook('before_train')
        self._runner.call_hook('before_train_epoch')
        raise Ready

    def _build_loader(self, split: str) -> Any:
        key = f'{split}_dataloader'
        self._progress.at(key)
        loader = self._runner.build_dataloader(getattr(self._runner, f'_{key}'), seed=self._runner.seed)
        self._built.add(split)
        return in_this_process(loader)

    def _build_loop(self, split: str) -> Any:
        if split not in self._built:
            setattr(self._runner, f'_{split}_dataloader', self._build_loader(split))
        self._progress.at(f'{split}_evaluator')
        return getattr(self._runner, f'{split}_loop')

    def fetch_as_the_runner_does(self) -> None:
        if not isinstance(self._runner.train_loop, EpochBasedTrainLoop):
            next(self._runner.train_loop.dataloader_iterator)

    def labels_of(self, sample: Any) -> Any:
        return sample['data_samples'].gt_sem_seg.data

    def preprocess(self, batch: Any) -> Any:
        return self.model.data_preprocessor(batch, True)

    def train_step(self, batch: Any) -> None:
        runner, loop = self._runner, self._runner.train_loop
        # Every case is a first iteration: a run may be shorter than the list of cases.
        loop._iter = 0
        runner.optim_wrapper.initialize_count_status(runner.model, 0, loop.max_iters)
        runner.model.train()
        loop.run_iter(*([0] if isinstance(loop, EpochBasedTrainLoop) else []), batch)
        runner.param_schedulers = None

    def evaluation_loader(self, stage: Stage, has_labels: bool) -> Any:
        """None where the run has no such stage, or it is the validation over again."""
        runner, config, split = self._runner, self._config, _SPLITS[stage]
        validates = runner._val_loop is not None and (self.train_loader is None or will_validate(runner.train_loop))
        repeats = all(config.get(f'val_{name}') == config.get(f'test_{name}') for name in ('dataloader', 'evaluator'))
        if not validates if stage is Stage.VAL else runner._test_loop is None or (validates and repeats):
            return None
        loop = self._build_loop(split)
        _require_built_in(loop)
        if not has_labels:
            # The command line of the test may ask for predictions alone.
            loop.evaluator.metrics = []
        runner.call_hook(f'before_{split}')
        runner.call_hook(f'before_{split}_epoch')
        self._steps = 0
        return loop.dataloader

    def evaluation_step(self, stage: Stage, batch: Any, samples: Sequence[int]) -> None:
        self._runner.model.eval()
        getattr(self._runner, f'{_SPLITS[stage]}_loop').run_iter(self._steps, batch)
        self._steps += 1

    def finish_evaluation(self, stage: Stage) -> None:
        split = _SPLITS[stage]
        loop = self._build_loop(split)
        if not _has_built_in_metrics(loop.evaluator):
            raise CannotRehearse('this metric may need the whole split')
        metrics = loop.evaluator.evaluate(len(loop.dataloader.dataset))
        self._runner.call_hook(f'after_{split}_epoch', metrics=metrics)


class LiveRun:
    def __init__(self, runner: Any, train_loader: Any) -> None:
        self._runner, self.train_loader = runner, train_loader
        self.model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        self.iterations = runner.max_iters - runner.iter

    def config_to_rehearse(self, config: Any) -> Any:
        return config

    def other_state(self) -> Sequence[Any]:
        hub = self._runner.message_hub
        return [*self._runner.hooks, hub.log_scalars, hub.runtime_info, *map(vars, hub.log_scalars.values())]

    def validation(self) -> LiveValidation | None:
        runner = self._runner
        if runner.val_loop is None or self.iterations <= 0 or not will_validate(runner.train_loop):
            return None
        if self.model is not runner.model and not isinstance(runner.model, torch.nn.parallel.DistributedDataParallel):
            raise CannotRehearse(f'{type(runner.model).__name__} may keep parts of the model on other ranks')
        return LiveValidation(runner.val_loop, self.model)


class LiveValidation:
    """``score`` and ``finish`` are called in a child process, on a copy of this object."""

    def __init__(self, loop: Any, model: Any) -> None:
        _require_built_in(loop)
        if not is_built_in(type(loop).run_iter):
            raise CannotRehearse(f'{type(loop).__name__} runs its steps in its own way')
        self.loader, self._evaluator, self._fp16 = loop.dataloader, loop.evaluator, getattr(loop, 'fp16', False)
        # A function is not copied with this object, and so neither is the model.
        self._val_step = lambda batch: model.eval().val_step(batch)

    def predict(self, batch: Any) -> Any:
        with torch.no_grad(), autocast(enabled=self._fp16):
            return [self._for_the_metric(output) for output in self._val_step(batch)]

    def _for_the_metric(self, output: Any) -> Any:
        if _has_built_in_metrics(self._evaluator) and 'seg_logits' in output:
            # By far the largest field, and these metrics do not read it.
            del output.seg_logits
        return output.cpu() if hasattr(output, 'cpu') else output

    def score(self, batch: Any, samples: Sequence[int], predictions: Any) -> None:
        for metric in self._evaluator.metrics:
            if is_built_in(type(metric)) and type(metric).__name__ != 'CityscapesMetric':
                metric.output_dir = None
        # A model may add its validation loss after the predictions.
        scored = [item for item in predictions if list(item.keys()) != ['loss']]
        self._evaluator.process(data_samples=scored, data_batch=batch)

    def finish(self) -> None:
        if _has_built_in_metrics(self._evaluator):
            self._evaluator.evaluate(len(self.loader.dataset))
