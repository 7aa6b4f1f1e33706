"""Files that look wrong and that stock mmseg trains on, and their neighbours that it cannot."""

import numpy as np
import pytest
from PIL import ImageFile, PngImagePlugin

from tests.harness.mask_files import BAD_TEXT_CHECKSUM, HUGE_METADATA, tagged, with_chunk
from tests.harness.project import FILES, MAJOR, SIDE, TEST, TRAIN, VAL, stripes
from tests.harness.support import codes


def assert_stock_trains_and_the_hook_agrees(project, warnings):
    guarded = dict(project.config)
    project.unguarded()
    stock = project.train()
    assert stock.status == 0 and 'mIoU' in stock.output, stock.output
    project.config = guarded
    finished = project.train()
    assert finished.status == 0, finished.output
    assert [finding['code'] for finding in project.saved_report()['findings']] == warnings
    assert codes(project.check()) == warnings


def add_chunks(project, *names):
    for name, extra in zip(names, (HUGE_METADATA, BAD_TEXT_CHECKSUM)):
        path = project.root / 'data' / name
        path.write_bytes(with_chunk(path.read_bytes(), extra))


def test_png_images_with_huge_metadata_or_a_bad_text_checksum(project):
    project.datasets(img_suffix='.png')
    project.images('.png')
    add_chunks(project, 'img/train/1.png', 'img/val/1.png')
    assert_stock_trains_and_the_hook_agrees(project, [])
    for key in (TRAIN, VAL):
        project.step('LoadImageFromFile', key)['imdecode_backend'] = 'pillow'
    (finding,) = project.check().errors[:1]
    assert finding.code == 'unreadable-file' and len(finding.files) == 2


@pytest.mark.parametrize(
    'setting', [(PngImagePlugin, 'MAX_TEXT_CHUNK', 2**23), (ImageFile, 'LOAD_TRUNCATED_IMAGES', True)]
)
def test_such_a_mask_is_unreadable_unless_the_user_has_told_pillow_otherwise(project, monkeypatch, setting):
    add_chunks(project, 'ann/train/1.png')
    assert codes(project.check(), 'error') == ['unreadable-file']
    monkeypatch.setattr(*setting)
    assert codes(project.check()) == []


@pytest.mark.every_stack
def test_half_size_training_masks_that_are_neither_cropped_nor_padded(project):
    project.masks(lambda index: stripes(3, index)[::2, ::2], splits=['train'])
    pipeline = project.get(f'{TRAIN}.pipeline')
    with_crop = [dict(step, crop_size=(24, 24)) if step['type'] == 'RandomCrop' else step for step in pipeline]
    pipeline[:] = [step for step in pipeline if step['type'] not in ('RandomCrop', 'Pad')]
    assert_stock_trains_and_the_hook_agrees(project, ['size-mismatch'])
    project.set(f'{TRAIN}.pipeline', with_crop)
    assert codes(project.check(), 'error') == ['size-mismatch']


@pytest.mark.skipif(MAJOR == 1, reason='1.x cannot stack such a batch')
def test_a_training_mask_that_lacks_its_last_row(project):
    project.save('ann/train/1.png', stripes(3, 1)[:-1])
    assert_stock_trains_and_the_hook_agrees(project, ['size-mismatch'])


@pytest.mark.skipif(MAJOR == 1, reason='1.x cannot build an empty dataset')
def test_an_empty_folder_beside_other_training_data(project):
    (project.root / 'data/img/pseudo').mkdir()
    project.set(TRAIN, [project.get(TRAIN), dict(project.get(TRAIN), img_dir='img/pseudo')])
    assert_stock_trains_and_the_hook_agrees(project, ['empty-dataset'])
    project.set(f'{TRAIN}.1.img_dir', 'img/absent')
    assert codes(project.check(), 'error') == ['empty-dataset']


def test_the_users_step_points_the_loader_at_other_masks(project):
    (project.root / 'data/ann/train').rename(project.root / 'data/ann/moved')
    name = "results['seg_map_path']" if MAJOR else "results['seg_prefix']"
    project.transform('Move', f"{name} = {name}.replace('train', 'moved')", 'LoadImageFromFile', [TRAIN])
    finished = project.train()
    assert finished.status == 0, finished.output
    assert project.check().errors == []


@pytest.mark.every_stack
def test_a_tiff_image_is_rotated_whatever_the_color_type(project):
    project.datasets(img_suffix='.tif')
    project.masks(lambda index: stripes(3, index, (SIDE, 48)))
    noise = np.random.RandomState(0)
    for split, number in FILES.items():
        for index in range(number):
            pixels = noise.randint(0, 255, (SIDE, 48, 3), np.uint8)
            (project.root / f'data/img/{split}/{index}.tif').write_bytes(tagged(pixels, 'TIFF', 6))
    for color_type in ('color', 'color_ignore_orientation'):
        for key in (TRAIN, VAL, TEST):
            project.step('LoadImageFromFile', key)['color_type'] = color_type
        (finding,) = project.check().errors
        assert (finding.code, finding.fix) == ('exif-rotation', None)
        assert finding.help.startswith('remove the orientation tag')
