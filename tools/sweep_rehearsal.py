"""Rehearse one config from each model folder that the installed mmseg ships, at full size, on generated data.

Name folders as arguments to try only those. The exit status is 1 if a config gets an error that is not a known fault.
"""

from __future__ import annotations

import collections
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import mmseg
from generated_data import generate_data

from mmseg_guard.check import diagnose_config, rehearse_config
from mmseg_guard.checks.options import Options
from mmseg_guard.core.report import Report, Skip
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.rehearsal.budget import Budget

ROOT = Path(__file__).resolve().parent.parent
CONFIGS = Path(mmseg.__file__).parent / '.mim' / 'configs'
STAGES = ('training on', 'validation on')
# Faults of the shipped configs, by folder. Stock mmseg fails on each. Such a folder is tried again with the remedy.
KNOWN_FAULTS = {
    'cgnet': ('class-weight-with-ignore', ['model.decode_head.loss_decode.type=IgnoreAwareCrossEntropyLoss']),
    'pidnet': ('class-weight-with-ignore', ['model.decode_head.loss_decode.0.type=IgnoreAwareCrossEntropyLoss']),
    'upernet': ('pad-size-missing', ['model.data_preprocessor.size=(512,512)']),
}


def choose(folder: Path) -> Path:
    """The smallest model, as far as names tell. ADE20K has odd image sizes, so it comes first."""
    small = ('r18', 'r50', 'tiny', '-t_', '-s_', '-s16', 'b0', 's12', 'hr18s', '-b16', 'base', 'slim', 'stdc1')
    return min(
        folder.glob('*.py'),
        key=lambda path: (
            not any(word in path.name for word in small),
            not any(word in path.name for word in ('ade20k', 'b16_coco-stuff')),
            len(path.name),
            path,
        ),
    )


def check(path: Path, overrides: list[str]) -> tuple[Report, list[Skip]]:
    """The report, and what the rules had left out before the rehearsal."""
    config = load_config(str(path), overrides)
    # Some configs name weights that their user must first convert.
    options = Options(ignore=('unreadable-checkpoint',))
    report = diagnose_config(config, options)
    skips_of_rules = list(report.skips)
    return rehearse_config(config, report, options, Budget()), skips_of_rules


def outcome(path: Path) -> tuple[str, list[str]]:
    """How much was rehearsed, and the lines that say why no more was."""
    try:
        generate_data(load_config(str(path)))
    except Exception as error:
        return 'not at all', [f'no data could be generated: {describe_error(error)}']
    try:
        (report, skips_of_rules), notes = check(path, []), []
        code, remedy = KNOWN_FAULTS.get(path.parent.name, ('', []))
        if {finding.code for finding in report.errors} == {code}:
            report, skips_of_rules = check(path, remedy)
            notes = [f'{code} is a real fault; rehearsed with {" ".join(remedy)}']
    except CannotRun as error:
        return 'not at all', [str(error)]
    if report.errors or report.crashed:
        errors = [f'{item.code}: {item.message}\n{item.details()}' for item in report.errors]
        return 'ERROR', errors + list(map(str, report.crashed))
    left_out = [str(skip) for skip in report.skips if skip not in skips_of_rules and skip.what != 'the weights']
    passed = [stage for stage in STAGES if any(line.startswith(stage) for line in report.checked)]
    kind = 'wholly' if len(passed) == len(STAGES) and not left_out else 'partly' if passed else 'not at all'
    return kind, notes + left_out + [f'warning {finding.code}' for finding in report.findings]


def main(names: list[str]) -> int:
    folders = [path for path in sorted(CONFIGS.iterdir()) if any(path.glob('*.py')) and path.name != '_base_']
    totals: collections.Counter[str] = collections.Counter()
    for folder in [CONFIGS / name for name in names] or folders:
        path, start = choose(folder), sum(os.times()[:4])
        kind, notes = outcome(path)
        totals[kind] += 1
        print(f'{kind:10} {sum(os.times()[:4]) - start:4.0f} s  {folder.name}/{path.name}', flush=True)
        for note in notes:
            print(f'{"":18}{note}', flush=True)
    print(f'mmseg {mmseg.__version__}: {", ".join(f"{number} {kind}" for kind, number in totals.items())}')
    return int('ERROR' in totals)


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        status = main(sys.argv[1:])
        os.chdir(ROOT)
    sys.exit(status)
