"""Halts an MMSegmentation run on a bad label, and says which file, which value, why, and how to fix it.

Importing this package registers its hook, transforms and loss with mmseg, now or whenever mmseg is imported. It imports
no framework itself, and the names below load on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mmseg_guard import registration as _registration
from mmseg_guard.errors import GuardError
from mmseg_guard.version import __version__

if TYPE_CHECKING:
    from mmseg_guard.check import check_config
    from mmseg_guard.guard.v1 import SegGuardHook
    from mmseg_guard.openmmlab.losses_v1 import IgnoreAwareCrossEntropyLoss  # noqa: F401
    from mmseg_guard.pytorch.cuda_errors import explain_cuda_errors
    from mmseg_guard.pytorch.datasets import GuardedDataset, check_labels
    from mmseg_guard.pytorch.environment import check_environment
    from mmseg_guard.transforms import BinarizeMask, LabelCheck, RemapLabels, SafePad

__all__ = [
    'BinarizeMask',
    'GuardError',
    'GuardedDataset',
    'LabelCheck',
    'RemapLabels',
    'SafePad',
    'SegGuardHook',
    '__version__',
    'check_config',
    'check_environment',
    'check_labels',
    'explain_cuda_errors',
]

_HOMES = {
    'BinarizeMask': 'transforms',
    'GuardedDataset': 'pytorch.datasets',
    'IgnoreAwareCrossEntropyLoss': 'openmmlab.losses_v1',
    'LabelCheck': 'transforms',
    'RemapLabels': 'transforms',
    'SafePad': 'transforms',
    'check_config': 'check',
    'check_environment': 'pytorch.environment',
    'check_labels': 'pytorch.datasets',
    'explain_cuda_errors': 'pytorch.cuda_errors',
}


def __getattr__(name: str) -> Any:
    if name == 'SegGuardHook':
        return _registration.hook_class()
    if name in _HOMES:
        return getattr(importlib.import_module(f'{__name__}.{_HOMES[name]}'), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


_registration.register()
