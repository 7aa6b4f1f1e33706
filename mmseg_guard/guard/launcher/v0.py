"""What a launch changes in mmcv 1.x and mmseg 0.x: runners get the hook, and testing, which has no runner, a guard."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from types import ModuleType
from typing import Any, Callable

from mmseg_guard.guard.launcher.launch import Launch
from mmseg_guard.guard.patches import Patches
from mmseg_guard.openmmlab.callers import calling_configs
from mmseg_guard.openmmlab.config import command_line_values, hook_arguments


def prepare(launch: Launch, patches: Patches) -> None:
    def call_hook(original: Callable[..., Any], runner: Any, fn_name: str, **keywords: Any) -> Any:
        if fn_name == 'before_run':
            from mmseg_guard.guard.v0 import SegGuardHook

            launch.add_hook(runner, SegGuardHook, list(calling_configs()))
        return original(runner, fn_name, **keywords)

    def patch_config(utils: ModuleType) -> None:
        patches.config_loading(getattr(utils, 'Config', None), launch.load)

    def patch_testing(apis: ModuleType) -> None:
        patches.testing_without_runner(apis, functools.partial(_guarded_test, launch))

    patches.when_imported('mmcv.utils', patch_config)
    patches.when_imported('mmcv.runner', lambda module: patches.hook_calls(module.BaseRunner, call_hook))
    patches.when_imported('mmseg.apis', patch_testing)


def _work_dir(config: Any) -> str | None:
    """Where upstream's test.py writes its scores."""
    name = os.path.splitext(os.path.basename(getattr(config, 'filename', None) or ''))[0]
    default = os.path.join('work_dirs', name) if name else None
    return next(iter(command_line_values('--work-dir')), default)


def _guarded_test(launch: Launch, test: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    # A runner's validation comes through here too, and its hook checks that.
    if launch.has_runner:
        return test(*arguments, **keywords)
    from mmseg.utils import get_root_logger

    from mmseg_guard.core.dataset import TEST
    from mmseg_guard.guard.evaluation import watch_evaluation
    from mmseg_guard.guard.file_watch import files_read
    from mmseg_guard.guard.guard import Guard
    from mmseg_guard.guard.plan_watch import LivePlan
    from mmseg_guard.guard.scoring_v0 import Scoring
    from mmseg_guard.guard.v0 import SegGuardHook
    from mmseg_guard.openmmlab.read.run import BuiltSplit, read_built

    given = inspect.signature(test).bind(*arguments, **keywords).arguments
    model, loader = list(given.values())[:2]
    config = next(calling_configs(), launch.config) or {}
    guard = Guard(SegGuardHook(**hook_arguments(config)).settings, _work_dir(config), get_root_logger())
    # Without scores no mask is read, and a test set may well have none.
    is_scored = not given.get('format_only') and (given.get('pre_eval') or _may_score_later())
    splits = [BuiltSplit(TEST, loader)] if is_scored else []
    guard.start(model, functools.partial(read_built, config, model, splits, ()))
    watch_evaluation(guard.spec, guard.check_samples)
    # The script has loaded its checkpoint just before.
    checkpoint = next((('the checkpoint', file.path) for file in reversed(files_read())), None)
    guard.get_ready(functools.partial(LivePlan, checkpoint))
    scores_each_batch = bool(given.get('pre_eval'))
    scoring = Scoring(guard, TEST, model, loader, scores_each_batch)
    results = guard.run_stage(lambda: 0, test, *arguments, **keywords)

    def end_scoring() -> None:
        scoring.close()
        guard.learning.end_scoring(TEST, is_shared=scores_each_batch)

    if scores_each_batch:
        end_scoring()
    else:
        # The script scores after the test, and on rank 0 alone.
        launch.after_success.append(end_scoring)
    launch.after_success.append(guard.finish)
    return results


def _may_score_later() -> bool:
    """Before mmseg 0.17 the test function is not told. Those scripts score unless asked for other output alone."""
    asked = {flag for flag in ('--eval', '--out', '--show', '--show-dir', '--format-only') if flag in sys.argv}
    return '--eval' in asked or not asked
