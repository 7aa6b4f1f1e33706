"""`mmseg-guard doctor`."""

from __future__ import annotations

import click

from mmseg_guard.cli.options import import_from_working_folder
from mmseg_guard.cli.output import format_option, print_report, print_text

_NOTHING_WRONG = 'its log shows no fault that doctor knows. If it crashed, save the traceback too: COMMAND > log 2>&1'
_WHAT_TO_INCLUDE = 'It helps to include the whole traceback, the command line and the collect_env output.'
_NEXT_STEPS = (
    'To check the labels and the config: mmseg-guard check CONFIG\n'
    'To check the machine:               mmseg-guard doctor'
)


@click.command()
@click.argument('log', required=False)
@format_option
def doctor(log: str | None, output_format: str) -> int:
    """Diagnose this machine, or the saved log or bug report LOG (- for standard input)."""
    if log is None:
        from mmseg_guard.doctor.machine import diagnose_machine

        import_from_working_folder()
        return print_report(diagnose_machine(), output_format)

    from mmseg_guard.doctor.log_file import diagnose_log_file
    from mmseg_guard.render.history import outcome

    report = diagnose_log_file(log)
    if report.findings or report.crashed or output_format == 'json':
        return print_report(report, output_format)
    if report.history:
        print_text(f'the run: {outcome(report.history)}\n{_NOTHING_WRONG}\n\n{_NEXT_STEPS}')
        return 0
    # The usual verdict, "no error found", would be wrong about a log that ends in some other error.
    print_text('\n  '.join(['not determined:', *report.skipped]) + f'\n\n{_WHAT_TO_INCLUDE}\n{_NEXT_STEPS}')
    return 0
