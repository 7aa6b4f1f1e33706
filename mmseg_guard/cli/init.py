"""`mmseg-guard init`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from mmseg_guard.cli.fix import answer_options, answers_of, own_command, print_outcome
from mmseg_guard.cli.options import import_option, running_user_code, scan_options, scanning_options
from mmseg_guard.cli.output import format_option, print_text
from mmseg_guard.common.wording import command_line
from mmseg_guard.errors import CannotRun
from mmseg_guard.render.text import printable

if TYPE_CHECKING:
    from mmseg_guard.core.questions import Question

# These add up when they are repeated, so an answer that narrows one must take the place of the user's.
_FOLDER_FLAGS = ('--images', '--masks')


@click.command()
@click.argument('data')
@click.option('--out', required=True, metavar='DIR', help='A new folder for the config, and any masks that are made.')
@click.option('--base', metavar='CONFIG', help="A config, or the name of one of mmseg's. Default: a small model.")
@click.option('--classes', metavar='FILE', help='The class names: a list, a CSV file, JSON or a CVAT label map.')
@click.option('--iterations', type=click.IntRange(min=1), help='How long to train. Default: by the number of images.')
@click.option('--images', multiple=True, metavar='DIR', help='Where the layout is unclear: the folder of the images.')
@click.option('--masks', multiple=True, metavar='DIR', help='Likewise for the masks, or for the files of polygons.')
@click.option('--order', metavar='NAME,NAME,...', help='Where polygons overlap, a later class is drawn on top.')
@click.option('--suffix', default='', help='Take only masks that end in this, such as _labelTrainIds.png.')
@click.option('--seed', type=int, default=0, help='Chooses the validation images, where the data has no such split.')
@answer_options
@import_option
@format_option
@scanning_options
def init(data: str, out: str, output_format: str, **flags: Any) -> int:
    """Write a config for the dataset in DATA, as it was downloaded, and check it. DATA is never changed."""
    from mmseg_guard.core.questions import Assumptions, Question
    from mmseg_guard.fix.plan import FixOptions
    from mmseg_guard.init.files import Choices
    from mmseg_guard.init.prepare import Download
    from mmseg_guard.init.run import start
    from mmseg_guard.init.target import InitOptions
    from mmseg_guard.openmmlab.user_modules import import_flags

    answers = answers_of(flags['maps'], flags['num_classes'], flags['reduce_zero'])
    assumed = Assumptions(flags['assume'])
    choices = Choices(flags['images'], flags['masks'], flags['suffix'], assumed)
    download = Download(data, choices, flags['classes'], flags['colors'], answers, flags['seed'], flags['order'])
    request = FixOptions(answers, flags['unsafe'], flags['dry_run'], flags['colors'], not flags['no_rehearse'], assumed)
    options = scan_options(flags['ignore'], flags['jobs'], flags['no_cache'])
    init_options = InitOptions(flags['base'], flags['iterations'], own_command())
    with running_user_code():
        try:
            found, outcome = start(download, init_options, out, options, request)
        except Question as question:
            raise CannotRun(question.text(_command_to_answer(question))) from None
    if output_format == 'json':
        print(printable(found), file=sys.stderr)
    else:
        print_text(printable(found) + '\n')
    return print_outcome(outcome, request, output_format, import_flags())


def _command_to_answer(question: Question) -> str:
    """The running command, less the choices of folders that each answer makes anew."""
    replaced = [flag for flag in _FOLDER_FLAGS if all(flag in answer.flags for answer in question.suggestions)]
    kept = []
    words = iter(sys.argv[1:])
    for word in words:
        if word in replaced:
            next(words)  # Its value.
        elif word.partition('=')[0] not in replaced:
            kept.append(word)
    return command_line('mmseg-guard', *kept)
