"""Drawing labelme's and COCO's shapes."""

import base64
import cProfile
import io
import pstats

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder
from mmseg_guard.init.formats.polygons import find_polygons
from mmseg_guard.init.formats.shapes import Painter
from tests.init.layouts import HEIGHT, WIDTH, coco_file, labelme, labelme_file, photo, truth, write


@pytest.fixture
def drawn(tmp_path):
    def drawn(content, *answers):
        photo(tmp_path / 'n00.jpg', 0)
        write(tmp_path / 'n00.json', content)
        export = find_polygons(DataFolder(str(tmp_path)), ['n00.json'], Choices(assumed=Assumptions(answers)))
        ids = {label: index for index, label in enumerate(export.labels, start=1)}
        return Painter(ids, export.polygon_format == 'COCO').draw(export.samples[0].drawing), export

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
    labels, export = drawn(content, 'shapes=right')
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
    assert '1 object with a box and no polygon' in export.notes[0]


def test_coco_polygons_get_the_pixels_that_pycocotools_gives(drawn):
    coder, random = pytest.importorskip('pycocotools.mask'), np.random.RandomState(0)
    for _ in range(25):
        polygons = (
            (random.uniform(-20, 80, (2, 1, 2)) + random.uniform(0, 25, (2, 5, 2))).reshape(2, -1).round(2).tolist()
        )
        content = dict(coco_file([0]), annotations=[{'image_id': 0, 'category_id': 1, 'segmentation': polygons}])
        assert np.array_equal(
            drawn(content, 'shapes=right')[0] > 0, coder.decode(coder.merge(coder.frPyObjects(polygons, HEIGHT, WIDTH)))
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


def test_an_image_with_no_labelme_file_is_left_out(tmp_path):
    labelme(tmp_path)
    (tmp_path / 'n03.json').unlink()
    data = DataFolder(str(tmp_path))
    assert len(find_polygons(data, data.ending_with('.json'), Choices()).samples) == 5
    assert data.left_out == {'n03.jpg': 'no labelme file names it'}


def test_packed_runs_are_read_as_pycocotools_reads_them(drawn):
    coder, random = pytest.importorskip('pycocotools.mask'), np.random.RandomState(0)
    for share in (0.004, 0.1, 0.5, 0.999):
        true = np.asfortranarray(random.rand(HEIGHT, WIDTH) < share, np.uint8)
        outline = {'size': [HEIGHT, WIDTH], 'counts': coder.encode(true)['counts'].decode()}
        assert np.array_equal(drawn(with_outlines(outline))[0], true)


def with_outlines(*outlines, **image):
    content = coco_file([0])
    content['images'][0].update(image)
    content['annotations'] = [{'image_id': 0, 'category_id': 1, 'segmentation': outline} for outline in outlines]
    return content


def runs(counts):
    return with_outlines({'size': [HEIGHT, WIDTH], 'counts': counts})


TRIANGLE = [[5, 5], [50, 5], [5, 50]]
PAST_A_LIMIT = {
    'short runs': (runs([100, 200]), '300 pixels for an image of 5,025'),
    'long runs': (runs([100, 9000]), '9,100 pixels'),
    'negative runs': (runs([5030, -5]), 'run-length mask'),
    'short packed runs': (runs('T3X6'), '300 pixels'),
    'cut-off packed runs': (runs('T3X'), 'cut off'),
    'a far point': (with_outlines([[0, 0, 2e8, 0, 0, 9]]), r'2e\+08, past the limit'),
    'a far box': (
        spoilt(lambda content: content['annotations'][0].update(segmentation=[], bbox=[0, 0, 2e8, 9])),
        'limit',
    ),
    'nan': (with_outlines([[0, 0, float('nan'), 0, 0, 9]]), 'coordinate nan'),
    'half a point': (with_outlines([[0, 0, 9, 0, 0, 9, 4]]), 'no pairs'),
    'a long outline': (with_outlines([[0, 0, 60, 60] * 50_000]), 'in length'),
    'a huge image': (with_outlines(TRIANGLE, height=100_000, width=100_000), '100,000 x 100,000, past the limit'),
    'a large image that is small': (with_outlines(TRIANGLE, height=30_000, width=30_000), 'and it is 75 x 67'),
    'no size': (with_outlines(TRIANGLE, height=-1), 'the size 75 x -1'),
    'one id twice': (spoilt(lambda content: content['categories'][2].update(id=1)), "both 'door' and 'window'"),
    'a huge labelme image': (dict(labelme_file('n00.jpg', []), imageWidth=10**9), 'past the limit'),
    'a far labelme point': (labelme_file('n00.jpg', [('a', 'circle', [[0, 0], [2e8, 0]])]), 'past the limit'),
    'no label': (labelme_file('n00.jpg', [(None, 'polygon', TRIANGLE)]), 'no label'),
    'nesting': ('[' * 200_000, 'limit of 100 levels'),
    'an empty file': ('', 'not valid JSON'),
}


@pytest.mark.parametrize('name', PAST_A_LIMIT)
def test_what_cannot_be_drawn_safely_is_refused_with_its_file(drawn, name):
    content, cause = PAST_A_LIMIT[name]
    with pytest.raises(CannotRun, match=f'n00.json cannot be used: .*{cause}'):
        drawn(content)


def test_brackets_in_a_text_are_no_nesting(drawn):
    assert drawn(labelme_file('n00.jpg', [('\\"[' * 200, 'polygon', TRIANGLE)]))[0].any()


def triangles(*corners, **size):
    shapes = [('a', 'polygon', [[x, y], [x + side, y], [x, y + side]]) for x, y, side in corners]
    return dict(labelme_file('n00.jpg', shapes), **size)


@pytest.mark.parametrize(
    'content, problem, answer, inside',
    [
        (triangles((0.2, 0.2, 0.5)), '0..1', 'coordinates=fractions', (20, 20)),
        (
            triangles(*[(50, 50, 20)] * 3, imageHeight=400, imageWidth=400),
            'over 100',
            'coordinates=percent',
            (210, 210),
        ),
        (triangles((5, 5, 20), (90, 5, 20)), 'outside', 'shapes=right', (6, 6)),
        (triangles((60, 50, 60)), 'outside', 'shapes=right', (55, 65)),
        (triangles((5, 5, 1), (9, 9, 1), (20, 20, 9)), 'almost nothing', 'shapes=right', (5, 5)),
    ],
)
def test_an_unlikely_result_is_a_question(drawn, content, problem, answer, inside):
    with pytest.raises(Question, match=problem) as raised:
        drawn(content)
    assert raised.value.suggestions[0].flags == ['--assume', answer] and 'n00.json' in raised.value.problem
    assert drawn(content, answer)[0][inside] == 1


def test_roboflows_parent_may_have_the_name_of_a_class(drawn):
    content = coco_file([0])
    content['categories'][0]['name'] = 'door'
    for category in content['categories'][1:]:
        category['supercategory'] = 'door'
    assert drawn(content)[1].labels == ['door', 'window']


def naming(*file_names):
    """A COCO file whose only shapes are run lengths, which need no pycocotools."""
    content = runs([100, 200, HEIGHT * WIDTH - 300])
    content['images'] = [dict(content['images'][0], id=at, file_name=name) for at, name in enumerate(file_names)]
    content['annotations'] = [dict(content['annotations'][0], image_id=at) for at in range(len(file_names))]
    return content


def pointing_at(image_path):
    return labelme_file(image_path, [('a', 'polygon', TRIANGLE)])


def lay_out(root, files, pictures):
    for name, content in files.items():
        write(root / name, content)
    for name in pictures.split():
        write(root / name, name)


def paired(root, flags=()):
    """Each image with its JSON file, under the flags of an offered command."""
    given = {flag: [flags[at + 1] for at in range(len(flags)) if flags[at] == flag] for flag in ('--images', '--masks')}
    answers = Assumptions(flags[at + 1] for at in range(len(flags)) if flags[at] == '--assume')
    data = DataFolder(str(root))
    files = data.ending_with('.json')
    files = data.chosen(files, '--masks', given['--masks']) or files
    export = find_polygons(data, files, Choices(given['--images'], given['--masks'], assumed=answers))
    start = len(str(root)) + 1
    return ' '.join(f'{sample.image[start:]}={sample.drawing.source[start:]}' for sample in export.samples)


TWO = naming('1.jpg', '2.jpg')


@pytest.mark.parametrize(
    'files, pictures, pairs',
    [
        ({'ann/train.json': TWO}, 'train/1.jpg test/1.jpg test/2.jpg', 'train/1.jpg=ann/train.json'),
        ({'a.json': TWO}, 'images/1.jpg images/old/2.jpg masks/2.jpg', 'images/1.jpg=a.json'),
        ({'a.json': TWO}, '1.jpg 2.png', '1.jpg=a.json'),
        ({'a.json': TWO}, '1.png 2.png', '1.png=a.json 2.png=a.json'),
        ({'a.json': TWO}, '1.jpg images/2.JPG', '1.jpg=a.json images/2.JPG=a.json'),
        ({'a.json': TWO}, 'shots/1.jpg shots/2.jpg', 'shots/1.jpg=a.json shots/2.jpg=a.json'),
        ({'val.json': naming('1.jpg')}, 'images/valid/1.jpg images/train/1.jpg', 'images/valid/1.jpg=val.json'),
        ({'a.json': naming('C:\\my\\v2\\1.jpg')}, 'v1/1.jpg v2/1.jpg', 'v2/1.jpg=a.json'),
        ({'a.json': naming('v1/1.jpg', 'v2/1.jpg')}, 'frames/v1/1.jpg frames/v3/1.jpg', 'frames/v1/1.jpg=a.json'),
        ({'v1/a.json': naming('1.jpg'), 'v2/a.json': naming('1.jpg')}, 'v1/1.jpg', 'v1/1.jpg=v1/a.json'),
        ({'1.json': pointing_at('IMG_7.jpg')}, '1.jpg', '1.jpg=1.json'),
        ({'1.json': pointing_at('1.jpg')}, '1.jpg 1.png', '1.jpg=1.json'),
        ({'a.json': pointing_at('1.jpg')}, '1.jpg', '1.jpg=a.json'),
        ({'json/1.json': pointing_at('../x/1.jpg')}, 'x/1.jpg y/1.jpg', 'x/1.jpg=json/1.json'),
        (
            {'train/1.json': pointing_at('1.jpg'), 'train/2.json': pointing_at('2.jpg')},
            'train/1.jpg spare/2.jpg',
            'train/1.jpg=train/1.json',
        ),
    ],
)
def test_an_image_is_found_only_where_its_annotation_says(tmp_path, files, pictures, pairs):
    lay_out(tmp_path, files, pictures)
    assert paired(tmp_path) == pairs


@pytest.mark.parametrize(
    'files, pictures, readings',
    [
        ({'a.json': naming('1.jpg')}, 'x/1.jpg y/1.jpg', ['x/1.jpg=a.json', 'y/1.jpg=a.json']),
        ({'a.json': naming('1.jpg')}, 'images/1.jpg imgs/1.jpg', ['images/1.jpg=a.json', 'imgs/1.jpg=a.json']),
        (
            {'a.json': TWO},
            'train/1.jpg test/2.jpg',
            ['test/2.jpg=a.json train/1.jpg=a.json', 'test/2.jpg=a.json', 'train/1.jpg=a.json'],
        ),
        (
            {'v1/a.json': naming('1.jpg'), 'v2/a.json': naming('1.jpg')},
            'v1/1.jpg spare/1.jpg',
            ['spare/1.jpg=v2/a.json v1/1.jpg=v1/a.json', 'v1/1.jpg=v1/a.json'],
        ),
        (
            {'1.json': pointing_at('2.jpg'), '2.json': pointing_at('1.jpg')},
            '1.jpg 2.jpg',
            ['1.jpg=1.json 2.jpg=2.json', '1.jpg=2.json 2.jpg=1.json'],
        ),
        ({'v/1.json': pointing_at('../w/1.jpg')}, 'v/1.jpg w/1.jpg', ['v/1.jpg=v/1.json', 'w/1.jpg=v/1.json']),
        ({'a.json': naming('1.jpg'), '1.json': pointing_at('1.jpg')}, '1.jpg', ['1.jpg=1.json', '1.jpg=a.json']),
        (
            {'v1/1.json': pointing_at('1.jpg'), 'v2/1.json': pointing_at('1.jpg')},
            'images/1.jpg',
            ['images/1.jpg=v1/1.json', 'images/1.jpg=v2/1.json'],
        ),
        (
            {f'{kind}_{split}.json': naming('1.jpg') for kind in ('a', 'b') for split in ('train', 'val')},
            'train/1.jpg val/1.jpg',
            ['train/1.jpg=a_train.json val/1.jpg=a_val.json', 'train/1.jpg=b_train.json val/1.jpg=b_val.json'],
        ),
    ],
)
def test_each_possible_pairing_is_offered(tmp_path, files, pictures, readings):
    lay_out(tmp_path, files, pictures)
    with pytest.raises(Question) as raised:
        paired(tmp_path)
    assert [paired(tmp_path, offer.flags) for offer in raised.value.suggestions] == readings


@pytest.mark.parametrize('one_file', [True, False])
def test_the_work_grows_in_step_with_the_video_folders(tmp_path, one_file):
    calls = {}
    for videos in (20, 200):
        names = [f'video_{video}/{frame}.jpg' for video in range(videos) for frame in (1, 2)]
        files = {'a.json': naming(*names)} if one_file else {f'ann/video_{video}.json': TWO for video in range(videos)}
        lay_out(tmp_path / f'of{videos}', files, ' '.join(names))
        profile = cProfile.Profile()
        assert profile.runcall(paired, tmp_path / f'of{videos}').count('=') == len(names)
        calls[videos] = pstats.Stats(profile).total_calls
    assert calls[200] < 11 * calls[20]
