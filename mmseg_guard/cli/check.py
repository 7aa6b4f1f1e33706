"""`mmseg-guard check` and `mmseg-guard scan`."""

from __future__ import annotations

import os

import click

from mmseg_guard.atomic import write_atomically
from mmseg_guard.cli.options import (
    TakesOverrides,
    folder_options,
    overrides_option,
    running_user_code,
    scan_options,
    scanning_options,
)
from mmseg_guard.cli.output import format_option, print_report
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.findings import Report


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


def _deliver(report: Report, title: str, output_format: str, html: str | None) -> int:
    status = print_report(report, output_format)
    if html:
        from mmseg_guard.render.html import render_html

        try:
            write_atomically(html, render_html(report, title))
        except Exception as error:
            raise CannotRun(f'could not write {html}: {describe_error(error)}') from error
    return status


@click.command(cls=TakesOverrides)
@click.argument('config')
@overrides_option
@click.option('--no-data', is_flag=True, help='Check the config alone, and open no data file.')
@format_option
@html_option
@scanning_options
def check(
    config: str,
    overrides: tuple[str, ...],
    no_data: bool,
    output_format: str,
    html: str | None,
    ignore: tuple[str, ...],
    jobs: int | None,
    no_cache: bool,
) -> int:
    """Check CONFIG and its data, with no GPU, no weights and no training."""
    from mmseg_guard.integrations.config import diagnose_config

    with running_user_code():
        report = diagnose_config(config, scan_options(ignore, jobs, no_cache), not no_data, overrides)
    return _deliver(report, config, output_format, html)


@click.command()
@click.argument('mask_dir')
@click.option('--num-classes', type=click.IntRange(min=1), required=True, help='How many classes, with the background.')
@folder_options
@format_option
@html_option
@scanning_options
def scan(
    mask_dir: str,
    num_classes: int,
    images: str | None,
    ignore_index: int,
    reduce_zero_label: bool,
    suffix: str,
    output_format: str,
    html: str | None,
    ignore: tuple[str, ...],
    jobs: int | None,
    no_cache: bool,
) -> int:
    """Check the masks in MASK_DIR and below. Needs neither torch nor mmseg."""
    from mmseg_guard.folder_check import MaskFolder, check_folder

    folder = MaskFolder(mask_dir, num_classes, images, ignore_index, reduce_zero_label, suffix)
    return _deliver(check_folder(folder, scan_options(ignore, jobs, no_cache)), mask_dir, output_format, html)
