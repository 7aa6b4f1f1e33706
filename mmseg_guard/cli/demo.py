"""`mmseg-guard demo`."""

from __future__ import annotations

import click


@click.command()
@click.option('--out', default='mmseg_guard_demo', show_default=True, metavar='DIR', help='Where the demo works.')
def demo(out: str) -> int:
    """Show the guard on generated data: a halt, its report, the fix, and a run that learns."""
    from mmseg_guard.demo.run import run_demo

    return 0 if run_demo(out) else 1
