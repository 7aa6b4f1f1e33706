"""From a setup to a report: measure the data, run the rules, and keep one finding per cause."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from mmseg_guard.catalog import checks_for, run_check, run_checks
from mmseg_guard.contract import TEST, Setup, Source
from mmseg_guard.edits import AskForColors, Conversion, Fix
from mmseg_guard.errors import describe_error
from mmseg_guard.facts.locate import locate
from mmseg_guard.facts.measure import MaskFacts
from mmseg_guard.facts.pairing import explain_empty, explain_missing
from mmseg_guard.facts.scan import Measured, ScanRequest, scan_files
from mmseg_guard.findings import ERROR, Example, Finding, Report, SplitSummary, urgency
from mmseg_guard.labelpath import convert_facts
from mmseg_guard.rules._sizes import loader_rotates
from mmseg_guard.sampling import observe_pipeline, spread
from mmseg_guard.survey import MaskPool, MeasuredRun, Run, SourceSurvey, label_pixels
from mmseg_guard.wording import count

_SAMPLES_DRAWN = 3


def _unwatched(results: Iterator[Any], total: int, title: str) -> Iterable[Any]:
    return results


@dataclass(frozen=True)
class Options:
    ignore: tuple[str, ...] = ()
    # The most masks to read per dataset; None reads all.
    limit: int | None = None
    # True when the setup lists only some of a dataset's files.
    partial: bool = False
    # A command must fail when it cannot read a dataset. A training run goes on.
    strict: bool = False
    scan: Callable[[ScanRequest], Iterator[Measured]] = scan_files
    progress: Callable[[Iterator[Any], int, str], Iterable[Any]] = _unwatched
    # For `fix`: judge the masks of these sources as if they were already rewritten, and know these colours.
    conversions: Mapping[str, Sequence[Conversion]] = dataclasses.field(default_factory=dict)
    color_table: tuple[tuple[tuple[int, ...], int], ...] = ()


def diagnose(setup: Setup, options: Options, report: Report | None = None) -> Report:
    """Run every config and data rule. ``report`` may already hold what reading the setup found."""
    report = report or Report()
    surveys = []
    for source in setup.sources if setup.heads else ():
        try:
            survey = _survey(setup, source, options, report)
        except Exception as error:
            if options.strict:
                raise
            report.note_skipped(f'the masks of {source.key}', describe_error(error))
        else:
            surveys += [survey] if survey else []
    if setup.heads and setup.line is None:
        report.note_skipped('heads, losses and pipelines', 'a folder has no config; for those, run mmseg-guard check')
    elif setup.heads:
        run_checks(Run(setup, tuple(surveys)), report)
    if any(survey.total for survey in surveys):
        run_checks(MeasuredRun(setup, tuple(surveys)), report)
    for survey in surveys:
        run_checks(survey, report)
    for pool in _pools(setup, surveys, options):
        _judge_pool(pool, report, options.ignore)
    report.splits = _summaries(surveys)
    return finish(report, options.ignore, setup.fix_command)


def _survey(setup: Setup, source: Source, options: Options, report: Report) -> SourceSurvey | None:
    if source.pairs is None:
        return None
    survey = SourceSurvey(setup, source)
    local = source.read_mask is None and source.read_image is None
    if not source.pairs:
        survey.hints = explain_empty(source.layout) if local else survey.hints
        return survey
    if options.limit == 0:
        report.note_skipped('the mask files', 'the scan is turned off')
        return None
    indexes = spread(len(source.pairs), options.limit or len(source.pairs))
    survey.complete = len(indexes) == len(source.pairs) and not options.partial
    pairs = source.pairs if len(indexes) == len(source.pairs) else [source.pairs[index] for index in indexes]
    with_images = setup.line is None or source.step('load-image') is not None
    results = options.scan(ScanRequest(pairs, with_images, source.read_mask, source.read_image))
    conversions = options.conversions.get(source.key)
    for position, (mask, image) in enumerate(options.progress(results, len(pairs), f'{source.split} masks')):
        if conversions and isinstance(mask, MaskFacts):
            mask = convert_facts(mask, conversions)
        survey.add(pairs[position], mask, image)
    if source.observe and not conversions:
        observe_pipeline(survey, report)
    masks, images = (
        [pair[side] or '' for pair, problem in problems if problem.kind == 'missing']
        for side, problems in enumerate((survey.bad_masks, survey.bad_images))
    )
    if (masks or images) and local:
        survey.hints = explain_missing(source.layout, pairs, masks, images)
    if source.split == TEST and len(masks) == survey.total and not survey.hints.mask_suffix:
        report.note_skipped(f'the labels of {source.key}', 'this test split has none')
        return None
    if len(pairs) < len(source.pairs):
        unread = count(len(source.pairs) - len(pairs), 'mask')
        report.note_skipped(f'{unread} of {source.key}', f'the scan was limited to {len(pairs):,} files')
    report.note_checked(f'{count(survey.total, "mask")} of {source.key}')
    return survey


def _pools(setup: Setup, surveys: Sequence[SourceSurvey], options: Options) -> Iterable[MaskPool]:
    pools: dict[object, MaskPool] = {}
    for survey in surveys:
        if survey.cohorts:
            key = survey.source.path, survey.contract, survey.opaque
            pool = pools.setdefault(key, MaskPool(setup, survey.contract, [], [], color_table=options.color_table))
            pool.surveys.append(survey)
            pool.cohorts.extend(survey.cohorts.values())
    return pools.values()


def _judge_pool(pool: MaskPool, report: Report, ignore: Sequence[str]) -> None:
    """Root causes run first and take their masks with them, so no symptom is reported as a second finding."""
    for entry in checks_for(MaskPool):
        found = run_check(entry, pool, report)
        report.findings.extend(found)
        explained = {
            path for item in found if item.severity == ERROR and item.code not in ignore for path in item.files
        }
        if explained:
            pool.cohorts = [
                cohort for cohort in pool.cohorts if not any(pair.mask in explained for pair in cohort.pairs)
            ]


def _summaries(surveys: Sequence[SourceSurvey]) -> list[SplitSummary]:
    summaries = []
    for split in dict.fromkeys(survey.source.split for survey in surveys):
        members = [survey for survey in surveys if survey.source.split == split]
        cohorts = [cohort for survey in members for cohort in survey.cohorts.values() if cohort.state == 'labels']
        if cohorts:
            contract, largest = members[0].contract, max(cohorts, key=lambda cohort: len(cohort.pairs))
            drawn = [] if largest.made_by else spread(len(largest.pairs), _SAMPLES_DRAWN)
            # The report draws a photo upright, which a loader that ignores the tag would not.
            turned = {
                misfit.pair for survey in members for misfit in survey.misfits if not loader_rotates(survey.source)
            }
            pairs = [largest.pairs[index] for index in drawn]
            samples = tuple(Example(p.mask, None if p in turned else p.image, (), largest.label_of) for p in pairs)
            masks, pixels = sum(len(cohort.pairs) for cohort in cohorts), dict(label_pixels(cohorts))
            summaries.append(
                SplitSummary(
                    split, masks, pixels, contract.num_classes, contract.ignore_index, contract.class_names, samples
                )
            )
    return summaries


def _merged(first: Finding, second: Finding) -> Finding:
    """The same cause, met in two datasets."""
    first, second = sorted((first, second), key=urgency)
    fix = first.fix or second.fix
    if first.fix and second.fix:
        edits = first.fix.edits + tuple(edit for edit in second.fix.edits if edit not in first.fix.edits)
        fix = Fix(first.fix.summary, first.fix.safe and second.fix.safe, edits)
    files = tuple(dict.fromkeys(first.files + second.files))
    texts = {
        slot: '\n'.join(dict.fromkeys(f'{getattr(first, slot)}\n{getattr(second, slot)}'.split('\n'))).strip()
        for slot in ('found', 'help')
    }
    return dataclasses.replace(
        first,
        files=files,
        files_checked=first.files_checked + (second.files_checked if len(files) > len(first.files) else 0),
        config_keys=tuple(dict.fromkeys(first.config_keys + second.config_keys)),
        fix=fix,
        found=texts['found'],
        help=texts['help'],
    )


def _completed(finding: Finding, fix_command: str) -> Finding:
    place = finding.place or next((locate(example) for example in finding.examples if example.offending), '')
    advice = finding.help
    if finding.fix and fix_command:
        # Where the help has several readings, or the command only asks, say what it will do.
        plain = finding.fix.safe and not any(isinstance(edit, AskForColors) for edit in finding.fix.edits)
        lead = 'or run' if plain else f'or, to {finding.fix.summary}, run'
        advice += f'\n{lead}: {fix_command}{"" if finding.fix.safe else " --unsafe"}'
    return dataclasses.replace(finding, place=place, help=advice)


def finish(report: Report, ignore: Sequence[str], fix_command: str = '') -> Report:
    """Drop silenced codes, merge repeats, add places and the `fix` command, and put errors first."""
    causes: dict[tuple[str, str], Finding] = {}
    errors = [finding for finding in report.errors if finding.code not in ignore]
    dropped = {*ignore, *(code for finding in errors for code in finding.explains)}
    for finding in report.findings:
        if finding.code not in dropped and not (errors and finding.yields_to_errors):
            key = finding.code, finding.message
            causes[key] = _merged(causes[key], finding) if key in causes else finding
    for code in ignore:
        report.note_skipped(code, 'silenced on request')
    completed = (_completed(finding, fix_command) for finding in causes.values())
    report.findings = sorted(completed, key=urgency)
    return report
