"""Whether bad labels can be ruled out as the cause of a CUDA error."""

from __future__ import annotations

from typing import Sequence

from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.rules.catalog import checks_for
from mmseg_guard.system.environment import EnvFacts


def batch_check_is_proof(spec: RunSpec, report: Report, silenced: Sequence[str]) -> bool:
    """Whether labels that pass the hook's check of a batch are also valid where each loss gets them."""
    about_the_machine = {entry.code for entry in checks_for(EnvFacts)}
    in_doubt = {*silenced, *(finding.code for finding in report.errors)} - about_the_machine
    if in_doubt or report.crashed or spec.custom_segmentors or spec.preprocess:
        return False
    contract = spec.contract()
    # The preprocessor pads after the batch was checked.
    fills = spec.preprocessor.fills if spec.preprocessor else ()
    return all(contract.allows(fill.value) for fill in fills) and all(
        head.num_labels >= contract.num_classes
        and head.ignore_index == contract.ignore_index
        and not head.custom_code
        and all(loss.is_built_in and loss.own_ignore in (None, head.ignore_index) for loss in head.losses)
        for head in spec.heads
    )
