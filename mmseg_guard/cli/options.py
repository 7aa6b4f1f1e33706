"""Options that several commands share."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence, TypeVar

import click

from mmseg_guard.common.garbage import collecting_rarely
from mmseg_guard.errors import CannotRun
from mmseg_guard.rules.catalog import validate_codes

if TYPE_CHECKING:
    from mmseg_guard.checks.options import Options

Command = TypeVar('Command', bound=Callable[..., Any])
_IMPORTS = 'mmseg_guard.imports'


class TakesOverrides(click.Command):
    """Lets ``--cfg-options`` take several KEY=VALUE words, as upstream's scripts do."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            follows_an_override = words[-2:-1] == ['--cfg-options']
            is_an_override = '=' in word and not word.startswith('-')
            if follows_an_override and is_an_override:
                words.append('--cfg-options')
            words.append(word)
        return super().parse_args(ctx, words)


def _stack(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for all these options, which the help lists in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _keep_imports(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> None:
    context.meta[_IMPORTS] = names


import_option = click.option(
    '--import',
    multiple=True,
    metavar='MODULE',
    expose_value=False,
    callback=_keep_imports,
    help='Import this module first, as your train script does. May be repeated.',
)
# What changes how a config is read. The command reads it inside running_user_code().
overrides_option = _stack(
    click.option(
        '--cfg-options', 'overrides', multiple=True, metavar='KEY=VALUE ...', help='Override settings of the config.'
    ),
    import_option,
)
scanning_options = _stack(
    click.option('--ignore', multiple=True, metavar='CODE', help='Silence this code. May be repeated.'),
    click.option('--jobs', type=click.IntRange(min=1), help='Processes that read masks. Default: every usable core.'),
    click.option('--no-cache', is_flag=True, help='Neither read nor write the cache of facts per file.'),
)
folder_options = _stack(
    click.option('--images', metavar='DIR', help='The folder of the images, to compare sizes and find missing masks.'),
    click.option('--ignore-index', type=int, default=255, show_default=True, help='The value that the loss ignores.'),
    click.option('--reduce-zero-label', is_flag=True, help='0 means unlabelled, and the classes are 1..N.'),
    click.option('--suffix', default='', help='Take only files that end in this, such as _labelTrainIds.png.'),
)


def scan_options(ignore: Sequence[str], jobs: int | None, no_cache: bool) -> Options:
    """From the values of ``scanning_options``."""
    from mmseg_guard.checks.options import Options
    from mmseg_guard.data.scan import scan_files
    from mmseg_guard.render.progress import show_progress

    try:
        codes = validate_codes(code for listed in ignore for code in listed.split(','))
    except ValueError as error:
        raise CannotRun(f'--ignore: {error}') from None
    scan = functools.partial(scan_files, jobs=jobs, use_cache=not no_cache)
    return Options(codes, strict=True, scan=scan, progress=show_progress)


def import_from_working_folder() -> None:
    """As ``python -m`` does, so that both spellings of the command take the repository's modules and its own mmseg."""
    if not sys.path or os.path.abspath(sys.path[0]) != os.getcwd():
        sys.path.insert(0, os.getcwd())


def import_named_modules() -> None:
    """Those of ``--import``."""
    context = click.get_current_context(silent=True)
    names = context.meta.get(_IMPORTS) if context else None
    if names:
        from mmseg_guard.openmmlab.user_modules import import_modules

        import_modules(names)


@contextlib.contextmanager
def running_user_code() -> Iterator[None]:
    """For a command that reads a config and does not train it. It acts alike with and without a GPU."""
    from mmseg_guard.rehearsal.cpu_only import on_the_cpu

    import_from_working_folder()
    # Configs and frameworks print as they please, and standard output is for the report alone.
    with contextlib.redirect_stdout(sys.stderr), collecting_rarely(), on_the_cpu(imports_torch=True):
        import_named_modules()
        yield
