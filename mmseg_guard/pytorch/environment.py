"""Collecting the facts of the environment from a live process."""

from __future__ import annotations

import importlib
import sys
import warnings
from dataclasses import replace
from typing import Any, Callable, Iterable, Sequence, TypeVar

from mmseg_guard.core.report import Report
from mmseg_guard.render.text import guard_error, render_finding
from mmseg_guard.rules.catalog import run_checks, validate_codes
from mmseg_guard.system import probes
from mmseg_guard.system.environment import NO_CUDA, EnvFacts, Gpu, NoCudaFacts, version_numbers

Result = TypeVar('Result')
# From this CUDA on, the driver's own version tells whether it is new enough. Before it, only nvidia-smi's banner does.
_FIRST_CUDA_BY_DRIVER_VERSION = (11,)


def _attempt(probe: Callable[[], Result]) -> Result | None:
    """A fact that cannot be read is unknown."""
    try:
        return probe()
    except Exception:
        return None


def collect_environment(model: Any = None, logits_shape: Sequence[int] | None = None) -> EnvFacts:
    """The facts that the environment rules need. Never raises, never starts CUDA, and reads no tensor's data.

    Args:
        model: Any torch module, wrapped or not.
        logits_shape: (N, C, H, W) of the logits at label size.
    """
    return _attempt(lambda: _collect(model, logits_shape)) or EnvFacts()


def _collect(model: Any, logits_shape: Sequence[int] | None) -> EnvFacts:
    torch = _attempt(lambda: importlib.import_module('torch'))
    if torch is None:
        return NoCudaFacts(reason='torch is not installed, or does not import')
    version = str(torch.__version__)
    if not torch.version.cuda:
        kind = 'for ROCm' if getattr(torch.version, 'hip', None) else 'without CUDA'
        return NoCudaFacts(torch_version=version, reason=f'torch {version} is built {kind}')
    running = torch.cuda.is_initialized()
    if not running and probes.gpus_are_hidden():
        return NoCudaFacts(torch_version=version, reason='CUDA_VISIBLE_DEVICES hides every GPU')
    driver = probes.probe_driver()
    devices = _attempt(lambda: _model_devices(model))
    if not running and driver is None and devices == ():
        return NoCudaFacts(torch_version=version, reason='the model is on the CPU, and nvidia-smi finds no GPU')

    visible = probes.visible_devices()
    xids = probes.probe_xids()
    facts = EnvFacts(
        platform=sys.platform,
        torch_version=version,
        torch_cuda=torch.version.cuda,
        # The public get_arch_list() first asks whether CUDA is available, which starts the driver.
        arch_list=_attempt(lambda: tuple(torch._C._cuda_getArchFlags().split())),
        gpus_in_use=bool(devices),
        driver_version=driver.version if driver else None,
        visible_devices=visible,
        model_devices=devices,
        replicated=isinstance(model, torch.nn.DataParallel) and len(model.device_ids) > 1,
        mmcv_layers=_attempt(lambda: _mmcv_layers(model)) or frozenset(),
        mmcv_version=getattr(sys.modules.get('mmcv'), '__version__', None),
        mmcv_cuda=_attempt(_mmcv_cuda),
        imported_packages=frozenset(name for name in list(sys.modules) if '.' not in name),
        logits_shape=_attempt(lambda: tuple(map(int, logits_shape or ()))) or None,
        xids=xids,
        earlier_xids=xids,
    )
    ordered = probes.in_cuda_order(driver.gpus, visible) if driver else None
    if running:
        gpus = _attempt(lambda: _torch_gpus(torch, devices, ordered or ()))
        return replace(facts, cuda_starts=True, gpus=gpus, current_device=_attempt(torch.cuda.current_device))
    if driver is None:
        return facts
    if version_numbers(torch.version.cuda) < _FIRST_CUDA_BY_DRIVER_VERSION:
        facts = replace(facts, driver_cuda=probes.probe_driver_cuda())
    return replace(facts, gpus=ordered or driver.gpus)


def _model_devices(model: Any) -> tuple[int, ...]:
    return tuple(dict.fromkeys(weight.device.index for weight in model.parameters() if weight.device.type == 'cuda'))


def _mmcv_layers(model: Any) -> frozenset[str]:
    classes = {base for layer in model.modules() for base in type(layer).__mro__}
    return frozenset(cls.__name__ for cls in classes if cls.__module__.startswith('mmcv.'))


def _mmcv_cuda() -> str:
    extension = sys.modules.get('mmcv._ext')
    if not extension:
        return ''
    version = extension.get_compiling_cuda_version()
    return version if version_numbers(version) or version == NO_CUDA else ''


def _torch_gpus(torch: Any, devices: Sequence[int] | None, ordered: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """The model's cards, or else all. An old torch gives no bus, which then comes from nvidia-smi's ``ordered``."""
    gpus = []
    for index in devices or range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        bus_id = None
        if hasattr(card, 'pci_bus_id'):
            bus_id = f'{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}'
        elif index < len(ordered):
            bus_id = ordered[index].bus_id
        gpus.append(Gpu(card.name, (card.major, card.minor), bus_id))
    return tuple(gpus)


def validate_arguments(model: Any, logits_shape: Sequence[int] | None) -> None:
    """For the public functions: a wrong argument would otherwise turn into checks that are silently skipped."""
    if model is not None and not callable(getattr(model, 'parameters', None)):
        raise TypeError(f'model must be a torch.nn.Module or None, not {type(model).__name__}')
    if logits_shape is not None and not _attempt(lambda: _is_a_shape(logits_shape)):
        raise ValueError(f'logits_shape must be positive sizes such as (N, C, H, W), not {logits_shape!r}')


def _is_a_shape(sizes: Sequence[int]) -> bool:
    return len(sizes) > 1 and min(map(int, sizes)) > 0


def check_environment(
    model: Any = None, logits_shape: Sequence[int] | None = None, ignore: str | Iterable[str] = ()
) -> Report:
    """Apply the environment rules to this process. Call it once the model is on its GPU.

    Args:
        model: The torch module that will be trained.
        logits_shape: (N, C, H, W) of the logits at label size, for `tensor-too-large`.
        ignore: Codes to silence.

    Raises:
        GuardError: On an error. Warnings go through the `warnings` module.
    """
    ignored = validate_codes(ignore)
    validate_arguments(model, logits_shape)
    report = Report()
    run_checks(collect_environment(model, logits_shape), report)
    report.findings = [finding for finding in report.findings if finding.code not in ignored]
    if report.errors:
        raise guard_error(report.findings)
    for finding in report.findings:
        warnings.warn('\n' + render_finding(finding), stacklevel=2)
    return report
