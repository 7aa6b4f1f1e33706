"""Refusing the pairs of a dataset whose masks, as a whole, do not fit their images."""

from __future__ import annotations

import os
from typing import Sequence

from mmseg_guard.core.findings import Finding
from mmseg_guard.core.questions import Question, Suggestion
from mmseg_guard.init.files import Sample
from mmseg_guard.init.matching import file_stem, renumbered

CODE = 'mask-misaligned'
# The cause of a finding that leaves most pairs right.
_SOME_PAIRS = 'single pairs'
# By the cause of a finding: the answer to `--assume mask-number`, and how the numbers then differ.
_SHIFTS = {'the mask of the next file': ('next', 'higher'), 'the mask of the file before': ('previous', 'lower')}


def _count_up(samples: Sequence[Sample]) -> bool:
    """Whether most images are followed by one with the next number."""
    stems = {(os.path.dirname(sample.image), file_stem(sample.image)) for sample in samples}
    followed = [any((folder, after) in stems for after in renumbered(stem, 1)) for folder, stem in stems]
    return 2 * sum(followed) > len(followed)


def _touches_each_split(finding: Finding, samples: Sequence[Sample]) -> bool:
    """Renumbering would spoil a split of the dataset's own that is right."""
    named = set(map(os.path.abspath, finding.files))
    touched = {sample.split for sample in samples if os.path.abspath(sample.mask) in named}
    return touched == {sample.split for sample in samples}


def refuse_misfits(findings: Sequence[Finding], samples: Sequence[Sample], unsafe: bool, drawn: bool) -> None:
    """With ``unsafe``, masks that are only turned or mirrored are repaired. ``drawn`` masks have no numbers to move."""
    for finding in findings:
        if finding.code != CODE or finding.cause == _SOME_PAIRS or (finding.fix and unsafe):
            continue
        suggestions = []
        if finding.fix:
            suggestions.append(Suggestion(f'it is right to {finding.fix.summary}', ['--unsafe']))
        if finding.cause in _SHIFTS and not drawn and _count_up(samples) and _touches_each_split(finding, samples):
            answer, direction = _SHIFTS[finding.cause]
            condition = f"each mask's number is one {direction} than its image's"
            suggestions.append(Suggestion(condition, ['--assume', f'mask-number={answer}']))
        suggestions.append(Suggestion('the pairs are right as they are', ['--ignore', CODE]))
        image_of = {os.path.abspath(sample.mask): sample.image for sample in samples}
        example = image_of.get(os.path.abspath(finding.files[0]), finding.files[0])
        raise Question(f'{finding.message} ({CODE}), as for {example}\n{finding.found}', suggestions)
