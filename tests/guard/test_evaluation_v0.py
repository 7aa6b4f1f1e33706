"""0.x evaluation with no hook: a dataset must find the corrections of its config, wherever the program keeps that."""

import copy
import gc
import types

import numpy as np
import pytest

from tests.harness.project import IS_OLD, MAJOR, disc

pytestmark = pytest.mark.skipif(MAJOR == 1 or IS_OLD, reason='only 0.x evaluation bypasses the pipeline')


def loaded(project):
    """No caller of the dataset has the config in a variable."""
    from mmcv import Config

    return types.SimpleNamespace(settings={'mine': Config.fromfile(project.write())})


def evaluated_values(entry):
    from mmseg.datasets import build_dataset

    return np.unique(build_dataset(entry, dict(test_mode=True)).get_gt_seg_map_by_idx(0)).tolist()


@pytest.fixture
def white(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255)
    # The configs of earlier tests.
    gc.collect()
    return project


@pytest.mark.parametrize('handed_over', [lambda entry: entry, copy.deepcopy], ids=['itself', 'copied'])
def test_a_config_in_an_attribute_corrects_the_labels(white, handed_over):
    white.datasets(img_dir=f'../../{white.root.name}/data/img/val')
    assert evaluated_values(handed_over(loaded(white).settings['mine'].data.val)) == [0, 255]
    white.add_step('BinarizeMask')
    holder = loaded(white)
    assert evaluated_values(handed_over(holder.settings['mine'].data.val)) == [0, 1]


def test_two_configs_that_disagree_are_told_apart_or_refused(white):
    plain = loaded(white)
    white.add_step('BinarizeMask')
    corrected = loaded(white)
    assert evaluated_values(plain.settings['mine'].data.val) == [0, 255]
    assert evaluated_values(corrected.settings['mine'].data.val) == [0, 1]
    entry = copy.deepcopy(corrected.settings['mine'].data.val)
    with pytest.raises(RuntimeError, match="Copy BinarizeMask or RemapLabels into the dataset's own pipeline"):
        evaluated_values(entry)
    entry.pipeline.insert(1, dict(type='BinarizeMask'))
    assert evaluated_values(entry) == [0, 1]
