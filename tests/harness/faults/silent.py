"""Faults that never crash, and make the training or the scores worthless."""

import pytest

from tests.harness.faults.table import fault
from tests.harness.mosaic import MOSAIC, mosaic
from tests.harness.project import CURRENT, MAJOR, TEST, TRAIN, VAL, stripes, with_stray


def _without(project, key, name):
    return lambda: project.get(key).remove(next(step for step in project.get(key) if step['type'] == name))


@fault('mask-loaded-twice', f'{TRAIN}.pipeline.0', 'safe', when=CURRENT)
def both_pipelines_of_a_mosaic_load(project):
    mosaic(project, 'LoadAnnotations', MOSAIC)
    return _without(project, f'{TRAIN}.pipeline', 'LoadAnnotations')


@fault('loss-trains-on-ignored', 'model.decode_head.loss_decode.1', severity='warning', when=CURRENT)
def dice_beside_ignored_pixels(project):
    project.masks(lambda index: with_stray(stripes(3, index), 255))
    project.set(
        'model.decode_head.loss_decode', [dict(type='CrossEntropyLoss'), dict(type='DiceLoss', loss_weight=3.0)]
    )
    tversky = dict(type='TverskyLoss', alpha=0.5, beta=0.5, ignore_index=255, loss_weight=3.0)
    return lambda: project.set('model.decode_head.loss_decode.1', tversky)


@fault('random-validation', f'{VAL}.pipeline', severity='warning')
@pytest.mark.each_version
def validation_changes_colours_at_random(project):
    keys = [f'{key}.pipeline' + ('' if MAJOR else '.1.transforms') for key in (VAL, TEST)]
    for key in keys:
        project.get(key).insert(1, dict(type='PhotoMetricDistortion'))
    return lambda: [_without(project, key, 'PhotoMetricDistortion')() for key in keys]
