"""Drawing labelme's and COCO's shapes."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder
from mmseg_guard.init.formats.polygons import COCO, draw
from mmseg_guard.init.layout import find_export
from tests.init.layouts import HEIGHT, WIDTH, coco_file, labelme, labelme_file, photo, truth, write


@pytest.fixture
def drawn(tmp_path):
    def drawn(content):
        photo(tmp_path / 'n00.jpg', 0)
        write(tmp_path / 'n00.json', content)
        export = find_export(DataFolder(str(tmp_path)), Choices())
        ids = {label: index for index, label in enumerate(export.labels, start=1)}
        return draw(export.samples[0].drawing, ids, export.polygon_format == COCO), export

    return drawn


@pytest.mark.parametrize(
    'kind, points, inside, outside',
    [
        ('circle', [[30, 20], [36, 28]], (39, 20), (38, 28)),
        ('line', [[10, 20], [50, 20]], (30, 23), (30, 27)),
        ('linestrip', [[10, 10], [50, 10], [50, 50]], (52, 40), (30, 30)),
        ('point', [[30, 20]], (34, 20), (37, 20)),
        (None, [[-9, -9], [60.5, 0], [0, 60.5]], (20, 20), (40, 40)),
    ],
)
def test_each_kind_of_labelme_shape(drawn, kind, points, inside, outside):
    labels, _ = drawn(labelme_file('n00.jpg', [('a', kind, points)]))
    assert (labels[inside[::-1]], labels[outside[::-1]]) == (1, 0)


def test_a_labelme_mask_is_placed_at_its_corner(drawn):
    stream = io.BytesIO()
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(stream, 'PNG')
    content = labelme_file('n00.jpg', [('a', 'mask', [[10, 20], [12, 22]]), ('a', 'polygon', [[1, 1], [5, 5]])])
    content['shapes'][0]['mask'] = base64.b64encode(stream.getvalue()).decode()
    del content['imageHeight']
    labels, export = drawn(content)
    assert labels.shape == (HEIGHT, WIDTH)
    assert np.argwhere(labels).tolist() == [[20, 10], [21, 11], [22, 12]]
    assert 'too few points' in export.notes[-1]


def test_in_labelme_the_later_shape_is_on_top(drawn):
    labels, _ = drawn(labelme_file('n00.jpg', [('a', 'point', [[9, 9]]), ('b', 'rectangle', [[0, 0], [40, 40]])]))
    assert labels[9, 9] == 2


def test_coco_overlaps_crowds_and_boxes(drawn):
    coder = pytest.importorskip('pycocotools.mask')
    content, true = coco_file([0]), truth(0)
    corner = np.zeros_like(true, order='F')
    corner[60:, 70:] = 1
    packed = {'size': [HEIGHT, WIDTH], 'counts': coder.encode(corner)['counts'].decode()}
    first_column = {'size': [HEIGHT, WIDTH], 'counts': [0, HEIGHT, HEIGHT * (WIDTH - 1)]}
    content['annotations'] += [
        {'image_id': 0, 'category_id': 1, 'iscrowd': 1, 'segmentation': first_column},
        {'image_id': 0, 'category_id': 7, 'iscrowd': 1, 'segmentation': packed},
        {'image_id': 0, 'category_id': 7, 'segmentation': [], 'bbox': [10, 2, 5, 8]},
    ]
    true[:, 0], true[60:, 70:], true[2:6, 10:15] = 1, 2, 255
    labels, export = drawn(content)
    assert np.array_equal(labels, true)
    assert export.labels == ['door', 'window']
    assert '1 object with a box and no polygon' in export.notes[1]


def test_coco_polygons_get_the_pixels_that_pycocotools_gives(drawn):
    coder, random = pytest.importorskip('pycocotools.mask'), np.random.RandomState(0)
    for _ in range(25):
        polygons = (
            (random.uniform(-20, 80, (2, 1, 2)) + random.uniform(0, 25, (2, 5, 2))).reshape(2, -1).round(2).tolist()
        )
        content = dict(coco_file([0]), annotations=[{'image_id': 0, 'category_id': 1, 'segmentation': polygons}])
        assert np.array_equal(
            drawn(content)[0] > 0, coder.decode(coder.merge(coder.frPyObjects(polygons, HEIGHT, WIDTH)))
        )


def spoilt(change):
    content = coco_file([0])
    change(content)
    return content


@pytest.mark.parametrize(
    'content, cause',
    [
        ('{"shapes": [{"label": "a", ', 'n00.json cannot be used'),
        (labelme_file('n00.jpg', [('a', 'cuboid', [[1, 1]])]), "unknown type 'cuboid'"),
        (labelme_file('n00.jpg', []), 'hold no polygon'),
        (spoilt(lambda content: content['annotations'][0].update(category_id=5)), 'category_id 5'),
        (spoilt(lambda content: content['annotations'][0].update(image_id=5)), 'image_id 5'),
        (spoilt(lambda content: content['images'][0].pop('width')), "no 'width'"),
        (spoilt(lambda content: content['images'][0].update(file_name='gone.jpg')), 'gone.jpg'),
        (spoilt(lambda content: [item.pop('segmentation') for item in content['annotations']]), 'only boxes'),
    ],
)
def test_a_file_that_cannot_be_drawn_is_named_with_the_cause(drawn, content, cause):
    with pytest.raises(CannotRun, match=cause):
        drawn(content)


def test_two_files_for_one_image_are_not_merged(tmp_path):
    photo(tmp_path / 'n00.jpg', 0)
    for name in ('instances.json', 'stuff.json'):
        write(tmp_path / name, coco_file([0]))
    with pytest.raises(CannotRun, match=r'--masks stuff\.json'):
        find_export(DataFolder(str(tmp_path)), Choices())
    assert len(find_export(DataFolder(str(tmp_path)), Choices(masks=['stuff.json'])).samples) == 1


def test_an_image_with_no_labelme_file_is_left_out(tmp_path):
    labelme(tmp_path)
    (tmp_path / 'n03.json').unlink()
    export = find_export(DataFolder(str(tmp_path)), Choices())
    assert len(export.samples) == 5 and 'n03.jpg' in export.notes[-1]
