"""A report as versioned JSON."""

from __future__ import annotations

import json

from mmseg_guard.core.report import Report


def render_json(report: Report) -> str:
    # ASCII escapes keep any file name intact on any terminal.
    return json.dumps(report.to_dict(), indent=2, ensure_ascii=True) + '\n'
