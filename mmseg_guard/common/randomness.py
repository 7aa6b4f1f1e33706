"""Drawing random numbers without moving the streams that a run draws from."""

from __future__ import annotations

import contextlib
import random
import sys
import warnings
from typing import Iterator

import numpy as np


@contextlib.contextmanager
def borrowed_randomness(seed: int | None = None) -> Iterator[None]:
    """Whatever is drawn inside, the streams of Python, numpy and torch's CPU go on as if nothing had been."""
    torch = sys.modules.get('torch')
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if torch:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
            if torch:
                torch.default_generator.manual_seed(seed)
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter('ignore')
        yield
