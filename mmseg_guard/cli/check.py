"""`mmseg-guard check`."""

from __future__ import annotations

import dataclasses

import click

from mmseg_guard.cli.options import (
    TakesOverrides,
    overrides_option,
    running_user_code,
    scan_options,
    scanning_options,
)
from mmseg_guard.cli.output import deliver_report, format_option, html_option, verbose_option
from mmseg_guard.core.report import SkipKind
from mmseg_guard.errors import CannotRun
from mmseg_guard.rehearsal.budget import Budget


@click.command(cls=TakesOverrides)
@click.argument('config')
@overrides_option
@click.option('--checkpoint', metavar='FILE', help='Also judge this file as the checkpoint to test with.')
@click.option('--no-data', is_flag=True, help='Check the config alone, and open no data file.')
@click.option('--deep', is_flag=True, help='Decode every image. By default about 200 per dataset are decoded.')
@click.option('--no-rehearse', is_flag=True, help='Do not try training and validation on the CPU.')
@click.option(
    '--rehearse-seconds',
    type=click.FloatRange(min=1),
    default=Budget.seconds,
    show_default=True,
    metavar='N',
    help='The processor time that the rehearsal may use.',
)
@click.option(
    '--rehearse-gb',
    type=click.FloatRange(min=0.1),
    default=Budget.gigabytes,
    show_default=True,
    metavar='N',
    help='The memory that the rehearsal may use.',
)
@verbose_option
@format_option
@html_option
@scanning_options
def check(
    config: str,
    overrides: tuple[str, ...],
    checkpoint: str | None,
    no_data: bool,
    deep: bool,
    no_rehearse: bool,
    rehearse_seconds: float,
    rehearse_gb: float,
    verbose: bool,
    output_format: str,
    html: str | None,
    ignore: tuple[str, ...],
    jobs: int | None,
    no_cache: bool,
) -> int:
    """Check CONFIG and its data, then rehearse the run on the CPU. It needs no GPU, and downloads nothing."""
    from mmseg_guard.check import diagnose_config

    if checkpoint and (no_data or no_rehearse):
        raise CannotRun('--checkpoint is loaded in the rehearsal, so leave out --no-data and --no-rehearse')
    options = scan_options(ignore, jobs, no_cache)
    if deep:
        options = dataclasses.replace(options, images=None)
    budget = None if no_rehearse else Budget(rehearse_seconds, rehearse_gb)
    with running_user_code():
        report = diagnose_config(config, options, not no_data, overrides, budget, checkpoint)
    if no_rehearse:
        report.note_skipped('the rehearsal', 'it was turned off', SkipKind.SILENCED)
    return deliver_report(report, config, output_format, html, verbose)
