"""`mmseg-guard scan`."""

from __future__ import annotations

import dataclasses
import json
from typing import TYPE_CHECKING

import click

from mmseg_guard.cli.options import folder_options, scan_options, scanning_options
from mmseg_guard.cli.output import (
    deliver_report,
    format_option,
    html_option,
    print_text,
    verbose_option,
    write_html,
    write_out,
)
from mmseg_guard.render.text import printable, render_report

if TYPE_CHECKING:
    from mmseg_guard.scan.describe import Description


def _print_description(description: Description, output_format: str, verbose: bool) -> None:
    report = description.report
    if output_format == 'json':
        write_out(json.dumps({**report.to_dict(), 'splits': [], 'stored': description.record}, indent=2) + '\n')
    else:
        # The table of stored values stands in for the classes of each split.
        blocks = [
            description.text,
            render_report(dataclasses.replace(report, splits=[]), verbose),
            description.next_step,
        ]
        print_text(printable('\n\n'.join(filter(None, blocks))))


@click.command()
@click.argument('mask_dir')
@click.option(
    '--num-classes',
    type=click.IntRange(min=1),
    help='How many classes, with the background. Without it, the masks are described.',
)
@folder_options
@click.option('--deep', is_flag=True, help='Decode every image. By default about 200 are decoded.')
@verbose_option
@format_option
@html_option
@scanning_options
def scan(
    mask_dir: str,
    num_classes: int | None,
    images: str | None,
    ignore_index: int,
    reduce_zero_label: bool,
    suffix: str,
    deep: bool,
    verbose: bool,
    output_format: str,
    html: str | None,
    ignore: tuple[str, ...],
    jobs: int | None,
    no_cache: bool,
) -> int:
    """Check or describe the masks in MASK_DIR and below. Needs neither torch nor mmseg."""
    from mmseg_guard.checks.folder import MaskFolder, check_folder
    from mmseg_guard.scan.describe import describe_folder

    options = scan_options(ignore, jobs, no_cache)
    if deep:
        options = dataclasses.replace(options, images=None)
    folder = MaskFolder(mask_dir, num_classes or 1, images, ignore_index, reduce_zero_label, suffix)
    if num_classes:
        return deliver_report(check_folder(folder, options), mask_dir, output_format, html, verbose)
    description = describe_folder(folder, options)
    _print_description(description, output_format, verbose)
    if html:
        write_html(description.report, mask_dir, html)
    return description.report.exit_status
