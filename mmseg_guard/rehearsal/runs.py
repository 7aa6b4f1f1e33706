"""What the rehearsal needs of a runner. v0/rehearsal.py and v1/rehearsal.py provide it."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable, Iterable, Sequence

from mmseg_guard.core.failure import Stage
from mmseg_guard.errors import describe_error
from mmseg_guard.rehearsal.excuses import why_not_proven

BUILT_IN_PACKAGES = ('torch', 'mmseg', 'mmcv', 'mmengine')


class CannotRehearse(Exception):
    """This part of the run is not one that we can try. The text says why."""


class Ready(BaseException):
    """Leaves the runner at the point where it would begin to train."""


class Progress:
    """Where a run that is being built has got to, and what was left out on the way."""

    def __init__(self) -> None:
        self.stage, self.key = Stage.START, ''
        self.left_out: list[tuple[str, str]] = []
        # The model may need what that hook does.
        self.lacks_a_hook = False

    def at(self, key: str, stage: Stage = Stage.START) -> None:
        self.stage, self.key = stage, key

    def leave_out(self, what: str, reason: str) -> None:
        self.left_out.append((what, reason))

    def leave_out_hook(self, name: str, reason: str) -> None:
        self.lacks_a_hook = True
        self.leave_out(f'the hook {name}', reason)


if TYPE_CHECKING:
    from typing import Protocol

    class RehearsedRun(Protocol):
        """A real runner, stopped just before its first iteration."""

        model: Any
        train_loader: Any
        iterations: int

        def __init__(self, config: Any, folder: str, progress: Progress) -> None: ...
        def start(self) -> None: ...
        def fetch_as_the_runner_does(self) -> None: ...
        def labels_of(self, sample: Any) -> Any: ...
        def preprocess(self, batch: Any) -> Any: ...
        def train_step(self, batch: Any) -> None: ...
        def evaluation_loader(self, stage: Stage, has_labels: bool) -> Any: ...
        def evaluation_step(self, stage: Stage, batch: Any, samples: Sequence[int]) -> None: ...
        def finish_evaluation(self, stage: Stage) -> None: ...

    class LiveValidation(Protocol):
        """The validation of a run that is about to train."""

        loader: Any

        def predict(self, batch: Any) -> Any: ...
        def score(self, batch: Any, samples: Sequence[int], predictions: Any) -> None: ...
        def finish(self) -> None: ...

    class LiveRun(Protocol):
        """A run that is about to train. ``model`` has no wrapper."""

        model: Any
        train_loader: Any
        iterations: int

        def config_to_rehearse(self, config: Any) -> Any: ...
        def other_state(self) -> Sequence[Any]:
            """What the model's code can change, outside the model."""

        def validation(self) -> LiveValidation | None: ...


def is_built_in(code: Any) -> bool:
    """``code`` is a class or a function."""
    return str(getattr(code, '__module__', '')).partition('.')[0] in BUILT_IN_PACKAGES


def is_our_hook(hook: Any) -> bool:
    return any(kind.__name__ == 'SegGuardHook' for kind in type(hook).__mro__)


def is_lazy(tensor: Any) -> bool:
    return type(tensor).__name__ in ('UninitializedParameter', 'UninitializedBuffer')


def weight_shapes(model: Any) -> list[tuple[int, ...]]:
    return [tuple(weight.shape) for weight in model.parameters() if not is_lazy(weight)]


def ask_for_no_weights(config: Any) -> None:
    """timm and torchvision download inside a constructor. Every other model waits for ``init_weights``."""
    if isinstance(config, dict) and config.get('pretrained') is True:
        config['pretrained'] = False
    for value in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        ask_for_no_weights(value)


def excuse_hook(hook: Any, stages: Iterable[str], progress: Progress) -> None:
    """A hook meets no checkpoint, no logger and no GPU here. Where the user's own hook raises, it is left out."""
    failed = False

    def excused(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any, **keywords: Any) -> None:
            nonlocal failed
            try:
                if not failed:
                    method(*arguments, **keywords)
            except Exception as error:
                reason = why_not_proven(error)
                if not reason and is_built_in(type(hook)):
                    raise
                failed = True
                reason = reason or f'it raised in the rehearsal ({describe_error(error)})'
                progress.leave_out_hook(type(hook).__name__, reason)

        return call

    for stage in stages:
        if hasattr(hook, stage):
            setattr(hook, stage, excused(getattr(hook, stage)))
