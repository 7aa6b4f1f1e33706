"""An edited built-in class is custom code. A subclass that only sets names is not."""

import importlib
import inspect
import pkgutil
import shutil
from pathlib import Path

import mmseg
import numpy as np
import pytest

from mmseg_guard.openmmlab.read.built_in import is_built_in
from tests.harness.guarded import halted, trains_as_stock_does
from tests.harness.project import IS_OLD, MAJOR, NAMES, TRAIN, stripes, with_stray
from tests.harness.support import codes


@pytest.mark.every_stack
def test_no_class_of_a_released_mmseg_is_taken_for_edited():
    classes = set()
    for package in ('datasets', 'models', 'evaluation' if MAJOR else 'core'):
        for found in pkgutil.walk_packages(importlib.import_module(f'mmseg.{package}').__path__, f'mmseg.{package}.'):
            try:
                members = vars(importlib.import_module(found.name)).values()
            except ModuleNotFoundError:
                # It needs another project, such as mmpretrain.
                continue
            classes.update(kind for kind in members if inspect.isclass(kind) and kind.__module__ == found.name)
    assert len(classes) > 150
    assert [kind for kind in classes if not is_built_in(kind)] == []


def test_a_subclass_that_only_sets_names_halts_at_the_start(project):
    project.dataset_class(NAMES)
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    project.iterations(0 if MAJOR else 1)
    assert halted(project)['origin'] == 'the stored file'
    assert len(project.saved_report()['findings']) == 1


def test_a_method_that_a_plugin_replaces_is_custom_code(project):
    project.masks(lambda index: stripes(3, index) * 50, splits=['train'])
    project.plugin(
        "import functools\nloss = MODELS.get('CrossEntropyLoss')\nforward = loss.forward\n"
        '@functools.wraps(forward)\ndef dividing(self, scores, labels, **others):\n'
        '    return forward(self, scores, labels // 50, **others)\nloss.forward = dividing\n'
    )
    assert [item['code'] for item in trains_as_stock_does(project)] == ['labels-unchecked']


def fork_of_mmseg(project, *edits):
    """A repository with its own mmseg/, in which each (file, old, new) was edited."""
    shutil.copytree(Path(mmseg.__file__).parent, project.root / 'mmseg', ignore=shutil.ignore_patterns('.mim'))
    for name, old, new in edits:
        path = project.root / 'mmseg' / name
        source = path.read_text(encoding='utf-8')
        assert old in source
        path.write_text(source.replace(old, new), encoding='utf-8')
    project.start_new_processes()
    project.environment['PYTHONPATH'] = f'{project.root}:{Path(__file__).parents[2]}'


@pytest.mark.skipif(MAJOR == 1 or IS_OLD, reason='this fork edits 0.30')
def test_a_fork_that_edits_built_in_classes_for_multi_label_masks_trains(project):
    fork_of_mmseg(
        project,
        ('datasets/custom.py', '  test_mode=False,\n', '  test_mode=False, multi_label=False,\n'),
        (
            'datasets/custom.py',
            '  seg_map = self.get_gt_seg_map_by_idx(index)',
            '  seg_map = self.get_gt_seg_map_by_idx(index).argmax(2)',
        ),
        (
            'datasets/pipelines/formatting.py',
            "results['gt_semantic_seg'][None,",
            "results['gt_semantic_seg'].transpose(2, 0, 1)[",
        ),
    )
    project.masks(lambda index: np.eye(3, dtype=np.uint8)[stripes(3, index)])
    project.datasets(multi_label=True)
    project.set('evaluation.pre_eval', True)
    project.heads(loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
    project.get(f'{TRAIN}.pipeline').remove(project.step('Pad'))
    edit = "loss['acc_seg'] = accuracy(\n            seg_logit, seg_label,"
    head = project.root / 'mmseg/models/decode_heads/decode_head.py'
    head.write_text(head.read_text().replace(edit, edit.replace('seg_label', 'seg_label.argmax(1)')))
    finished = project.train()
    assert finished.status == 0, finished.output
    assert [item['code'] for item in project.saved_report()['findings']] == ['labels-unchecked']


@pytest.mark.slow
def test_a_fork_that_adds_only_comments_and_other_classes_halts_at_the_start(project):
    loading = 'datasets/transforms/loading.py' if MAJOR else 'datasets/pipelines/loading.py'
    comment = '        gt_semantic_seg = mmcv.imfrombytes('
    fork_of_mmseg(
        project,
        (loading, comment, f'        # Mine.\n{comment}'),
        (loading, '\nimport mmcv', '\nclass Mine: ...\nimport mmcv'),
    )
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    halted(project)
    assert len(project.saved_report()['findings']) == 1
    assert codes(project.check()) == ['label-out-of-range']
