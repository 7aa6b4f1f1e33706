"""How a run stands or has ended, in a line."""

from __future__ import annotations

from mmseg_guard.common.wording import count
from mmseg_guard.core.history import History, State
from mmseg_guard.rules.shared.learning import SHORTEST_RUN, score_text


def _state(history: History) -> str:
    iterations = count(history.iteration, 'iteration')
    if history.state is State.FINISHED:
        return f'finished after {iterations}' if history.iteration else 'finished'
    if history.state is State.RUNNING:
        planned = f' of {history.iterations:,}' if history.iterations else ''
        return f'not finished; last seen at iteration {history.iteration:,}{planned}' if history.trained else 'started'
    return f'{history.state} after {iterations}' if history.trained else f'{history.state} at the start'


def _scores(history: History) -> str:
    last, best = history.scores[-1], history.best
    text = f'mIoU {score_text(last.mean_iou)}'
    if last.iteration != history.iteration:
        text += f' at iteration {last.iteration:,}'
    if best and score_text(best.mean_iou) != score_text(last.mean_iou):
        text += f' (the best was {score_text(best.mean_iou)}, at iteration {best.iteration:,})'
    return text


def outcome(history: History | None) -> str:
    """Such as "finished after 300 iterations; mIoU 61.2". Empty where no run was watched."""
    if history is None:
        return ''
    clauses = [_state(history)]
    if history.scores:
        clauses.append(_scores(history))
    elif history.state is State.FINISHED:
        clauses.append('no prediction was compared with its labels')
    if history.state is State.FINISHED and 0 < history.iteration < SHORTEST_RUN:
        clauses.append('too short to judge its learning')
    return '; '.join(clauses)
