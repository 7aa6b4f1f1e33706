"""`mmseg-guard explain`."""

from __future__ import annotations

import click

from mmseg_guard.catalog import rules, validate_codes
from mmseg_guard.errors import CannotRun
from mmseg_guard.render.text import render_rule


@click.command()
@click.argument('code', required=False)
def explain(code: str | None) -> None:
    """Show the page of the rule CODE, or list all codes."""
    if code is None:
        for rule in rules().values():
            click.echo(f'{rule.code:<28}{rule.summary}')
        return
    try:
        validate_codes(code)
    except ValueError as error:
        raise CannotRun(str(error)) from None
    click.echo(render_rule(rules()[code]), nl=False)
