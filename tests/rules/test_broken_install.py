import sys

import pytest

from mmseg_guard.core.report import Report
from mmseg_guard.doctor.distributions import list_distributions
from mmseg_guard.doctor.machine import diagnose_machine
from mmseg_guard.render.text import render_findings
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.system.install import Distribution, InstallFacts, Trial
from tests.harness.doctor_logs import UNDEFINED, xid
from tests.harness.fake_tools import A100, install_kernel_log, install_tool
from tests.harness.support import assert_snapshot, codes

MMCV = Trial('mmcv', 'import mmcv', version='2.1.0')
NO_OPS = "ModuleNotFoundError: No module named 'mmcv._ext'"
ERRORS = {
    'AssertionError: MMCV==2.2.0 is used but incompatible. Please install mmcv>=2.0.0rc4.': '"mmcv>=2.0.0rc4,<2.2.0"',
    'AssertionError: MMCV==2.1.0 is used but incompatible. Please install mmcv>=(1, 3, 13, 0), <=(1, 5, 0, 0).': (
        '"mmcv-full>=1.3.13,<=1.5.0"'
    ),
    'AssertionError: MMEngine==0.4.0 is used but incompatible. Please install mmengine>=0.5.0, <1.0.0.': (
        '"mmengine>=0.5.0,<1.0.0"'
    ),
    NO_OPS: '"mmcv==2.1.0"',
    UNDEFINED.strip(): '"mmcv==2.1.0"',
    "ModuleNotFoundError: No module named 'ftfy'": 'ftfy regex',
    "ModuleNotFoundError: No module named 'mmcv.runner'": '"mmcv-full"',
    "TypeError: FormatCode() got an unexpected keyword argument 'verify'": 'yapf==0.40.1',
    "ModuleNotFoundError: No module named 'pkg_resources'": 'setuptools<70',
    'RuntimeError: Numpy is not available': 'numpy<2',
    'ImportError: libGL.so.1: cannot open shared object file: No such file or directory': 'headless',
    'ValueError: something new': 'faulthandler',
}


def judge(*trials, distributions=()):
    report = Report()
    run_checks(InstallFacts(distributions, trials), report)
    assert report.crashed == []
    return report


def failing(error):
    return judge(MMCV, Trial('mmseg', 'import mmseg', error=error))


def wheels(*names, folder='site', from_conda=False):
    return tuple(Distribution(name, '4.11.0.86', folder, from_conda) for name in names)


@pytest.mark.parametrize('error', ERRORS)
def test_a_failed_import_gets_its_cure(error):
    (finding,) = failing(error).errors
    assert ERRORS[error] in finding.help


def test_messages():
    clash = judge(distributions=wheels('opencv-python', 'opencv-python-headless', 'mmseg'))
    findings = [finding for error in ERRORS for finding in failing(error).findings]
    assert_snapshot('broken-install', render_findings(findings + clash.findings))


def test_missing_ops_matter_only_if_mmseg_needs_them():
    no_ops = Trial('mmcv', 'import mmcv._ext', error=NO_OPS)
    assert judge(MMCV, no_ops, Trial('mmseg', 'import mmseg.models')).findings == []
    assert codes(judge(MMCV, no_ops, Trial('mmseg', 'import mmseg.models', error=NO_OPS))) == ['broken-install']
    assert codes(judge(MMCV, Trial('mmcv', 'import mmcv._ext', error=UNDEFINED)), 'warning') == ['broken-install']


def test_a_missing_cuda_library_is_laid_on_mmcv_only_if_its_ops_want_it():
    error = 'ImportError: libcudart.so.10.2: cannot open shared object file: No such file or directory'
    ops = Trial('mmcv', 'import mmcv._ext', error=error)
    assert 'mim install' in judge(MMCV, ops, Trial('mmseg', 'import mmseg.models', error=error)).errors[0].help
    assert 'mmcv' not in judge(Trial('torch', 'import torch', error=error)).errors[0].help


def test_the_fork_is_not_sent_to_upstreams_wheels():
    report = judge(Trial('mmcv', 'import mmcv', version='2.3.6'), Trial('mmcv', 'import mmcv._ext', error=UNDEFINED))
    assert report.findings[0].help.endswith('onedl-mmcv==2.3.6')


def test_wheels_clash_only_within_one_folder_and_not_as_one_conda_package():
    both = ('opencv-python', 'opencv-python-headless')
    assert codes(judge(distributions=wheels('mmcv', 'mmcv-full')), 'warning') == ['broken-install']
    assert judge(distributions=wheels(*both, from_conda=True)).findings == []
    assert judge(distributions=wheels(both[0]) + wheels(both[1], folder='user')).findings == []


def test_unknown_facts_are_not_a_pass():
    report = Report()
    run_checks(InstallFacts(), report)
    assert (report.checked, len(report.skipped)) == ([], 2)


def test_distributions_are_read_from_folder_names(tmp_path):
    for name in ('opencv_python-4.7.0.dist-info', 'mmcv_full-1.7.1-py3.8.egg-info', 'cv2'):
        (tmp_path / name).mkdir()
    (tmp_path / 'opencv_python-4.7.0.dist-info' / 'INSTALLER').write_text('conda')
    found = list_distributions([str(tmp_path), str(tmp_path / 'absent'), str(tmp_path)])
    assert [(entry.name, entry.version, entry.from_conda) for entry in found] == [
        ('mmcv-full', '1.7.1', False),
        ('opencv-python', '4.7.0', True),
    ]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder in place of the installed packages, on a machine with no GPU."""
    standard_library = [entry for entry in sys.path if not entry.endswith(('site-packages', 'dist-packages'))]
    install_tool(tmp_path, monkeypatch, 'nvidia-smi', 'exit 9')
    install_kernel_log(tmp_path, monkeypatch)
    judge()  # Imports the rules, while what they import is still on the path.
    monkeypatch.setattr(sys, 'path', [str(tmp_path), *standard_library])
    return tmp_path


def test_doctor_with_no_torch(site):
    report = diagnose_machine()
    assert report.findings == []
    assert report.skipped[0].startswith('torch, cv2, mmcv, mmseg: not installed')


def test_doctor_with_no_torch_still_sees_the_card_and_its_fault(site, monkeypatch):
    install_tool(site, monkeypatch, 'nvidia-smi', f"echo '{A100}'")
    install_kernel_log(site, monkeypatch, xid(48))
    report = diagnose_machine()
    assert codes(report) == ['gpu-hardware-fault']
    assert 'NVIDIA A100-SXM4-40GB, compute capability 8.0, driver 535.104.05' in report.checked


def test_doctor_outlives_an_import_that_kills_python(site):
    (site / 'cv2.py').write_text('import os; os.kill(os.getpid(), 9)')
    (finding,) = diagnose_machine().errors
    assert finding.found == 'import cv2\nPython was killed by signal 9'


def test_doctor_finds_two_opencv_wheels(site):
    for name in ('opencv_python-4.11.0.86.dist-info', 'opencv_python_headless-4.8.0.76.dist-info'):
        (site / name).mkdir()
    (finding,) = diagnose_machine().findings
    assert 'overwrite each other' in finding.message
