"""Faults in sizes, file formats, names and folders."""

import os

import numpy as np
import pytest
import tifffile

from tests.harness.faults.table import fault
from tests.harness.mask_files import one_strip_tiff
from tests.harness.pictures import orientation, restore
from tests.harness.project import CURRENT, FILES, MAJOR, SIDE, TEST, TRAIN, VAL, stripes


@fault('size-mismatch', 'ann/val/1.png')
def smaller_mask(project):
    project.save('ann/val/1.png', stripes(3, shape=(24, SIDE)))
    return restore(project)


@fault('size-mismatch', 'ann/train/1.png', severity='warning')
@pytest.mark.each_version
def smaller_mask_before_a_resize(project):
    project.save('ann/train/1.png', stripes(3, shape=(16, 16)))
    project.add_step(
        {'type': 'Resize', 'scale' if MAJOR else 'img_scale': (SIDE, SIDE), 'keep_ratio': True}, keys=[TRAIN]
    )
    return restore(project)


@fault('exif-rotation', 'img/train/0.jpg', 'safe')
def phone_photo_labelled_as_stored(project):
    project.images(shape=(SIDE, 48), exif=orientation(6))
    project.masks(lambda index: stripes(3, index, (SIDE, 48)))

    def mend():
        for key in (TRAIN, VAL, TEST):
            project.step('LoadImageFromFile', key)['color_type'] = 'color_ignore_orientation'

    return mend


@fault('exif-rotation', 'img/train/0.jpg', severity='warning')
def square_phone_photo(project):
    project.images(exif=orientation(6))
    return project.images


@fault('unreadable-file', 'ann/train/1.png')
def lfs_pointer(project):
    (project.root / 'data/ann/train/1.png').write_text('version https://git-lfs.github.com/spec/v1\noid sha256:00\n')
    return restore(project)


@fault('unreadable-file', 'img/train/1.jpg')
def empty_image(project):
    (project.root / 'data/img/train/1.jpg').write_bytes(b'')
    return project.images


@fault('unreadable-file', 'imdecode_backend', 'safe', when=CURRENT)
def float64_tiff_under_pillow(project):
    project.datasets(seg_map_suffix='.tif')
    for split, number in FILES.items():
        for index in range(number):
            tifffile.imwrite(project.root / f'data/ann/{split}/{index}.tif', stripes(3, index).astype(np.float64))


@fault('unreadable-file', 'img/train/1.png')
def image_cut_off_halfway(project):
    project.datasets(img_suffix='.png')
    project.images('.png')
    path = project.root / 'data/img/train/1.png'
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return lambda: project.images('.png')


@fault('unreadable-file', 'ann/train/1.png')
def named_pipe_for_a_mask(project):
    (project.root / 'data/ann/train/1.png').unlink()
    os.mkfifo(project.root / 'data/ann/train/1.png')
    return restore(project)


@fault('unreadable-file', 'ann/train/0.tif', 'safe', when=CURRENT)
def big_endian_tiff_that_pillow_reads_as_zeros(project):
    project.datasets(seg_map_suffix='.tif')
    for split, number in FILES.items():
        for index in range(number):
            content = one_strip_tiff(stripes(3, index).astype(np.int32), '>', 'tiff_adobe_deflate')
            (project.root / f'data/ann/{split}/{index}.tif').write_bytes(content)
    return lambda: project.datasets(seg_map_suffix='.png')


@fault('missing-mask', f'{TRAIN}.split', 'safe', when=not MAJOR)
def suffix_twice_in_a_name(project):
    data = project.root / 'data'
    (data / 'img/train/1.jpg').rename(data / 'img/train/1.jpg.jpg')
    (data / 'ann/train/1.png').rename(data / 'ann/train/1.jpg.png')

    def mend():
        (data / 'train.txt').write_text('0\n1.jpg\n2\n3\n4\n5\n')
        project.get(TRAIN)['split'] = 'train.txt'

    return mend


@fault('missing-mask', 'ann/train/5.png')
def one_mask_absent(project):
    (project.root / 'data/ann/train/5.png').unlink()
    return restore(project)


@fault('missing-mask', 'seg_map_suffix', 'safe')
def other_mask_suffix(project):
    project.masks(lambda index: stripes(3, index), '_mask.png')


@fault('missing-mask', 'ann_file' if MAJOR else 'split', 'safe')
@pytest.mark.each_version
def split_file_with_bom_and_blank_line(project):
    split = project.root / 'data/train.txt'
    split.write_bytes(b'\xef\xbb\xbf0\r\n1\r\n2\r\n3\r\n\r\n')
    project.get(TRAIN)['ann_file' if MAJOR else 'split'] = 'train.txt'
    return lambda: split.write_text('0\n1\n2\n3\n')


@fault('empty-dataset', f'{TRAIN}.img_suffix', 'safe', before_hooks=True)
def png_images_under_the_default_suffix(project):
    project.images('.png')


@fault('empty-dataset', 'ann_file' if MAJOR else 'split', 'safe', before_hooks=True)
def split_file_saved_as_utf16(project):
    mend = split_file_with_bom_and_blank_line(project)
    (project.root / 'data/train.txt').write_bytes('0\r\n1\r\n2\r\n3\r\n'.encode('utf-16'))
    return mend


@fault('empty-dataset', 'ann_file' if MAJOR else 'split', before_hooks=True)
@pytest.mark.each_version
def split_file_saved_as_gbk(project):
    data, names = project.root / 'data', '0\n2\n3\n裂缝\n'
    (data / 'img/train/1.jpg').rename(data / 'img/train/裂缝.jpg')
    (data / 'ann/train/1.png').rename(data / 'ann/train/裂缝.png')
    (data / 'train.txt').write_bytes(names.encode('gbk'))
    project.get(TRAIN)['ann_file' if MAJOR else 'split'] = 'train.txt'
    return lambda: (data / 'train.txt').write_bytes(names.encode('utf-8'))


@fault('empty-dataset', 'img_path' if MAJOR else 'img_dir', before_hooks=True)
@pytest.mark.each_version
def misspelt_folder(project):
    key = f'{TRAIN}.data_prefix.img_path' if MAJOR else f'{TRAIN}.img_dir'
    project.set(key, 'imgs/train')
    return lambda: project.set(key, 'img/train')
