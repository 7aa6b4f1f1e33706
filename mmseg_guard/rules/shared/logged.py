"""What a log tells of its run, apart from the error."""

from __future__ import annotations

from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.rules.catalog import rules
from mmseg_guard.system.log import LogFacts


def logged_config_path(log: LogFacts) -> str:
    """The config that the log's training command names. Empty if it shows no such command."""
    command = log.find('train.', r'(?:py|sh) ([\w./\\:+@-]{1,200}\.py)')
    return command.groups[0] if command else ''


def logged_halt(log: LogFacts) -> list[Finding]:
    """A halt by the guard. It rests on the data itself, so it outranks anything inferred from the text.

    Only its code is read: the wording differs from release to release.
    """
    for quote in log.find_all('error[', r'([a-z0-9-]{1,40})\]: '):
        (code,) = quote.groups
        if code in rules() and code != 'cuda-error':
            advice = f'follow the "help:" under that line of the log. To read more:\nmmseg-guard explain {code}'
            found = f'the log holds "error[{code}]": {rules()[code].summary}'
            return [Finding(code, ERROR, 'mmseg_guard has already named the cause', advice, found=found)]
    return []
