import re
from dataclasses import replace

import pytest

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.errors import GuardError
from mmseg_guard.pytorch.cuda_errors import diagnose_cuda_error, is_cuda_error
from mmseg_guard.render.text import render_findings
from mmseg_guard.system.environment import NoCudaFacts, parse_xids
from mmseg_guard.system.log import parse_log
from tests.harness import doctor_logs as logs
from tests.harness.fake_tools import install_kernel_log, install_tool
from tests.harness.support import assert_snapshot, codes
from tests.rules.test_system_rules import HEALTHY

ILLEGAL = 'CUDA error: an illegal memory access was encountered\n' + logs.TORCH_ADVICE


@pytest.fixture(autouse=True)
def quiet_kernel_log(tmp_path, monkeypatch):
    install_kernel_log(tmp_path, monkeypatch)


def backward(error):
    raise error


def raised(message):
    with pytest.raises(RuntimeError) as caught:
        backward(RuntimeError(message))
    return caught.value


def diagnose(message=ILLEGAL, environment=HEALTHY, labels_verified=True):
    return diagnose_cuda_error(raised(message), environment, 1200, ['ann/7.png', 'ann/9.png'], labels_verified)


@pytest.mark.parametrize(
    ('error', 'expected'),
    [
        (RuntimeError(ILLEGAL), True),
        (RuntimeError('CUDA error: device-side assert triggered'), True),
        (RuntimeError('cuda runtime error (77) : an illegal memory access was encountered at THCCopy.c:20'), True),
        (RuntimeError('cuDNN error: CUDNN_STATUS_EXECUTION_FAILED'), True),
        (RuntimeError(logs.BAD_SORT), True),
        (RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB'), False),
        (RuntimeError('CUDA error: out of memory\n' + logs.TORCH_ADVICE), False),
        (RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`'), False),
        (RuntimeError('Expected all tensors to be on the same device, but found cuda:0 and cpu'), False),
        (GuardError('on a GPU this label gives an illegal memory access'), False),
        (KeyboardInterrupt(), False),
    ],
)
def test_what_counts_as_a_cuda_error(error, expected):
    assert is_cuda_error(error) is expected


# Before torch 2.3 the loss has no assert, so the convolution's backward pass may be the first to notice a bad label.
LIBRARY_WORDINGS = [
    'cuDNN error: CUDNN_STATUS_EXECUTION_FAILED',
    'cuDNN error: CUDNN_STATUS_MAPPING_ERROR',
    'cuDNN error: CUDNN_STATUS_INTERNAL_ERROR\nYou can try to repro this exception using the following code snippet.',
    'cuDNN error: CUDNN_STATUS_NOT_INITIALIZED',
    'CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`',
    'Unable to find a valid cuDNN algorithm to run convolution',
    'FIND was unable to find an engine to execute this computation',
]


@pytest.mark.parametrize('message', LIBRARY_WORDINGS)
def test_labels_come_first_where_a_library_words_the_crash(message):
    assert is_cuda_error(raised(message))
    (unverified,) = diagnose(message, labels_verified=False)
    assert unverified.help.startswith('1. check the labels')
    (verified,) = diagnose(message)
    assert 'check the labels' not in verified.help

    report = rank_causes(parse_log(f'{logs.BACKWARD}RuntimeError: {message}\n'))
    assert [(item.code, item.severity) for item in report.findings] == [
        ('labels-suspected', 'warning'),
        ('cuda-error', 'error'),
    ]
    blocking = f'CUDA_LAUNCH_BLOCKING=1 python train.py\n{logs.CONVOLUTION}RuntimeError: {message}\n'
    assert codes(rank_causes(parse_log(blocking))) == ['cuda-error']


def test_a_library_that_gives_up_proves_no_stray_access():
    (finding,) = diagnose('Unable to find a valid cuDNN algorithm to run convolution', labels_verified=False)
    assert finding.effect == ''
    assert 'exactly' not in finding.help
    assert '2. try a smaller batch' in finding.help


def test_a_shape_that_cudnn_refuses_is_not_blamed_on_labels():
    message = 'cuDNN error: CUDNN_STATUS_NOT_SUPPORTED. This error may appear if you passed in a non-contiguous input.'
    assert 'labels' not in diagnose(message, labels_verified=False)[0].help
    assert codes(rank_causes(parse_log(f'{logs.BACKWARD}RuntimeError: {message}'))) == ['cuda-error']


def test_the_first_error_of_a_chain_is_the_one_explained():
    in_teardown = ValueError('could not close the logger')
    in_teardown.__context__ = raised(ILLEGAL)
    assert is_cuda_error(in_teardown)
    assert 'in backward' in diagnose_cuda_error(in_teardown, HEALTHY, None, [], True)[0].found


def test_messages(tmp_path, monkeypatch):
    reports = [diagnose()]
    install_tool(tmp_path, monkeypatch, 'dmesg', 'exit 1')
    reports.append(diagnose(environment=replace(HEALTHY, model_devices=(5,), logits_shape=None), labels_verified=False))
    reports.append(diagnose('CUDA error: invalid device ordinal', NoCudaFacts(reason='no GPU is visible'), False))
    assert_snapshot('cuda-error', re.sub(r'\S+\.py:\d+', 'FILE:N', '\n\n'.join(map(render_findings, reports))))


def test_an_xid_counts_only_if_it_is_new(tmp_path, monkeypatch):
    install_kernel_log(tmp_path, monkeypatch, logs.xid(79))
    crash, fault = diagnose()
    assert (crash.code, fault.code) == ('cuda-error', 'gpu-hardware-fault')
    assert 'gpu-hardware-fault' in crash.help
    assert 'gpu-hardware-fault' not in crash.found
    assert len(diagnose(environment=replace(HEALTHY, earlier_xids=parse_xids(logs.xid(79))))) == 1


def test_the_error_text_can_reopen_a_rule_that_passed():
    crash, cause = diagnose(logs.BAD_SORT, replace(HEALTHY, torch_cuda='11.1', imported_packages=frozenset()))
    assert cause.code == 'cuda-thrust-clash'
    assert cause.code not in crash.found
    assert len(diagnose(logs.BAD_SORT)) == 1


def test_without_facts_nothing_about_the_builds_is_ruled_out(tmp_path, monkeypatch):
    install_tool(tmp_path, monkeypatch, 'dmesg', 'exit 1')
    (finding,) = diagnose(environment=None, labels_verified=False)
    assert 'ruled out' not in finding.found


def test_an_error_before_the_first_iteration_blames_no_mask():
    (finding,) = diagnose_cuda_error(raised(ILLEGAL), HEALTHY, None, [], True)
    assert 'ruled out: bad labels (no loss has run yet)' in finding.found
    assert not finding.files
    assert 'batches' not in finding.found
    assert 'label' not in finding.help


def test_the_diagnosis_never_raises():
    assert [finding.code for finding in diagnose_cuda_error(raised(ILLEGAL), HEALTHY, 3, None, True)] == ['cuda-error']


@pytest.mark.parametrize('verified', [True, False])
def test_doctor_points_to_the_guards_own_report_and_reads_only_its_code(verified):
    crash = '\n' + logs.ACCURACY + logs.ILLEGAL
    for said in (render_findings(diagnose(labels_verified=verified)), 'error[cuda-error]: in other words'):
        (finding,) = rank_causes(parse_log(said + crash)).findings
        assert finding.code == 'cuda-error' and 'follow the help under' in finding.help
    pasted = 'bad labels (verified on the CPU before the loss)'
    assert codes(rank_causes(parse_log(pasted + crash))) == ['labels-suspected']
