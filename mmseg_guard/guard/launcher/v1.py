"""What a launch changes in mmengine: its runners get the hook, and its ranks can run on the CPU."""

from __future__ import annotations

import gc
import os
from types import ModuleType
from typing import Any, Callable

from mmseg_guard.guard.launcher.launch import Launch
from mmseg_guard.guard.patches import Patches


def prepare(launch: Launch, patches: Patches) -> None:
    def call_hook(original: Callable[..., Any], runner: Any, fn_name: str, **keywords: Any) -> Any:
        if fn_name == 'before_run':
            from mmseg_guard.guard.v1 import SegGuardHook

            launch.add_hook(runner, SegGuardHook, [runner.cfg])
        return original(runner, fn_name, **keywords)

    def patch_runners(runners: ModuleType) -> None:
        for name in ('Runner', 'FlexibleRunner'):
            patches.hook_calls(getattr(runners, name, None), call_hook)
        if 'RANK' in os.environ:
            ranks = _CpuRanks()
            patches.ranks_on_cpu(runners.Runner, ranks.setup_env, ranks.wrap_model)
            launch.after_success.append(ranks.stop)

    patches.when_imported('mmengine.config', lambda module: patches.config_loading(module.Config, launch.load))
    patches.when_imported('mmengine.runner', patch_runners)


class _CpuRanks:
    """mmengine serves CUDA, NPU, MLU and MUSA with back ends of their own. With none of them, its ranks crash."""

    def __init__(self) -> None:
        self._on_cpu = False

    def setup_env(self, original: Callable[..., Any], runner: Any, env_cfg: Any) -> None:
        """mmengine selects a CUDA device even for gloo, unless the process group is running already."""
        import torch.distributed
        from mmengine.device import get_device

        self._on_cpu = runner.distributed and get_device() in ('cpu', 'mps')
        if self._on_cpu and runner.launcher == 'pytorch' and not torch.distributed.is_initialized():
            torch.distributed.init_process_group('gloo')
        original(runner, env_cfg)

    def wrap_model(self, original: Callable[..., Any], runner: Any, model_wrapper_cfg: Any, model: Any) -> Any:
        from mmengine.model import revert_sync_batchnorm

        if not self._on_cpu:
            return original(runner, model_wrapper_cfg, model)
        unused = runner.cfg.get('find_unused_parameters', False)
        default = {'type': 'MMDistributedDataParallel', 'broadcast_buffers': False, 'find_unused_parameters': unused}
        return original(runner, {**(model_wrapper_cfg or default), 'device_ids': None}, revert_sync_batchnorm(model))

    def stop(self) -> None:
        """A gloo thread that is still freeing a tensor when Python exits aborts the process, after a good run."""
        import torch.distributed

        if self._on_cpu and torch.distributed.is_initialized():
            # The model goes first. As the group's last holder it would wait for those threads while holding the GIL.
            gc.collect()
            torch.distributed.destroy_process_group()
