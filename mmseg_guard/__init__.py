"""Halts an MMSegmentation run on a bad label, and says which file, which value, why, and how to fix it.

Importing this package registers its hook, transforms and loss with mmseg, now or whenever mmseg is imported. It imports
no framework itself, and the names below load on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mmseg_guard.errors import GuardError
from mmseg_guard.integrations import registration as _registration
from mmseg_guard.version import __version__

if TYPE_CHECKING:
    from mmseg_guard.integrations.config import check_config
    from mmseg_guard.integrations.cuda_errors import explain_cuda_errors
    from mmseg_guard.integrations.environment import check_environment
    from mmseg_guard.integrations.hook_mmengine import SegGuardHook
    from mmseg_guard.integrations.losses import IgnoreAwareCrossEntropyLoss  # noqa: F401
    from mmseg_guard.integrations.transforms import BinarizeMask, LabelCheck, RemapLabels, SafePad
    from mmseg_guard.plain import GuardedDataset, check_labels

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
    'BinarizeMask': 'integrations.transforms',
    'GuardedDataset': 'plain',
    'IgnoreAwareCrossEntropyLoss': 'integrations.losses',
    'LabelCheck': 'integrations.transforms',
    'RemapLabels': 'integrations.transforms',
    'SafePad': 'integrations.transforms',
    'check_config': 'integrations.config',
    'check_environment': 'integrations.environment',
    'check_labels': 'plain',
    'explain_cuda_errors': 'integrations.cuda_errors',
}


def __getattr__(name: str) -> Any:
    if name == 'SegGuardHook':
        return _registration.hook_class()
    if name in _HOMES:
        return getattr(importlib.import_module(f'{__name__}.{_HOMES[name]}'), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


_registration.register()
