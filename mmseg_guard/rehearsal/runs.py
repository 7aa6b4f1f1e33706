"""What the rehearsal needs of a runner, which v0.py and v1.py provide, and what those two share."""

from __future__ import annotations

import abc
import functools
from typing import Any, Callable, Iterable, Sequence

from mmseg_guard.core.failure import Stage
from mmseg_guard.errors import describe_error
from mmseg_guard.openmmlab.read.built_in import is_built_in
from mmseg_guard.rehearsal import refusals
from mmseg_guard.rehearsal.inconclusive import what_the_sandbox_lacks
from mmseg_guard.rehearsal.outcome import NotChecked

NO_MIXED_PRECISION = NotChecked('mixed precision', 'it needs a GPU, so the rehearsal used float32')


class Ready(BaseException):
    """Leaves the runner at the point where it would begin to train."""


class Progress:
    """Where a rehearsal has got to, and what was left out on the way."""

    def __init__(self) -> None:
        self.stage = Stage.START
        # The part of the config that is being built.
        self.key = ''
        self.left_out: list[NotChecked] = []
        # The model may need what that hook does.
        self.lacks_a_hook = False
        # The first thing that code other than a hook was refused in this stage.
        self.refused = ''

    def at(self, key: str, stage: Stage = Stage.START) -> None:
        self.stage, self.key = stage, key

    def leave_out_hook(self, name: str, reason: str) -> None:
        self.lacks_a_hook = True
        self.left_out.append(NotChecked(f'the hook {name}', reason))

    def notice_refusals(self) -> None:
        """Code may swallow a refusal, so the sandbox is asked."""
        reason = refusals.take_reason()
        self.refused = self.refused or reason


class RehearsedRun(abc.ABC):
    """A real runner, stopped just before its first iteration. What it cannot try raises ``Unknown``."""

    def __init__(self, config: Any, folder: str, progress: Progress) -> None:
        self._config, self._folder, self._progress = config, folder, progress
        # `start` sets these. The model has no wrapper, and a run that does not train has no loader.
        self.model: Any = None
        self.train_loader: Any = None
        self.iterations = 0

    @abc.abstractmethod
    def start(self) -> None:
        """Build the run, and call its hooks up to the first iteration."""

    @abc.abstractmethod
    def fetch_as_the_runner_does(self) -> None:
        """For a loader with no batch, to get the error that the real run would."""

    @abc.abstractmethod
    def labels_of(self, sample: Any) -> Any:
        """Of a sample as the dataset gives it."""

    @abc.abstractmethod
    def preprocess(self, batch: Any) -> Any:
        """The training batch as the model gets it."""

    @abc.abstractmethod
    def train_step(self, batch: Any) -> None:
        """As the first iteration, each time: a run may be shorter than the list of cases."""

    @abc.abstractmethod
    def evaluation_loader(self, stage: Stage, has_labels: bool) -> Any:
        """None where the run has no such stage, or it is the validation over again."""

    @abc.abstractmethod
    def evaluation_step(self, stage: Stage, batch: Any, samples: Sequence[int]) -> None:
        """Predict, and give the prediction to the metric. ``samples`` are the batch's indexes in the dataset."""

    @abc.abstractmethod
    def finish_evaluation(self, stage: Stage) -> None:
        """Compute the final scores, and give them to the hooks."""


def is_our_hook(hook: Any) -> bool:
    return any(kind.__name__ == 'SegGuardHook' for kind in type(hook).__mro__)


def hook_stages(hook_base: type) -> list[str]:
    """The names of the methods that a runner calls."""
    return [name for name in vars(hook_base) if name.startswith(('before_', 'after_'))]


def admits_hook(hook_class: Any, progress: Progress) -> bool:
    """Hooks exist to have effects. So a custom one is called only where the kernel refuses its writes."""
    if refusals.come_from_the_kernel() or not isinstance(hook_class, type) or is_built_in(hook_class):
        return True
    progress.leave_out_hook(hook_class.__name__, 'this system has no Landlock, to keep it from writing files')
    return False


def build_hook(name: str, build: Callable[[], Any], progress: Progress) -> Any:
    """What ``build`` returns. None if the hook is left out, since it needs what the sandbox lacks."""
    progress.notice_refusals()
    try:
        built = build()
    except Exception as error:
        reason = refusals.take_reason(error) or what_the_sandbox_lacks(error)
        if not reason:
            raise
        progress.leave_out_hook(name, reason)
        return None
    reason = refusals.take_reason()
    if reason:
        progress.leave_out_hook(name, reason)
    return built


class WatchedHook:
    """A hook meets no checkpoint, no logger and no GPU here. A custom one that raises or writes is called no more."""

    def __init__(self, hook: Any, progress: Progress) -> None:
        self._hook, self._progress = hook, progress
        self._is_left_out = False

    def watch(self, stages: Iterable[str]) -> None:
        for stage in stages:
            if hasattr(self._hook, stage):
                method = getattr(self._hook, stage)
                setattr(self._hook, stage, functools.wraps(method)(functools.partial(self._call, method)))

    def _call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        if self._is_left_out:
            return
        self._progress.notice_refusals()
        try:
            method(*arguments, **keywords)
        except Exception as error:
            reason = refusals.take_reason(error) or what_the_sandbox_lacks(error)
            if not reason and is_built_in(type(self._hook)):
                raise
            reason = reason or f'it raised in the rehearsal ({describe_error(error)})'
        else:
            reason = refusals.take_reason()
            # A built-in hook that goes on has lost nothing that counts.
            if reason and is_built_in(type(self._hook)):
                return
        if reason:
            self._is_left_out = True
            self._progress.leave_out_hook(type(self._hook).__name__, reason)
