"""YOLO exports, as Roboflow and Ultralytics write them, and the order in which polygons are drawn."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.checks.options import Options
from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices
from mmseg_guard.init.prepare import Download, Preparer
from tests.harness.support import run
from tests.harness.yolo import HEIGHT, LEAF, SPOT, WIDTH, write_export


def prepare(root, *assume, **options):
    choices = Choices(masks=options.pop('masks', ()), assumed=Assumptions(assume))
    scanning = Options()
    return Preparer(str(root.parent / 'staging'), scanning.scan, scanning.progress).prepare(
        Download(str(root), choices, **options)
    )


def names_at(prepared, *places, split='train', index=0):
    labels = np.asarray(Image.open(prepared.samples[split][index].mask))
    return [[*prepared.classes.names, *['ignored'] * 255][labels[place]] for place in places]


CORNER, ON_THE_LEAF, ON_THE_SPOT = (0, 0), (12, 20), (20, 36)


@pytest.mark.parametrize('layout', ['roboflow', 'ultralytics'])
def test_an_export_gives_its_true_labels_and_splits(tmp_path, layout):
    prepared = prepare(write_export(tmp_path / 'data', layout))
    assert list(prepared.classes.names) == ['background', 'leaf', 'no']
    assert {str(split): len(samples) for split, samples in prepared.samples.items()} == {'train': 4, 'val': 2}
    assert names_at(prepared, CORNER, ON_THE_LEAF, ON_THE_SPOT) == ['background', 'leaf', 'no']
    assert prepared.left_out == {}


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_files_as_windows_saves_them(tmp_path, encoding):
    root = write_export(tmp_path / 'data')
    for path in [*root.rglob('*.txt'), root / 'data.yaml']:
        path.write_bytes((path.read_text() + '\n').replace('\n', '\r\n').encode(encoding))
    assert names_at(prepare(root), ON_THE_LEAF, ON_THE_SPOT) == ['leaf', 'no']


def test_the_splits_are_those_that_the_yaml_names(tmp_path):
    root = write_export(tmp_path / 'data')
    (root / 'valid').rename(root / 'test')
    (root / 'data.yaml').write_text('train: C:\\old\\train\\images\nval: test/images\nnames: [leaf, spot]')
    assert list(prepare(root).samples) == ['train', 'val']
    (root / 'some.txt').write_text('./train/images/train0.jpg\n')
    (root / 'data.yaml').write_text('train: [test/images]\nval: some.txt\nnames: [leaf, spot]')
    assert [sample.image for sample in prepare(root).samples['val']] == [str(root / 'train/images/train0.jpg')]


def test_an_image_with_an_empty_file_or_with_none_is_background(tmp_path):
    root = write_export(tmp_path / 'data')
    (root / 'train/labels/train0.txt').write_text('')
    (root / 'train/labels/train1.txt').unlink()
    prepared = prepare(root)
    assert [names_at(prepared, ON_THE_LEAF, index=index)[0] for index in range(3)] == ['background'] * 2 + ['leaf']
    assert len(prepare(root, 'unlabelled=left-out').samples['train']) == 3


def test_the_pixels_of_a_box_among_polygons_are_ignored(tmp_path):
    root = write_export(tmp_path / 'data')
    (root / 'train/labels/train0.txt').write_text(f'{LEAF}\n1 0.05 0.05 0.1 0.1')
    assert names_at(prepare(root), CORNER, ON_THE_LEAF) == ['ignored', 'leaf']


@pytest.mark.parametrize(
    ('file', 'text', 'words'),
    [
        ('train/labels/train0.txt', f'{LEAF}\n7{SPOT[1:]}', 'train0.txt has the class id 7'),
        ('train/labels/train0.txt', f'{LEAF}\n{SPOT} 0.9', 'train0.txt cannot be used: line 2'),
        ('train/labels/train0.txt', 'leaf 0.1 0.1 0.5 0.1 0.5 0.5', 'train0.txt cannot be used: line 1'),
        ('train/labels/train0.txt', '0 10 10 50 10 50 40', 'lie mostly outside their image'),
        ('data.yaml', 'nc: 3\nnames: [leaf, spot]', 'nc: 3, and lists 2 names'),
        ('data.yaml', 'names: [leaf, spot', 'not valid YAML'),
        ('data.yaml', 'names: [leaf, leaf]', "lists 'leaf' twice"),
        ('data.yaml', 'names: [leaf, spot]\nkpt_shape: [17, 3]', 'key points'),
        ('other.yaml', 'names: [spot, leaf]', 'different names'),
        ('classes.txt', 'no\nleaf\n', 'classes.txt lists no and leaf'),
    ],
)
def test_what_could_give_wrong_labels_is_refused_by_name(tmp_path, file, text, words):
    root = write_export(tmp_path / 'data')
    (root / file).write_text(text)
    with pytest.raises(CannotRun, match=words):
        prepare(root)


def test_with_no_yaml_a_class_file_names_the_ids(tmp_path):
    root = write_export(tmp_path / 'data')
    (root / 'data.yaml').unlink()
    assert names_at(prepare(root), ON_THE_LEAF, ON_THE_SPOT) == ['class_0', 'class_1']
    (root / 'classes.txt').write_text('leaf\nspot\n')
    assert names_at(prepare(root), ON_THE_LEAF, ON_THE_SPOT) == ['leaf', 'spot']


def test_boxes_are_refused_as_such(tmp_path):
    with pytest.raises(CannotRun, match='only boxes'):
        prepare(write_export(tmp_path / 'boxes', lines=['0 0.5 0.5 0.2 0.2']))
    with pytest.raises(Question, match='oriented boxes'):
        prepare(write_export(tmp_path / 'turned', lines=['0 0.5 0.1 0.9 0.5 0.5 0.9 0.1 0.5']))


@pytest.mark.parametrize('folder', ['', 'train', 'train/images', 'train/labels'])
@pytest.mark.parametrize(
    ('lines', 'words'), [([LEAF], 'mmseg-guard init data --out run'), (['0 .5 .5 .2 .2'], 'YOLO boxes')]
)
def test_scan_never_calls_the_photos_masks(tmp_path, folder, lines, words):
    write_export(tmp_path / 'data', lines=lines)
    scanned = run(sys.executable, '-m', 'mmseg_guard', 'scan', f'data/{folder}', '--num-classes', 2, cwd=tmp_path)
    assert (scanned.returncode, words in scanned.stderr, 'lossy' in scanned.stdout) == (2, True, False), scanned.stderr


def as_labelme(root):
    for file in list(root.rglob('*.txt')):
        shapes = []
        for label, *numbers in map(str.split, file.read_text().splitlines()):
            points = np.array(numbers, float).reshape(-1, 2) * (WIDTH, HEIGHT)
            shapes.append(dict(label=['leaf', 'no'][int(label)], points=points.tolist()))
        content = dict(shapes=shapes, imagePath=f'{file.stem}.jpg', imageHeight=HEIGHT, imageWidth=WIDTH)
        (file.parent.parent / 'images' / f'{file.stem}.json').write_text(json.dumps(content))
        file.unlink()


@pytest.mark.parametrize('convert', [str, as_labelme])
def test_the_order_says_which_class_is_on_top(tmp_path, convert):
    root = write_export(tmp_path / 'data')
    convert(root)
    prepared = prepare(root)
    labels = np.asarray(Image.open(prepared.samples['train'][0].mask))
    (note,) = [note for note in prepared.notes if 'contested' in note]
    assert note.startswith(f'{np.mean(labels == 2):.1%} of the pixels')
    assert note.endswith('add --order no,leaf')
    assert names_at(prepare(root, order='no,leaf'), ON_THE_SPOT) == ['leaf']
    assert names_at(prepare(root, order='leaf,no'), ON_THE_SPOT) == ['no']
    with pytest.raises(CannotRun, match="--order names 'stem', which is no class"):
        prepare(root, order='leaf,stem')


def test_masks_beside_polygons_are_a_question_and_beside_other_text_files_are_not(tmp_path):
    root = write_export(tmp_path / 'data')
    for image in root.glob('*/images/*.jpg'):
        (image.parent.parent / 'masks').mkdir(exist_ok=True)
        Image.fromarray(np.eye(HEIGHT, WIDTH, dtype=np.uint8)).save(image.parent.parent / f'masks/{image.stem}.png')
    with pytest.raises(Question, match='both masks and polygons'):
        prepare(root)
    assert prepare(root, masks=['*.txt']).is_drawn
    for text in ('0 0.5 0.5 0.2 0.2', '0 1 1 0 0 1 1 0'):
        for file in root.rglob('*.txt'):
            file.write_text(text)
        assert not prepare(root).is_drawn
