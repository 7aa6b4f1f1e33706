"""Every change that we make to other people's objects in a training process. docs/patches.md lists them.

Each patch puts a wrapper around one function. The wrapper gets the original as its first argument, and calls it.
"""

from __future__ import annotations

import contextlib
import functools
from types import ModuleType
from typing import Any, Callable, Iterable

import wrapt

Wrapper = Callable[..., Any]

_ABSENT = object()


def _put_back(owner: Any, name: str, ours: Any, stored: Any) -> None:
    if vars(owner).get(name) is not ours:
        # Someone has wrapped ours since, and counts on it.
        return
    if stored is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, stored)


class Patches(contextlib.ExitStack):
    """Closing it undoes them all."""

    def __init__(self) -> None:
        super().__init__()
        self._is_open = True
        self.callback(setattr, self, '_is_open', False)

    def _around(self, owner: Any, name: str, wrapper: Wrapper) -> None:
        """``owner`` is a module, a class or an instance. A name that it lacks is left alone."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        if isinstance(owner, ModuleType):
            # Pickle finds a function by these two, and a dataset may hold one for its spawned workers.
            wrapped.__module__, wrapped.__qualname__ = owner.__name__, name
        stored = vars(owner).get(name, _ABSENT)
        ours = staticmethod(wrapped) if isinstance(stored, staticmethod) else wrapped
        setattr(owner, name, ours)
        self.callback(_put_back, owner, name, ours, stored)

    def when_imported(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        """A script may choose its GPUs or its mmseg before it imports them, so we must not import them first."""

        def patch_if_open(module: ModuleType) -> None:
            if self._is_open:
                patch(module)

        wrapt.register_post_import_hook(patch_if_open, name)

    # From the import of mmseg_guard on.

    def weight_readers(self, torch: Any, wrapper: Wrapper) -> None:
        """To see which files of weights a run reads."""
        self._around(torch, 'load', wrapper)
        self._around(torch.jit, 'load', wrapper)
        self.when_imported('safetensors.torch', lambda module: self._around(module, 'load_file', wrapper))

    # The same, in mmseg 0.x alone.

    def config_creation(self, config_class: type, wrapper: Wrapper) -> None:
        """To remember each config, which mmseg 0.x gives to neither a hook nor a dataset."""
        self._around(config_class, '__init__', wrapper)

    def evaluation_labels(self, dataset_class: type, around_init: Wrapper, around_maps: Wrapper) -> None:
        """To bring our corrections to evaluation. Releases before 0.18 have no loader, only ``get_gt_seg_maps``."""
        self._around(dataset_class, '__init__', around_init)
        self._around(dataset_class, 'get_gt_seg_maps', around_maps)

    @staticmethod
    def label_loader(dataset: Any, loader: Any) -> None:
        """For one evaluation dataset that has corrections, or whose labels the hook checks. It is never undone."""
        dataset.gt_seg_map_loader = loader

    def hook_calls(self, runner: Any, wrapper: Wrapper) -> None:
        """On a runner's class, to add our hook where nothing else does. On a runner of 1.x, to see each batch last."""
        self._around(runner, 'call_hook', wrapper)

    # While a guarded run lasts.

    def runner_stages(self, owner: Any, names: Iterable[str], wrapper: Wrapper) -> None:
        """The loops of a runner, and its loading of weights. No hook is told of an exception in them."""
        for name in names:
            self._around(owner, name, wrapper)

    def model_steps(self, model: Any, wrapper: Wrapper) -> None:
        """In 0.x, where before mmcv 1.5.2 no hook is shown the batch."""
        self._around(model, 'train_step', wrapper)
        self._around(model, 'val_step', wrapper)

    def evaluation_hook(self, hook: Any, wrapper: Wrapper) -> None:
        """In 0.x, where no hook is told that a validation begins or ends. Old releases have only ``evaluate``."""
        self._around(hook, '_do_evaluate' if hasattr(hook, '_do_evaluate') else 'evaluate', wrapper)

    # For one validation or test of 0.x.

    def metric_inputs(self, modules: Iterable[Any], wrapper: Wrapper) -> None:
        """To see each prediction beside its labels."""
        for module in modules:
            self._around(module, 'intersect_and_union', wrapper)

    def model_probabilities(self, model: Any, wrapper: Wrapper) -> None:
        """To see how sure the model is. Its prediction holds only the classes."""
        self._around(model, 'inference', wrapper)

    # For one doubtful training step.

    def indexing(self, owners: Iterable[Any], name: str, wrapper: Wrapper) -> None:
        """One of torch's operations that a TorchFunctionMode does not see in this version."""
        for owner in owners:
            self._around(owner, name, wrapper)

    def built_in_loss(self, loss: Any, wrapper: Wrapper) -> None:
        """To see the labels of a loss that does not index with them, such as Dice."""
        self._around(loss, 'forward', wrapper)

    # Under `mmseg-guard run`, `train` and `test`.

    def config_loading(self, config_class: Any, wrapper: Wrapper) -> None:
        """To explain a config that does not load, and a crash that comes before any hook."""
        self._around(config_class, 'fromfile', wrapper)

    def testing_without_runner(self, apis: ModuleType, wrapper: Wrapper) -> None:
        """mmseg 0.x tests with no runner, and so with no hook."""
        self._around(apis, 'single_gpu_test', wrapper)
        self._around(apis, 'multi_gpu_test', wrapper)

    def ranks_on_cpu(self, runner_class: type, around_setup: Wrapper, around_wrapping: Wrapper) -> None:
        """mmengine's ranks crash on a machine with no accelerator."""
        self._around(runner_class, 'setup_env', around_setup)
        self._around(runner_class, 'wrap_model', around_wrapping)

    def guard_start(self, guard_class: type, wrapper: Wrapper) -> None:
        """Our own class, to learn whether the script was guarded."""
        self._around(guard_class, 'start', wrapper)


# Never closed.
PERMANENT = Patches()
