"""Printing a report."""

from __future__ import annotations

import re
import sys

import click

from mmseg_guard.findings import Report
from mmseg_guard.render.json import render_json
from mmseg_guard.render.text import render_report

_COLORS = {'error': 'red', 'warning': 'yellow', 'info': 'cyan'}

format_option = click.option(
    '--format', 'output_format', type=click.Choice(['text', 'json']), default='text', help='How to print the report.'
)


def print_text(text: str) -> None:
    """Print rendered findings, with coloured headlines on a terminal."""
    if sys.stdout.isatty():
        headline = re.compile(r'^(error|warning|info)\[[a-z0-9-]+\]', re.MULTILINE)
        text = headline.sub(lambda match: click.style(match.group(), fg=_COLORS[match.group(1)], bold=True), text)
    print(text, flush=True)


def print_report(report: Report, output_format: str) -> int:
    """Print the report and return the exit status that it calls for."""
    if output_format == 'json':
        sys.stdout.write(render_json(report))
    else:
        print_text(render_report(report))
    return 1 if report.errors else 0
