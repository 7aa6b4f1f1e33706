"""`init` from start to end: read the folder, make the settings, and hand them to the planner of `fix`."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from typing import Iterator, Mapping

from mmseg_guard.checks.options import Options
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.answers import Answer, Answers
from mmseg_guard.fix.output import is_inside
from mmseg_guard.fix.plan import ANSWERS, FixOptions
from mmseg_guard.fix.run import Outcome, repair
from mmseg_guard.init.class_files import read_class_file
from mmseg_guard.init.config.base import find_base
from mmseg_guard.init.config.model import has_pretrained_weights
from mmseg_guard.init.config.writer import config_writer
from mmseg_guard.init.prepare import Download, Prepared, Preparer
from mmseg_guard.init.recipe import Sizes
from mmseg_guard.init.target import LEFT_OUT, InitOptions, NewConfig
from mmseg_guard.openmmlab.config import require_mmseg


def _scaling(sizes: Sizes) -> str:
    if sizes.scale is None:
        return 'the images keep their resolution'
    factors = ' to '.join(dict.fromkeys(f'{factor:.2f}' for factor in sizes.factors))
    return f'the images are scaled by {factors}, to a short side of {sizes.scale[1]:,} pixels'


def _found(prepared: Prepared, target: NewConfig, base: str | None) -> Iterator[str]:
    recipe, classes = target.recipe, prepared.classes
    for split, samples in prepared.samples.items():
        mask = prepared.sources.get(samples[0].mask, samples[0].mask)
        yield f'{split.value}: {count(len(samples), "image")}, such as {samples[0].image} with {mask}'
    yield from (f'  {note}' for note in prepared.notes)
    yield f'{count(len(classes.names), "class")}: {listing(classes.names, 6)}'
    yield f'  {classes.origin}'
    iterations = config_writer().iterations_of(target.settings)
    name = os.path.basename(base) if base else 'a small one that downloads nothing (for another, add --base CONFIG)'
    yield f'model: {name}'
    length = f', for {count(iterations, "iteration")}' if iterations else ''
    yield f'  it trains on crops of {recipe.sizes.crop[1]}x{recipe.sizes.crop[0]}{length}'
    if iterations and target.base_iterations not in (None, iterations):
        yield f'  the base has {target.base_iterations:,} iterations; for another length, add --iterations N'
    yield f'  {_scaling(recipe.sizes)}'
    if recipe.loader:
        yield f'  the images are loaded at full depth, with {count(len(recipe.mean), "band")}'
    if has_pretrained_weights(target.settings):
        yield '  it starts from pretrained weights, which training loads or downloads'


def _beside_table(stated: Answers, request: FixOptions) -> Answers:
    """The user's colour table replaces ours, so the colours that it lacks are given one by one."""
    if not (request.table and stated.table):
        return stated
    listed = {entry.color for entry in read_class_file(request.table, request.assumed).entries}
    return Answers(tuple(Answer(color, target, optional=True) for color, target in stated.table if color not in listed))


def _name_sources(outcome: Outcome, sources: Mapping[str, str], staging: str) -> None:
    """Our temporary masks are gone when the user reads a finding, and the file to correct is their own."""
    outcome.report.findings = [
        dataclasses.replace(finding, files=tuple(dict.fromkeys(sources.get(path, path) for path in finding.files)))
        for finding in outcome.report.findings
    ]
    outcome.tables = [
        table._replace(folder=outcome.masks) if is_inside(table.folder, staging) else table for table in outcome.tables
    ]


def start(
    download: Download, wanted: InitOptions, out: str, options: Options, request: FixOptions
) -> tuple[str, Outcome]:
    """Gives a text about what was found in the folder, and what the planner made of it."""
    require_mmseg()
    if wanted.base:
        wanted = wanted._replace(base=find_base(wanted.base))
    with tempfile.TemporaryDirectory(prefix='mmseg_guard_') as staging:
        prepared = Preparer(staging, options.scan, options.progress).prepare(download)
        target = NewConfig(prepared, download.root, wanted, request)
        found = '\n'.join(_found(prepared, target, wanted.base))
        answers = _beside_table(prepared.classes.stated, request).then(request.answers)
        outcome = repair(target, out, options, dataclasses.replace(request, answers=answers))
    if not (request.answers or request.table):
        # These answers came from the dataset's files, and the table shows them.
        outcome.applied = [item for item in outcome.applied if item.code != ANSWERS]
    _name_sources(outcome, prepared.sources, staging)
    if outcome.config and prepared.left_out:
        files = count(len(prepared.left_out), 'unused file')
        found += f'\n{os.path.join(out, LEFT_OUT)} lists {files}, each with its reason'
    return found, outcome
