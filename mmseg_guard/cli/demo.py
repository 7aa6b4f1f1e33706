"""`mmseg-guard demo`."""

from __future__ import annotations

import click


@click.command()
@click.option('--out', default='mmseg_guard_demo', show_default=True, metavar='DIR', help='Where the demo works.')
def demo(out: str) -> int:
    """Show the whole story on generated data: a halt, its report, the fix, and a run that learns."""
    from mmseg_guard.demo.story import tell_story

    return 0 if tell_story(out) else 1
