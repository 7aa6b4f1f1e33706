"""The labels that we predict from a file's distinct values are the labels that the real loader yields."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from mmseg_guard import GuardError, SafePad
from mmseg_guard.core.report import Report
from mmseg_guard.data.decode import read_mask
from mmseg_guard.data.measure import measure_mask
from mmseg_guard.labels.predict import predict
from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.openmmlab.read.run import read_config
from mmseg_guard.openmmlab.registries import find_class
from tests.harness.pictures import palette_image
from tests.harness.project import LABELS, MAJOR, TRAIN, VAL

SHAPE = (9, 11)


def _ids(random, pool):
    return random.choice(random.choice(pool, random.randint(1, 5)), SHAPE)


def _tiff(dtype, pool):
    return lambda random, path: tifffile.imwrite(path, _ids(random, pool).astype(dtype))


def _pillow(make, kind='PNG'):
    return lambda random, path: make(random).save(path, kind)


def _grey(random):
    return Image.fromarray(_ids(random, [0, 1, 2, 3, 4, 38, 200, 254, 255]).astype(np.uint8))


WRITERS = [
    _pillow(_grey),
    _pillow(_grey, 'BMP'),
    _pillow(_grey, 'TIFF'),
    _pillow(lambda random: palette_image(np.array(_grey(random)))),
    _pillow(lambda random: _grey(random).convert('RGB')),
    _pillow(lambda random: _grey(random).convert('LA')),
    _pillow(lambda random: Image.fromarray(_ids(random, [0, 1]) > 0)),
    _pillow(lambda random: Image.fromarray(_ids(random, [0, 1, 2, 256, 300, 65535]).astype(np.uint16))),
    _pillow(lambda random: Image.fromarray(np.uint8([[0, 0, 0], [255, 0, 0], [0, 9, 255]])[_ids(random, [0, 1, 2])])),
    _tiff(np.int32, [0, 1, 3, -1, -100, 300]),
    _tiff(np.float32, [0, 0.9, 1, 2.7, 255]),
]
STEPS = [
    dict(type='BinarizeMask'),
    dict(type='BinarizeMask', threshold=2, invert=True),
    dict(type='RemapLabels', mapping={1: 2, 2: 1, 255: 0, 38: 254}),
    dict(type='RemapLabels', colors={(0, 0, 0): 0, (255, 0, 0): 1, (0, 9, 255): 2}),
    dict(type='LabelCheck', num_classes=3, on_error='ignore'),
]


def _random_setup(project, random):
    decoder = ['pillow', 'cv2'][random.randint(2)]
    project.step('LoadAnnotations')['imdecode_backend'] = decoder
    if not MAJOR:
        project.get(VAL)['gt_seg_map_loader_cfg'] = dict(imdecode_backend=decoder)
    reduces = random.rand() < 0.4
    if reduces:
        project.reduce_zero()
    if random.rand() < 0.5:
        project.dataset_class(tuple('abcde'))
        project.class_list(tuple(random.permutation(list('abcde'))[:3].tolist()))
    # BinarizeMask refuses reduced labels outright, and colours do not survive the reduction.
    choices = [2, 4] if reduces else range(len(STEPS))
    for index in random.permutation(choices)[: random.randint(3)]:
        project.add_step(STEPS[index])


@pytest.mark.parametrize('arguments', [dict(size=(12, 20)), dict(size=(4, 20)), dict(size_divisor=8)])
def test_safe_pad_leaves_what_pad_leaves(arguments):
    def padded(step):
        labels = np.arange(99, dtype=np.uint8).reshape(SHAPE)
        return step({'img': np.ones((*SHAPE, 3), np.uint8), LABELS: labels, 'seg_fields': [LABELS], 'img_shape': SHAPE})

    stock = {name: value[::-1] if MAJOR and name == 'size' else value for name, value in arguments.items()}
    np.testing.assert_equal(padded(SafePad(**arguments)), padded(find_class('TRANSFORMS', 'Pad')(**stock)))


@pytest.mark.parametrize('seed', range(30))
def test_prediction_equals_the_real_loader(project, seed):
    random = np.random.RandomState(seed)
    _random_setup(project, random)
    datasets = {dataset.key: dataset for dataset in read_config(load_config(project.write()), Report()).datasets}
    compared = 0
    for dataset in (datasets[TRAIN], datasets[VAL]):
        for write in WRITERS:
            write(random, dataset.pairs[0].mask)
            stored = read_mask(dataset.pairs[0].mask)
            facts = measure_mask(stored)
            predicted = predict(facts, dataset.path)
            try:
                real = dataset.observe(0).labels
            except GuardError:
                assert predicted.state in ('refused', 'channels')
                continue
            assert predicted.state == ('labels' if real.ndim == 2 else 'channels')
            if real.ndim == 2:
                label_of = dict(zip(facts.values, predicted.labels))
                rows = stored.pixels.tolist()
                assert [
                    [label_of[tuple(v) if isinstance(v, list) else v] for v in row] for row in rows
                ] == real.tolist()
                compared += 1
    assert compared
