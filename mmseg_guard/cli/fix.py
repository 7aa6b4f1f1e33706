"""`mmseg-guard fix`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Callable, Sequence

import click

from mmseg_guard.cli.options import TakesOverrides, overrides_option, running_user_code, scan_options, scanning_options
from mmseg_guard.cli.output import format_option, print_report, print_text
from mmseg_guard.common.wording import command_line
from mmseg_guard.errors import CannotRun

if TYPE_CHECKING:
    from mmseg_guard.core.answers import Answers
    from mmseg_guard.fix.plan import FixOptions
    from mmseg_guard.fix.run import Outcome
    from mmseg_guard.fix.target import Target

_ANSWER_OPTIONS = (
    click.option('--dry-run', is_flag=True, help='Show the plan and what each stored value means, and write nothing.'),
    click.option(
        '--unsafe', is_flag=True, help='Also apply fixes that are lossy or inferred. It never allows a guess.'
    ),
    click.option(
        '--map',
        'maps',
        multiple=True,
        metavar='VALUE=TARGET',
        help='What a stored value is: a class id, a class name or "ignore". VALUE is a number, a range (1..5), r,g,b '
        'or "transparent", and may start with a split (train:1=0). May be repeated.',
    ),
    click.option('--colors', metavar='FILE', help="Which colour is which class: CVAT's labelmap.txt, a CSV or JSON."),
    click.option(
        '--assume',
        multiple=True,
        metavar='TOPIC=ANSWER',
        help='How to read a file that can be read in two ways. A refusal prints the answers.',
    ),
    click.option('--num-classes', type=click.IntRange(min=1), help='How many classes there are, with the background.'),
    click.option(
        '--reduce-zero-label/--no-reduce-zero-label',
        'reduce_zero',
        default=None,
        help='Whether 0 means unlabelled, with the classes stored as 1..N.',
    ),
    click.option('--no-rehearse', is_flag=True, help='Do not train and validate the result on hard cases.'),
)


def answer_options(command: Callable[..., Any]) -> Any:
    """Adds the arguments dry_run, unsafe, maps, colors, assume, num_classes, reduce_zero and no_rehearse."""
    for option in reversed(_ANSWER_OPTIONS):
        command = option(command)
    return command


def answers_of(maps: Sequence[str], num_classes: int | None, reduce_zero: bool | None) -> Answers:
    """From the options of ``answer_options``. Raises ``CannotRun``."""
    from mmseg_guard.core.answers import Answers, parse_map

    try:
        return Answers(parse_map(maps), num_classes=num_classes, reduce_zero=reduce_zero)
    except ValueError as error:
        raise CannotRun(str(error)) from None


def own_command() -> str:
    """The running command, for the help to add answers to."""
    return command_line('mmseg-guard', *(word for word in sys.argv[1:] if word not in ('--unsafe', '--dry-run')))


def print_outcome(outcome: Outcome, request: FixOptions, output_format: str, train_flags: Sequence[str] = ()) -> int:
    """Returns the exit status."""
    from mmseg_guard.fix.summary import summary_text

    text = summary_text(outcome, request, own_command(), train_flags)
    if output_format == 'json':
        print(text, file=sys.stderr)
        print_report(outcome.report, output_format)
    else:
        print_text(text)
    return outcome.exit_status


@click.command(cls=TakesOverrides)
@click.argument('config', required=False)
@click.option('--out', required=True, metavar='DIR', help='A new folder for the fixed config and any repaired masks.')
@answer_options
@overrides_option
@click.option('--masks', metavar='DIR', help='Repair this folder of masks, in place of a CONFIG. Needs --num-classes.')
@click.option('--images', metavar='DIR', help='With --masks: the folder of the images.')
@click.option('--ignore-index', type=int, default=255, show_default=True, help='With --masks: the ignore value.')
@click.option('--suffix', default='', help='With --masks: take only files that end in this.')
@format_option
@scanning_options
def fix(
    config: str | None,
    out: str,
    dry_run: bool,
    unsafe: bool,
    maps: tuple[str, ...],
    colors: str | None,
    assume: tuple[str, ...],
    num_classes: int | None,
    reduce_zero: bool | None,
    no_rehearse: bool,
    overrides: tuple[str, ...],
    masks: str | None,
    images: str | None,
    ignore_index: int,
    suffix: str,
    output_format: str,
    ignore: tuple[str, ...],
    jobs: int | None,
    no_cache: bool,
) -> int:
    """Write a repaired copy of CONFIG, and of its masks if need be, and check it. The originals are never touched."""
    from mmseg_guard.checks.folder import MaskFolder
    from mmseg_guard.core.questions import Assumptions, Question
    from mmseg_guard.fix.folder_target import FolderTarget
    from mmseg_guard.fix.plan import FixOptions
    from mmseg_guard.fix.run import repair

    # For a folder, the class count says what is expected. It is not yet an answer to a finding.
    answers = answers_of(maps, None if masks else num_classes, reduce_zero)
    request = FixOptions(answers, unsafe, dry_run, colors, rehearse=not no_rehearse, assumed=Assumptions(assume))
    has_folder_options = bool(masks or images or suffix) or ignore_index != 255
    target: Target
    train_flags: list[str] = []
    with running_user_code():
        if masks and num_classes and not config and not overrides:
            folder = MaskFolder(masks, num_classes, images, ignore_index, bool(reduce_zero), suffix)
            target = FolderTarget(folder, own_command())
        elif config and not has_folder_options:
            from mmseg_guard.fix.config_target import ConfigTarget
            from mmseg_guard.openmmlab.user_modules import import_flags

            target, train_flags = ConfigTarget(config, overrides, own_command()), import_flags()
        else:
            raise click.UsageError(
                'give either CONFIG, or --masks DIR with --num-classes N and the options for folders'
            )
        try:
            outcome = repair(target, out, scan_options(ignore, jobs, no_cache), request)
        except Question as question:
            raise CannotRun(question.text(own_command())) from None
    return print_outcome(outcome, request, output_format, train_flags)
