"""Rehearsing with mmengine's runner."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Mapping, Sequence

from mmengine.hooks import Hook
from mmengine.registry import HOOKS, RUNNERS
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmseg_guard.core.config_tree import type_name, walk_dicts
from mmseg_guard.core.failure import Stage
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.read.built_in import is_built_in, runs_built_in
from mmseg_guard.openmmlab.validation_v1 import will_validate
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

_SPLITS = {Stage.VAL: 'val', Stage.TEST: 'test'}


def _require_built_in(loop: Any) -> None:
    """We give a loop the batches of its ``dataloader``, one step at a time."""
    name = type(loop).__name__
    if not runs_built_in(type(loop), ('run', 'run_epoch')):
        raise Unknown(f'{name} runs its loop in its own way')
    batches = getattr(loop, 'dataloader_iterator', None)
    if batches is not None and getattr(batches, '_dataloader', None) is not loop.dataloader:
        raise Unknown(f'{name} fetches its batches in its own way')


def _has_built_in_metrics(evaluator: Any) -> bool:
    """Any other metric may need the whole split, or a trained model, to give its final scores."""
    kinds = [type(metric) for metric in evaluator.metrics]
    return all(is_built_in(kind) and kind.__name__ in ('IoUMetric', 'DepthMetric') for kind in kinds)


def _redirect_outputs(config: Any, folder: str) -> None:
    """Those of built-in hooks, metrics and visualizers, which would otherwise be refused."""
    # mmengine keeps loggers and visualizers by name, and those of the parent process came with the fork.
    name = os.path.basename(folder)
    config.update(work_dir=folder, experiment_name=name)
    if isinstance(config.get('visualizer'), dict):
        config.visualizer.update(name=name, vis_backends=None, save_dir=folder)
    writers = [config.get(key) for key in ('default_hooks', 'custom_hooks', 'val_evaluator', 'test_evaluator')]
    for _, part in walk_dicts(writers):
        for argument in ('out_dir', 'output_dir'):
            if part.get(argument):
                part[argument] = os.path.join(folder, argument)
        if type_name(part) == 'SegVisualizationHook':
            part.update(draw=False, show=False)


def _use_float32(config: Any, progress: Progress) -> None:
    wrapper = config.get('optim_wrapper')
    if type_name(wrapper) == 'AmpOptimWrapper':
        for argument in ('type', 'loss_scale', 'dtype', 'use_fsdp'):
            wrapper.pop(argument, None)
        progress.left_out.append(NO_MIXED_PRECISION)
    for key in ('val_cfg', 'test_cfg'):
        if config.get(key) and config[key].pop('fp16', False):
            progress.left_out.append(NO_MIXED_PRECISION)


def _built_in_runner(config: Any) -> Any:
    kind = config.get('runner_type', Runner)
    base = RUNNERS.get(kind) if isinstance(kind, str) else kind
    if getattr(base, 'train', None) is not Runner.train:
        raise Unknown(f'the runner {getattr(kind, "__name__", kind)} starts a run in its own way')
    return base


def _hook_class(hook: Any) -> Any:
    """``hook`` is a config or a built hook. None for a name that is not registered."""
    if not isinstance(hook, Mapping):
        return type(hook)
    kind = hook.get('type')
    return HOOKS.get(kind) if isinstance(kind, str) else kind


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _runner_class(base: Any, progress: Progress) -> Any:
    class RehearsalRunner(base):
        """It loads and saves nothing, and notes which part of the config it is building."""

        _log_env = dump_config = _init_model_weights = save_checkpoint = _nothing

        def build_model(self, model: Any) -> Any:
            progress.at('model', Stage.BUILD_MODEL)
            built = super().build_model(model)
            progress.at('')
            return built

        def build_dataloader(self, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
            key_of_the_loop = progress.key
            for split in ('train', 'val', 'test'):
                if dataloader is getattr(self, f'_{split}_dataloader'):
                    progress.at(f'{split}_dataloader')
            built = super().build_dataloader(dataloader, *arguments, **keywords)
            progress.at(key_of_the_loop)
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
            kind = _hook_class(hook)
            if admits_hook(kind, progress):
                register = functools.partial(super().register_hook, hook, priority)
                build_hook(getattr(kind, '__name__', ''), register, progress)
            # Our own is built, since that may fail, and is not run.
            self.hooks[:] = [hook for hook in self.hooks if not is_our_hook(hook)]

        def register_custom_hooks(self, hooks: Any) -> None:
            for index, hook in enumerate(hooks):
                progress.at(f'custom_hooks.{index}')
                super().register_custom_hooks([hook])

    return RehearsalRunner


class RehearsedRunV1(RehearsedRun):
    def start(self) -> None:
        config = self._config
        config.update(launcher='none', load_from=None, resume=False, compile=None)
        ask_for_no_weights(config.model)
        _redirect_outputs(config, self._folder)
        _use_float32(config, self._progress)
        self._runner = runner = _runner_class(_built_in_runner(config), self._progress).from_cfg(config)
        self.model = runner.model
        for hook in runner.hooks:
            WatchedHook(hook, self._progress).watch(hook_stages(Hook))
        if runner._train_loop is None:
            runner.call_hook('before_run')
            return
        self._progress.at('train_cfg')
        loop = runner.train_loop
        _require_built_in(loop)
        self.train_loader, self.iterations = loop.dataloader, loop.max_iters
        if runner._val_loop is not None:
            self._loop(Stage.VAL)
        loop.run = self._stop_before_training
        with contextlib.suppress(Ready):
            runner.train()

    def _stop_before_training(self) -> None:
        self._progress.at('')
        self._runner.call_hook('before_train')
        self._runner.call_hook('before_train_epoch')
        raise Ready

    def _loop(self, stage: Stage) -> Any:
        """The runner builds it when it is first asked."""
        self._progress.at(f'{_SPLITS[stage]}_evaluator')
        return getattr(self._runner, f'{_SPLITS[stage]}_loop')

    def fetch_as_the_runner_does(self) -> None:
        if not isinstance(self._runner.train_loop, EpochBasedTrainLoop):
            next(self._runner.train_loop.dataloader_iterator)

    def labels_of(self, sample: Any) -> Any:
        return sample['data_samples'].gt_sem_seg.data

    def preprocess(self, batch: Any) -> Any:
        return self.model.data_preprocessor(batch, True)

    def train_step(self, batch: Any) -> None:
        runner, loop = self._runner, self._runner.train_loop
        loop._iter = 0
        runner.optim_wrapper.initialize_count_status(runner.model, 0, loop.max_iters)
        runner.model.train()
        if isinstance(loop, EpochBasedTrainLoop):
            loop.run_iter(0, batch)
        else:
            loop.run_iter(batch)
        # Some schedulers raise when they are stepped past their end.
        runner.param_schedulers = None

    def _validates(self) -> bool:
        if self._runner._val_loop is None:
            return False
        return self.train_loader is None or will_validate(self._runner.train_loop)

    def _has_a_test_of_its_own(self) -> bool:
        config = self._config
        repeats = all(config.get(f'val_{name}') == config.get(f'test_{name}') for name in ('dataloader', 'evaluator'))
        return self._runner._test_loop is not None and not (repeats and self._validates())

    def evaluation_loader(self, stage: Stage, has_labels: bool) -> Any:
        has_stage = self._validates() if stage is Stage.VAL else self._has_a_test_of_its_own()
        if not has_stage:
            return None
        runner, split, loop = self._runner, _SPLITS[stage], self._loop(stage)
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
        split, loop = _SPLITS[stage], self._loop(stage)
        if not _has_built_in_metrics(loop.evaluator):
            raise Unknown('this metric may need the whole split')
        metrics = loop.evaluator.evaluate(len(loop.dataloader.dataset))
        self._runner.call_hook(f'after_{split}_epoch', metrics=metrics)
