"""`mmseg-guard run`, `train` and `test`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Sequence

import click

from mmseg_guard.cli.options import import_from_working_folder, import_named_modules, import_option
from mmseg_guard.core.dataset import TRAIN, VAL, Split
from mmseg_guard.errors import CannotRun, GuardError, describe_error
from mmseg_guard.render.text import guard_error, printable, render_findings

if TYPE_CHECKING:
    from mmseg_guard.guard.launcher.launch import Launch

_PASS_ON = {'ignore_unknown_options': True}
_NOT_CHECKED = (
    'this run was NOT checked: the script started no runner of mmengine or mmcv in this process.\n'
    'If it starts other processes, add these to the lists in your config:\n'
    "  custom_imports = dict(imports=['mmseg_guard'])\n"
    "  custom_hooks = [dict(type='SegGuardHook')]\n"
    'If it has a training loop of its own, call mmseg_guard.check_labels there.'
)


def _say(text: str) -> None:
    sys.stdout.flush()
    print(f'\n{text}', file=sys.stderr, flush=True)


def _print_traceback(error: Exception) -> None:
    """From the script's first line on, as Python would."""
    start = error.__traceback__
    while start is not None and start.tb_frame.f_code.co_name != '<module>':
        start = start.tb_next
    start = start or error.__traceback__
    sys.excepthook(type(error), error.with_traceback(start), start)


def _explain_failure(launch: Launch, error: Exception, unused: Sequence[Split], is_upstreams: bool) -> int:
    """A crash in the user's own run keeps its traceback, unless we know the script and the whole cause."""
    from mmseg_guard.guard.crash import explain_early_crash
    from mmseg_guard.openmmlab.user_modules import advice_after
    from mmseg_guard.openmmlab.which_mmseg import other_mmseg_note
    from mmseg_guard.render.error_file import write_error_file

    # With the wrong mmseg, whatever else we could say would mislead.
    note = '' if launch.guarded else other_mmseg_note()
    advice = '' if note else advice_after(error, launch.config)
    remark = note or advice
    errors = [] if remark else launch.errors_before_any_hook(unused)
    cause_is_known = advice or (errors and not unused)
    if not (is_upstreams and cause_is_known):
        _print_traceback(error)
    if remark:
        text = printable(f'mmseg-guard: {remark}')
    elif errors:
        text = guard_error(errors, f'mmseg itself stopped with {describe_error(error)}').diagnosis
    elif launch.guarded:
        # The hook has explained it already.
        text = ''
    else:
        text = render_findings(explain_early_crash(error, launch.config))
    if text:
        write_error_file(text)
        _say(text)
    return 2 if advice else 1


def _launch(
    script: str, arguments: Sequence[str], is_upstreams: bool, is_module: bool = False, unused: Sequence[Split] = ()
) -> int:
    from mmseg_guard.guard.launcher.launch import Launch
    from mmseg_guard.guard.launcher.run import run_script

    launch = Launch(is_upstreams)
    try:
        run_script(launch, script, arguments, is_module)
    except CannotRun:
        raise
    except GuardError as error:
        _say(error.diagnosis or str(error))
        return 1
    except Exception as error:
        return _explain_failure(launch, error, unused, is_upstreams)
    asked_for_help = '-h' in arguments or '--help' in arguments
    if not launch.guarded and not asked_for_help:
        _say(f'mmseg-guard: {_NOT_CHECKED}')
    return 0


def _upstream_script(name: str) -> str:
    from mmseg_guard.guard.launcher.run import upstream_script

    import_from_working_folder()
    import_named_modules()
    return upstream_script(name)


@click.command(context_settings=_PASS_ON, add_help_option=False)
@import_option
@click.argument('arguments', nargs=-1, type=click.UNPROCESSED, metavar="CONFIG [mmseg's flags]")
def train(arguments: tuple[str, ...]) -> int:
    """Run mmseg's own training on CONFIG with the guard added. The config needs no edit."""
    return _launch(_upstream_script('train.py'), arguments, is_upstreams=True)


@click.command(context_settings=_PASS_ON, add_help_option=False)
@import_option
@click.argument('arguments', nargs=-1, type=click.UNPROCESSED, metavar="CONFIG CHECKPOINT [mmseg's flags]")
def test(arguments: tuple[str, ...]) -> int:
    """Run mmseg's own testing of CHECKPOINT with the guard added."""
    return _launch(_upstream_script('test.py'), arguments, is_upstreams=True, unused=(TRAIN, VAL))


def _import_as_the_script_would(script: str) -> None:
    """Python puts a script's own folder first, in the place where it has put ours or the working folder."""
    # A safe path (python -P) has no such entry.
    if not getattr(sys.flags, 'safe_path', False):
        sys.path[:1] = [os.path.dirname(os.path.realpath(script))]
    # Last, so that it changes no import that works without us.
    sys.path.append(os.getcwd())


@click.command(context_settings={'allow_interspersed_args': False})
@import_option
@click.option('-m', 'is_module', is_flag=True, help='SCRIPT is the name of a module, as for python -m.')
@click.argument('script')
@click.argument('arguments', nargs=-1, type=click.UNPROCESSED, metavar='[ARGS]...')
def run(is_module: bool, script: str, arguments: tuple[str, ...]) -> int:
    """Run your repository's own train or test SCRIPT with the guard added. Write it in the place of `python`.

    \b
    mmseg-guard run tools/train.py CONFIG
    torchrun --nproc_per_node 2 -m mmseg_guard run tools/train.py CONFIG --launcher pytorch
    """
    from mmseg_guard.guard.launcher.run import require_script

    if is_module:
        import_from_working_folder()
    else:
        _import_as_the_script_would(script)
    require_script(script, is_module)
    import_named_modules()
    return _launch(script, arguments, is_upstreams=False, is_module=is_module)
