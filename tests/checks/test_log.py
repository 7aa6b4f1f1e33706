import pytest

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.render.text import render_findings
from mmseg_guard.system.log import parse_log
from tests.harness import doctor_logs as logs
from tests.harness.support import assert_snapshot, codes

SHAPES = {
    'as_written': lambda text: text,
    'one_line': lambda text: text.replace('\n', ' '),
    'breaks_deleted': lambda text: text.replace('\n', ''),
    'quoted_in_a_reply': lambda text: '> ' + text.replace('\n', '\r\n> '),
    'curly_quotes': lambda text: text.replace('File "', 'File \u201c').replace('.py"', '.py\u201d'),
    'from_a_web_page': lambda text: text.replace('&', '&amp;').replace('"', '&quot;').replace('<', '&lt;'),
}


def diagnose(text):
    report = rank_causes(parse_log(text))
    assert report.crashed == []
    return report


@pytest.mark.parametrize('shape', SHAPES)
@pytest.mark.parametrize('case', logs.CASES)
def test_the_right_cause_comes_first(case, shape):
    code, text = logs.CASES[case]
    report = diagnose(SHAPES[shape](text))
    assert codes(report)[0] == code
    assert codes(report) == codes(diagnose(text))
    assert report.errors
    assert all(finding.found and finding.help for finding in report.findings)


def test_messages():
    blocks = [f'### {name}\n{render_findings(diagnose(text).findings)}' for name, (_, text) in logs.CASES.items()]
    assert_snapshot('doctor-logs', '\n\n'.join(blocks))


@pytest.mark.parametrize('case', logs.NO_EVIDENCE)
def test_with_no_evidence_it_says_so(case):
    report = diagnose(logs.NO_EVIDENCE[case])
    assert report.findings == []
    assert 'no evidence' in report.skipped[-1]


@pytest.mark.parametrize(
    ('code', 'text'),
    [
        (logs.DEVICE, f'train.py a.py --gpu-ids 0\n{logs.ROI_ALIGN}{logs.ILLEGAL}'),
        (logs.DEVICE, f'gpu_ids = range(0, 8)\n{logs.ROI_ALIGN}{logs.ILLEGAL}'),
        (logs.DEVICE, f'gpu_ids = range(2)\n{logs.ROI_ALIGN}{logs.ILLEGAL}'),
        (logs.DEVICE, f'Distributed training: True\ngpu_ids = [5]\n{logs.ROI_ALIGN}{logs.ILLEGAL}'),
        (logs.THRUST, logs.collect_env(cuda='10.2') + logs.BACKWARD + logs.BAD_SORT),
        (logs.THRUST, logs.collect_env(cuda='11.1', platform='win32') + logs.BACKWARD + logs.BAD_SORT),
        (logs.THRUST, logs.collect_env(cuda='11.1') + logs.CONVOLUTION + logs.BAD_SORT),
        (logs.THRUST, logs.collect_env(cuda='11.1') + logs.BACKWARD + logs.ILLEGAL),
        ('tensor-too-large', logs.config(54) + logs.LOSS + logs.ILLEGAL),
        ('tensor-too-large', logs.config(55) + "type='Mask2FormerHead'"),
        ('mmcv-cuda-mismatch', logs.CASES['accuracy'][1]),
        ('driver-too-old', 'Driver Version: 470.82.01\n' + logs.collect_env(cuda='12.1')),
        ('gpu-hardware-fault', logs.xid(480) + logs.ILLEGAL),
        (logs.LABELS, logs.ACCURACY + logs.NO_KERNEL),
        (logs.LABELS, logs.CASES['cudnn'][1]),
        ('broken-install', logs.CASES['undefined_symbol'][1]),
    ],
    ids=lambda value: value if ' ' not in value else '',
)
def test_near_misses_stay_quiet(code, text):
    assert code not in codes(diagnose(text))


def test_another_gpu_with_no_unguarded_op_ranks_below_the_labels():
    report = diagnose(f'train.py a.py --gpu-id 2\n{logs.ACCURACY}{logs.ILLEGAL}')
    assert [(finding.code, finding.severity) for finding in report.findings] == [
        (logs.LABELS, 'error'),
        (logs.DEVICE, 'warning'),
    ]


def test_the_traceback_of_another_exception_is_not_borrowed():
    text = f"{logs.ACCURACY}KeyError: 'ann_info'\nYesterday, with other data and on another machine, I also saw "
    assert parse_log(text + logs.ILLEGAL).crashes[0].frames == ()


def test_the_next_command_names_the_users_config():
    assert diagnose(logs.CASES['loss_item'][1]).findings[0].help.endswith('\n  mmseg-guard check configs/mine.py')


def test_a_halt_by_the_guard_is_repeated():
    report = diagnose('GuardError:\nerror[device-not-current]: the model is on cuda:5\n  effect:   a crash\n')
    assert codes(report) == [logs.DEVICE]


@pytest.mark.parametrize(
    ('line', 'code', 'advice'),
    [
        ('EncoderDecoder is not in the model registry', 'unregistered-type', 'default_scope'),
        ('EncoderDecoder is not in the models registry', 'unregistered-type', 'custom_imports'),
        ('Default process group has not been initialized', 'syncbn-not-distributed', "type='BN'"),
        ("cannot import name 'revert_sync_batchnorm'", 'broken-install', 'mmcv-full'),
    ],
)
def test_a_bare_line(line, code, advice):
    (finding,) = diagnose(line).findings
    assert (finding.code, advice in finding.help) == (code, True)
