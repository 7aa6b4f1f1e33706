"""Hooks that watch a run from inside. A test names this module in custom_imports."""

import collections
import json
import warnings

import mmseg
import torch

IS_1X = not mmseg.__version__.startswith('0.')
if IS_1X:
    from mmengine.hooks import Hook
    from mmengine.registry import HOOKS
else:
    from mmcv.runner import HOOKS, Hook

torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
_waits = collections.Counter()


def _count_waits():
    """torch warns of each call that waits for the GPU, except an explicit synchronize()."""
    show, synchronize = warnings.showwarning, torch.cuda.synchronize

    def counting(message, *details, **keywords):
        if 'synchroniz' in str(message):
            _waits['implicit'] += 1
        else:
            show(message, *details, **keywords)

    warnings.filterwarnings('always', '.*synchroniz')
    warnings.showwarning = counting
    torch.cuda.synchronize = lambda *arguments: _waits.update(['synchronize']) or synchronize(*arguments)
    torch.cuda.set_sync_debug_mode('warn')


@HOOKS.register_module()
class CountWaits(Hook):
    """Prints how often Python waited for the device, in the training steps after the first."""

    def before_run(self, runner):
        _count_waits()

    # A hook with before_train_iter could change the batch, and the guard would check less.
    def after_train_iter(self, runner, *_, **__):
        if runner.iter == 0:
            _waits.clear()
        # The last one ends in a validation.
        if runner.iter == runner.max_iters - 2:
            print(f'\nwaits: {json.dumps(_waits, sort_keys=True)}', flush=True)


@HOOKS.register_module()
class ReadsTheLabels(Hook):
    """What the guard must not do. It shows that CountWaits would notice."""

    def before_run(self, runner):
        def read(module, inputs):
            int(inputs[1].max())

        _segmentor(runner).decode_head.loss_decode.register_forward_pre_hook(read)


@HOOKS.register_module()
class ShowLogits(Hook):
    """Prints where the logits are, and their type. The simulated GPU has no AMP, so it gets the CPU's autocast."""

    def __init__(self, autocast=False):
        self._autocast = autocast

    def before_run(self, runner):
        model = _segmentor(runner)
        model.decode_head.conv_seg.register_forward_hook(self._show)
        if self._autocast:
            model.decode_head.cls_seg = torch.autocast('cpu')(model.decode_head.cls_seg)

    @staticmethod
    def _show(module, inputs, logits):
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        backend = torch.distributed.get_backend() if distributed else 'alone'
        print(f'\nlogits: {logits.device.type} {logits.dtype} {backend}', flush=True)


def _segmentor(runner):
    return getattr(runner.model, 'module', runner.model)
