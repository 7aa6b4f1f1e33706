"""The config uses a class of mmseg_guard, and does not import mmseg_guard.

## What goes wrong

`mmseg-guard` knows its own classes, so its commands work. mmseg's `tools/train.py` and `tools/test.py` do not, and stop
at start-up: "RemapLabels is not in the transform registry".

## How it is detected

The config names one of our transforms, our loss or our hook, and `custom_imports` does not list `mmseg_guard`. It is a
warning, since your own script or modules may import it.

## How to fix it

Add `'mmseg_guard'` to the `imports` of `custom_imports`, and keep the modules that are there. `mmseg-guard fix` does
this.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import listing
from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.custom_imports import PLUGIN, import_advice, imported_modules, imports_plugin, our_parts


def _needs_the_registry(part: ConfigPart) -> bool:
    """A pure-Python config holds the class itself, and a full name imports its own module."""
    kind = part.arguments['type']
    return isinstance(kind, str) and PLUGIN not in kind


@check(MeasuredRun, 'that the config imports the classes of mmseg_guard', needs=Needs.CONFIG)
def find_missing_import(run: MeasuredRun) -> Iterator[Finding]:
    config = run.spec.config
    # A run that has started has found them.
    if run.spec.batches_checked or not config or imports_plugin(config):
        return
    parts = list(filter(_needs_the_registry, our_parts(config)))
    if not parts:
        return
    edit = SetValue('custom_imports.imports', [*imported_modules(config), PLUGIN])
    yield Finding(
        'plugin-not-imported',
        WARNING,
        f'the config uses {listing(dict.fromkeys(part.name for part in parts))}, and does not import {PLUGIN}',
        import_advice(run.spec),
        config_keys=(parts[0].key, 'custom_imports'),
        effect="mmseg's train.py and test.py stop at start-up, because that name is not in their registry",
        fix=Fix(f'import {PLUGIN}', True, (edit,)),
    )
