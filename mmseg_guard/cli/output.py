"""Printing a report."""

from __future__ import annotations

import os
import re
import sys

import click

from mmseg_guard.common.files import write_atomically
from mmseg_guard.core.report import Report
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.render.json import render_json
from mmseg_guard.render.text import render_report

_COLORS = {'error': 'red', 'warning': 'yellow'}
_HEADLINE = re.compile(r'^(error|warning)\[[a-z0-9-]+\]', re.MULTILINE)

format_option = click.option(
    '--format', 'output_format', type=click.Choice(['text', 'json']), default='text', help='How to print the report.'
)
verbose_option = click.option(
    '-v', '--verbose', is_flag=True, help='List all that was checked, and each split in full.'
)


def write_out(text: str) -> None:
    """A reader that has left, as `head` does, is no failure: the exit status still gives the verdict."""
    try:
        print(text, end='', flush=True)
    except OSError as error:
        # Python would try the buffered rest again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _shows_colors() -> bool:
    if os.environ.get('NO_COLOR') or os.environ.get('TERM') == 'dumb':
        return False
    return sys.stdout is not None and sys.stdout.isatty()


def print_text(text: str) -> None:
    """Print rendered findings, with coloured headlines on a terminal."""
    if _shows_colors():
        text = _HEADLINE.sub(lambda match: click.style(match[0], fg=_COLORS[match[1]], bold=True), text)
    write_out(text + '\n')


def print_report(report: Report, output_format: str, verbose: bool = True) -> int:
    """Print the report and return the exit status that it calls for."""
    if output_format == 'json':
        write_out(render_json(report))
    else:
        print_text(render_report(report, verbose))
    return report.exit_status


def _refuse_other_files(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Only a web page is replaced, so a slip of the hand cannot cost a mask, an image or the config."""
    if path and os.path.exists(path):
        if not os.path.isfile(path):
            raise CannotRun(f'--html {path} is not a file; name one, such as report.html')
        if not path.lower().endswith(('.html', '.htm')):
            raise CannotRun(f'--html would overwrite {path}; name a new file, or one that ends in .html')
    return path


html_option = click.option(
    '--html',
    metavar='FILE',
    callback=_refuse_other_files,
    help='Also write the report, with pictures, as one HTML file.',
)


def deliver_report(report: Report, title: str, output_format: str, html: str | None, verbose: bool) -> int:
    """As ``print_report``, and it writes the page to ``html`` if that is given."""
    status = print_report(report, output_format, verbose)
    if html:
        write_html(report, title, html)
    return status


def write_html(report: Report, title: str, path: str) -> None:
    from mmseg_guard.render.html.page import render_html

    try:
        write_atomically(path, render_html(report, title))
    except Exception as error:
        raise CannotRun(f'could not write {path}: {describe_error(error)}') from error
