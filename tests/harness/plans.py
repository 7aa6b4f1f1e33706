"""Files of weights for a project, and reading what the hook and `check` say of its plan."""

import copy
import re

import torch

from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.render.text import render_finding
from tests.harness.project import MAJOR
from tests.harness.support import assert_snapshot

ITERATION = re.compile(r'Iter(\(train\))? \[|Epoch(\(train\))? +\[')


def use_resnet(project, kind='ResNet', depth=18, width=4):
    project.config['model']['backbone'] = dict(type=kind, depth=depth, stem_channels=width, base_channels=width)
    project.get('model.decode_head').update(in_channels=2 * width, in_index=1)
    project.get('model.auxiliary_head').update(in_channels=width, in_index=0)


def trained_weights(project, change=None):
    """The state of the project's model, or of one that ``change`` has edited, with values that no new model has."""
    config = copy.deepcopy(project.config)
    if change:
        change(project)
    loaded = load_config(project.write('other.py'))
    project.config = config
    with installed().scope(loaded):
        model = installed().build_model(loaded)
    noise = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.01 * torch.randn(weight.shape, generator=noise)
    return dict(model.state_dict())


def renamed(state, old, new=''):
    return {new + name[len(old) :]: value for name, value in state.items() if name.startswith(old)}


def pretrain(project, content, name='weights.pth'):
    torch.save(content, name)
    project.set('model.backbone.init_cfg', dict(type='Pretrained', checkpoint=name))


def load_from(project, content, name='weights.pth'):
    torch.save(content, name)
    project.config['load_from'] = name


def pairs(findings):
    return [(finding['severity'], finding['code']) for finding in findings]


def checked(project, **options):
    report = project.check(**options)
    assert report.crashed == []
    return report


def hook_report(project, finished):
    assert project.saved_skips('crashed') == [], project.saved_report()['skipped']
    report = project.saved_report()
    has_error = any(finding['severity'] == 'error' for finding in report['findings'])
    assert finished.status == has_error, finished.output
    first_iteration = ITERATION.search(finished.output)
    before_training = finished.output[: first_iteration.start()] if first_iteration else finished.output
    assert all(f'[{finding["code"]}]' in before_training for finding in report['findings']), finished.output
    assert not (has_error and first_iteration)
    return report


def named_by_both(project, severity, code, snapshot='', rehearse=True):
    """The one finding, which the hook tells before the first iteration."""
    report = checked(project, rehearse=rehearse)
    assert pairs(report.to_dict()['findings']) == [(severity, code)], list(map(render_finding, report.findings))
    assert hook_report(project, project.train())['findings'] == report.to_dict()['findings']
    if snapshot:
        assert_snapshot(f'mmseg{MAJOR}/{snapshot}', render_finding(report.findings[0]))
    return report.findings[0]


def quiet_in_both(project, rehearse=True):
    """The plan, on which they agree."""
    report = checked(project, rehearse=rehearse)
    assert list(map(render_finding, report.findings)) == []
    finished = project.train()
    saved = hook_report(project, finished)
    assert saved['findings'] == []
    assert 1 <= finished.output.count('mmseg_guard plan: ') <= 5
    foreseen = report.to_dict()['plan']
    # With no file of weights to load, `check` does not list the model's parts.
    assert {key: saved['plan'][key] for key in foreseen if foreseen[key] != []} == {
        key: value for key, value in foreseen.items() if value != []
    }
    return saved['plan']


def loaded_parts(plan):
    return [part['part'] for part in plan['weights'] if part['loaded'] == part['tensors']]
