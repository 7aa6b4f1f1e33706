from dataclasses import replace

import pytest

from mmseg_guard.core.report import Report
from mmseg_guard.render.text import render_findings
from mmseg_guard.rules.catalog import checks_for, run_checks
from mmseg_guard.system.environment import NO_CUDA, EnvFacts, Gpu, NoCudaFacts, parse_xids
from tests.harness.doctor_logs import xid
from tests.harness.support import assert_snapshot

HEALTHY = EnvFacts(
    platform='linux',
    torch_version='1.12.1',
    torch_cuda='11.3',
    arch_list=('sm_37', 'sm_50', 'sm_60', 'sm_70', 'sm_75', 'sm_80', 'sm_86'),
    cuda_starts=True,
    gpus=(Gpu('Tesla V100', (7, 0), '0000:3b:00'),),
    gpus_in_use=True,
    driver_version='470.82.01',
    current_device=0,
    model_devices=(0,),
    mmcv_version='1.6.0',
    mmcv_cuda='11.3',
    imported_packages=frozenset({'torch', 'cupy'}),
    logits_shape=(8, 19, 512, 1024),
    xids=(),
    earlier_xids=(),
)
ON_5 = {'model_devices': (5,)}
CRISS_CROSS, DEFORMABLE = ({'mmcv_layers': {name}} for name in ('CrissCrossAttention', 'MultiScaleDeformableAttention'))
H100 = Gpu('NVIDIA H100', (9, 0))
NOT_STARTED = {'cuda_starts': None}
QUIET, UNKNOWN = 'quiet', 'unknown'

# By code: how the facts differ from a healthy run, and the outcome.
CASES = {
    'device-not-current': [
        ({**ON_5, 'mmcv_layers': {'RoIAlignRotated'}}, 'error'),
        ({**ON_5, 'mmcv_layers': {'DeformConv2d'}}, 'warning'),
        ({'model_devices': (1,), 'visible_devices': ('4', '6'), 'mmcv_layers': {'PSAMask'}}, 'error'),
        ({**ON_5, **CRISS_CROSS, 'mmcv_version': '1.3.12'}, 'error'),
        ({**ON_5, **CRISS_CROSS, 'mmcv_version': '1.3.13'}, 'warning'),
        ({**ON_5, **DEFORMABLE, 'mmcv_version': '1.3.15'}, 'error'),
        ({**ON_5, **DEFORMABLE, 'mmcv_version': '1.3.16'}, 'warning'),
        ({**ON_5, 'current_device': 5, 'mmcv_layers': {'PSAMask'}}, QUIET),
        ({**ON_5, 'replicated': True}, QUIET),
        ({'model_devices': (1, 0)}, QUIET),
        ({'model_devices': None}, UNKNOWN),
        ({'model_devices': ()}, UNKNOWN),
        ({**ON_5, 'current_device': None}, UNKNOWN),
    ],
    'cuda-thrust-clash': [
        ({'torch_cuda': '11.1', 'imported_packages': {'MinkowskiEngine'}}, 'warning'),
        ({'torch_cuda': '11.0'}, 'warning'),
        ({'torch_cuda': '11.2'}, 'warning'),
        ({'torch_cuda': '11.3'}, QUIET),
        ({'torch_cuda': '10.2', 'mmcv_cuda': '10.2'}, QUIET),
        ({'torch_cuda': '11.1', 'imported_packages': {'torch'}}, QUIET),
        ({'torch_cuda': '11.1', 'platform': 'win32'}, QUIET),
        ({'torch_cuda': None}, UNKNOWN),
        ({'torch_cuda': '11.1', 'imported_packages': None}, UNKNOWN),
    ],
    'gpu-arch-unsupported': [
        ({'gpus': (H100,)}, 'error'),
        ({'gpus': (Gpu('Tesla K40', (3, 5)),)}, 'error'),
        ({'gpus': (H100,), 'arch_list': ('sm_80', 'compute_80')}, 'warning'),
        ({'gpus': (H100,), 'arch_list': ('sm_100', 'compute_100')}, 'error'),
        ({'gpus': (H100,), 'gpus_in_use': False, 'model_devices': ()}, 'warning'),
        ({'gpus': (H100,), 'gpus_in_use': False, 'model_devices': None}, 'error'),
        ({'gpus': (*HEALTHY.gpus, H100), 'gpus_in_use': False, 'model_devices': None}, 'warning'),
        ({'gpus': (Gpu('RTX 4090', (8, 9)),)}, QUIET),
        ({'gpus': (H100,), 'arch_list': ('sm_90a',)}, QUIET),
        ({'gpus': (Gpu('RTX 5090', (12, 0)),), 'arch_list': ('sm_100', 'sm_120')}, QUIET),
        ({'gpus': (Gpu('Orin', (8, 7)),)}, 'warning'),
        ({'gpus': (Gpu('Orin', (8, 7)),), 'arch_list': ('sm_87',)}, QUIET),
        ({'gpus': (Gpu('RTX 4090', (8, 9)),), 'arch_list': ('sm_87',)}, 'warning'),
        ({'gpus': (Gpu('Thor', (11, 0)),), 'arch_list': ('sm_101',)}, QUIET),
        ({'gpus': (Gpu('B300', (10, 3)),), 'arch_list': ('sm_100a',)}, 'error'),
        ({'gpus': (Gpu('B300', (10, 3)),), 'arch_list': ('sm_100f',)}, QUIET),
        ({'gpus': (Gpu('B200', (10, 0)),), 'arch_list': ('sm_90a', 'compute_90a')}, 'error'),
        ({'gpus': (Gpu('RTX 5090', (12, 0)),), 'arch_list': ('compute_100f',)}, 'error'),
        ({'gpus': None}, UNKNOWN),
        ({'gpus': (Gpu('Tesla V100'),)}, UNKNOWN),
        ({'arch_list': None}, UNKNOWN),
        ({'arch_list': ('gfx90a',)}, UNKNOWN),
    ],
    'mmcv-cuda-mismatch': [
        ({'mmcv_cuda': '10.2'}, 'warning'),
        ({'mmcv_cuda': '12.1', 'mmcv_version': '2.1.0'}, 'warning'),
        ({'mmcv_cuda': NO_CUDA, 'mmcv_layers': {'PSAMask', 'ConvModule'}}, 'error'),
        ({'mmcv_cuda': NO_CUDA, 'mmcv_layers': {'ConvModule'}}, 'warning'),
        ({'mmcv_cuda': '11.1'}, QUIET),
        ({'mmcv_cuda': ''}, QUIET),
        ({'mmcv_cuda': None}, UNKNOWN),
        ({'torch_cuda': None}, UNKNOWN),
    ],
    'driver-too-old': [
        ({'cuda_starts': False, 'driver_version': '440.33.01', 'cuda_start_error': 'RuntimeError: too old'}, 'error'),
        ({**NOT_STARTED, 'torch_cuda': '10.2', 'mmcv_cuda': '', 'driver_cuda': '10.1'}, 'warning'),
        ({**NOT_STARTED, 'torch_cuda': '12.1', 'mmcv_cuda': '', 'driver_version': '520.61.05'}, 'warning'),
        ({**NOT_STARTED, 'torch_cuda': '13.0', 'mmcv_cuda': '', 'driver_version': '575.57'}, 'warning'),
        ({'driver_version': '440.33.01'}, QUIET),
        ({**NOT_STARTED, 'torch_cuda': '11.8', 'driver_version': '450.80.02'}, QUIET),
        ({**NOT_STARTED, 'torch_cuda': '10.2', 'mmcv_cuda': '', 'driver_cuda': '10.2'}, QUIET),
        ({**NOT_STARTED, 'driver_version': None}, UNKNOWN),
        ({**NOT_STARTED, 'torch_cuda': '10.2', 'mmcv_cuda': ''}, UNKNOWN),
        ({**NOT_STARTED, 'torch_cuda': '14.0', 'mmcv_cuda': ''}, UNKNOWN),
    ],
    'tensor-too-large': [
        ({'logits_shape': (55, 150, 512, 512)}, 'warning'),
        ({'logits_shape': (1, 2, 32768, 32768)}, 'warning'),
        ({'logits_shape': (54, 150, 512, 512)}, QUIET),
        ({'logits_shape': None}, UNKNOWN),
    ],
    'gpu-hardware-fault': [
        ({'xids': parse_xids(xid(79))}, 'warning'),
        ({'xids': parse_xids(xid(48)), 'gpus': (Gpu('Tesla V100', (7, 0)),)}, 'warning'),
        ({'xids': parse_xids(xid(64)), 'earlier_xids': None}, 'warning'),
        ({'xids': parse_xids(xid(94).replace('):', ' GPU-I:05):'))}, 'warning'),
        *(({'xids': parse_xids(xid(code))}, 'warning') for code in (94, 95)),
        *(({'xids': parse_xids(xid(code))}, QUIET) for code in (13, 31, 43, 45, 63)),
        ({'xids': parse_xids(xid(79).replace('3b', 'af'))}, QUIET),
        ({'xids': parse_xids(xid(79)), 'earlier_xids': parse_xids(xid(79))}, QUIET),
        ({'xids': None}, UNKNOWN),
    ],
}
COVERS = {entry.code: entry.covers for entry in checks_for(EnvFacts)}


def judge(facts):
    report = Report()
    run_checks(facts, report)
    assert report.crashed == []
    return report


def test_every_environment_rule_fires_nearly_misses_and_lacks_a_fact_below():
    assert set(CASES) == set(COVERS)
    for cases in CASES.values():
        assert {'warning', QUIET, UNKNOWN} <= {outcome for _, outcome in cases}


@pytest.mark.parametrize(('code', 'change', 'outcome'), [(code, *case) for code in CASES for case in CASES[code]])
def test_outcome(code, change, outcome):
    report = judge(replace(HEALTHY, **change))
    expected = [] if outcome in (QUIET, UNKNOWN) else [(code, outcome)]
    assert [(finding.code, finding.severity) for finding in report.findings] == expected
    assert (COVERS[code] in report.checked) == (outcome != UNKNOWN)
    assert any(line.startswith(COVERS[code]) for line in report.skipped) == (outcome == UNKNOWN)


@pytest.mark.parametrize('code', CASES)
def test_messages(code):
    findings = [finding for change, _ in CASES[code][:3] for finding in judge(replace(HEALTHY, **change)).findings]
    assert_snapshot(code, render_findings(findings))


def test_with_no_facts_nothing_passes():
    report = judge(EnvFacts())
    assert (report.findings, report.checked, len(report.skipped)) == ([], [], len(COVERS))


def test_a_run_without_cuda_gets_one_line():
    report = judge(NoCudaFacts(reason='torch is built without CUDA'))
    assert (report.findings, report.checked) == ([], [])
    assert report.skipped == ['the GPU, its driver and the CUDA builds: torch is built without CUDA']
