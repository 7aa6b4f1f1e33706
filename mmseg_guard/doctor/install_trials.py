"""Tries what training needs. Runs in a fresh process, since a broken install can crash whoever imports it.

It is run by its path and imports mmseg_guard last, so that the trials see the packages as they are without the guard.
"""

from __future__ import annotations

import importlib
import importlib.util
import pickle
import sys
import traceback
import warnings
from dataclasses import replace
from typing import Any, Callable

# The package, the statement, and the earlier statement that must have passed.
TRIALS = (
    ('torch', 'import torch', None),
    ('torch', 'import numpy, torch; torch.from_numpy(numpy.zeros(1))', 'import torch'),
    ('cv2', 'import cv2', None),
    ('mmengine', 'import mmengine', None),
    ('mmcv', 'import mmcv', None),
    ('mmcv', 'import mmcv._ext', 'import mmcv'),
    ('mmseg', 'import mmseg', None),
    ('mmseg', 'import mmseg.apis, mmseg.datasets, mmseg.models', 'import mmseg'),
    # Training prints its config through yapf before anything else.
    ('mmcv', 'import mmcv; hasattr(mmcv, "Config") and mmcv.Config(dict(a=1)).pretty_text', 'import mmcv'),
    ('mmengine', 'import mmengine; mmengine.Config(dict(a=1)).pretty_text', 'import mmengine'),
)


def try_statement(package: str, statement: str) -> dict[str, Any]:
    spec = importlib.util.find_spec(package)
    # A bare folder of that name in the working directory is found too, but has no origin.
    if spec is None or spec.origin in (None, 'namespace'):
        return {'installed': False}
    try:
        exec(statement, {})
    except (Exception, SystemExit) as error:
        return {'error': traceback.format_exception_only(type(error), error)[-1].strip()}
    return {'version': str(getattr(sys.modules[package], '__version__', '')), 'location': spec.origin}


def _environment() -> Any:
    """Unlike a training process, this one may start CUDA, to learn whether it starts."""
    import torch

    from mmseg_guard.errors import describe_error
    from mmseg_guard.pytorch.environment import collect_environment

    failure = ''
    if torch.version.cuda:
        try:
            torch.cuda.init()
        except Exception as error:
            failure = describe_error(error)
    facts = collect_environment()
    return replace(facts, cuda_starts=False, cuda_start_error=failure) if failure else facts


def run_trials(record: Callable[[str, Any], None]) -> None:
    """The start of each trial is recorded too, so that one which kills the process is known."""
    passed: set[str] = set()
    for package, statement, prerequisite in TRIALS:
        if prerequisite is None or prerequisite in passed:
            record('start', {'package': package, 'statement': statement})
            outcome = try_statement(package, statement)
            record('end', outcome)
            if 'location' in outcome:
                passed.add(statement)
    if 'import torch' in passed:
        record('environment', _environment())


if __name__ == '__main__':
    warnings.simplefilter('ignore')
    with open(sys.argv[1], 'wb', buffering=0) as results:
        run_trials(lambda kind, value: pickle.dump((kind, value), results))
