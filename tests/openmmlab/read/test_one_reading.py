"""`check` builds datasets as the runner does, and sees what the hook sees."""

import os

import pytest

from tests.harness.project import MAJOR, TRAIN, stripes, with_stray

pytestmark = pytest.mark.each_version

# Behind custom code the hook halts at the batch, where it knows of one mask only. So its help differs.
SAME = ('code', 'files', 'found', 'place', 'origin', 'expected')
PAIRED = """
@DATASETS.register_module()
class Paired:
    def __init__(self, source, target):
        self.source, self.target = DATASETS.build(source), DATASETS.build(target)
        self.CLASSES, self.PALETTE = getattr(self.source, 'CLASSES', None), None
    def __len__(self): return len(self.source)
    def __getitem__(self, index): return (self.source, self.target)[index % 2][index]
"""
CHILD_REGISTRY = """
from mmengine.registry import Registry
from mmseg.datasets import BaseSegDataset
OWN = Registry('dataset', parent=DATASETS.root, scope='{scope}')
@OWN.register_module()
class Roads(BaseSegDataset): pass
"""


def assert_both_name_the_stray(project):
    assert project.check().findings == []
    clean = project.train()
    assert clean.status == 0, clean.output
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    checked = project.check(project.without_test_split()).to_dict()['findings']
    assert [(item['code'], item['files']) for item in checked] == [('label-out-of-range', ['data/ann/train/4.png'])]
    assert project.train().status == 1
    halted = project.saved_report()['findings'][0]
    assert [halted[field] for field in SAME] == [checked[0][field] for field in SAME]


def test_a_wrapper_with_a_source_and_a_target(project):
    project.plugin(PAIRED)
    project.set(TRAIN, dict(type='Paired', source=project.get(TRAIN), target=project.get(TRAIN)))
    assert {f'6 masks of {TRAIN}.source', f'6 masks of {TRAIN}.target'} <= set(project.check().checked)
    assert_both_name_the_stray(project)


@pytest.mark.skipif(MAJOR == 0, reason='scopes came with mmengine')
@pytest.mark.parametrize('spelling', ['_scope_', 'prefix'])
def test_a_dataset_in_a_child_registry(project, spelling):
    scope = f'roads{spelling.strip("_")}'
    project.plugin(CHILD_REGISTRY.format(scope=scope))
    dataset = project.get(TRAIN)
    dataset.update(dict(type='Roads', _scope_=scope) if spelling == '_scope_' else dict(type=f'{scope}.Roads'))
    for step in dataset['pipeline'] if spelling == '_scope_' else ():
        step['type'] = f'mmseg.{step["type"]}'
    assert project.check(data=False).skipped == ['the mask files: no data was asked for']
    assert_both_name_the_stray(project)


def test_a_dataset_is_built_once_outside_the_sandbox(project, monkeypatch):
    base = 'BaseSegDataset' if MAJOR else 'CustomDataset'
    project.plugin(
        f'import os\nfrom mmseg.datasets import {base}\n@DATASETS.register_module()\nclass Counted({base}):\n'
        "    def __init__(self, **arguments):\n        os.environ['BUILT'] += 'x'\n"
        '        super().__init__(**arguments)\n'
    )
    project.get(TRAIN)['type'] = 'Counted'
    for data in (True, False):
        monkeypatch.setenv('BUILT', '')
        assert project.check(data=data).findings == []
        assert os.environ['BUILT'] == 'x'
