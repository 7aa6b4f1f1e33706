"""The command line. Exit status: 0 no error found, 1 errors found, 2 could not run."""

from __future__ import annotations

import sys

import click

from mmseg_guard.cli import check, demo, doctor, explain, fix, init, scan, train
from mmseg_guard.errors import CannotRun, debugging, describe_error
from mmseg_guard.render.text import printable
from mmseg_guard.version import __version__


@click.group(context_settings={'help_option_names': ['-h', '--help']})
@click.version_option(__version__, prog_name='mmseg-guard')
def commands() -> None:
    """Find the label, config or install fault behind a failing MMSegmentation run."""


for _command in (
    train.run,
    train.train,
    train.test,
    init.init,
    check.check,
    scan.scan,
    fix.fix,
    doctor.doctor,
    explain.explain,
    demo.demo,
):
    commands.add_command(_command)


def _arguments() -> list[str]:
    """torch.distributed.launch puts --local_rank first, and means it for the script."""
    words = sys.argv[1:]
    if words and words[0].startswith(('--local_rank=', '--local-rank=')):
        return [*words[1:], words[0]]
    return words


def _run() -> int:
    try:
        return int(commands.main(_arguments(), prog_name='mmseg-guard', standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        click.echo('mmseg-guard: interrupted', err=True)
        return 130
    except Exception as error:
        if debugging():
            raise
        if isinstance(error, (CannotRun, OSError)):
            reason = str(error)
        else:
            reason = f'{describe_error(error)}\nThis may be a bug in mmseg_guard. Set MMSEG_GUARD_DEBUG=1 for details.'
        click.echo(printable(f'mmseg-guard: {reason}'), err=True)
        return 2


def main() -> None:
    """The entry point of `mmseg-guard` and of `python -m mmseg_guard`."""
    for stream in (sys.stdout, sys.stderr):
        # A name that the terminal cannot show is escaped, not fatal.
        if hasattr(stream, 'reconfigure'):
            stream.reconfigure(errors='backslashreplace')
    sys.exit(_run())
