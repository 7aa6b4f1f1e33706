"""Faults in what the masks hold, and in what their values mean."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.harness.faults.table import fault
from tests.harness.pictures import COLORS, in_palette, looked_up, palette_image, restore
from tests.harness.project import CURRENT, FILES, MAJOR, NAMES, SIDE, TRAIN, disc, stripes, with_stray


@fault('binary-mask-255', 'ann/train/0.png', 'safe')
def white_foreground(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255)


@fault('binary-mask-255', 'ann/val/0.png', 'safe')
def white_foreground_in_validation_only(project):
    project.binary()
    project.masks(disc)
    project.masks(lambda index: disc(index) * 255, splits=['val'])


@fault('binary-mask-255', 'ann/train/0.png', 'unsafe')
def white_and_one_mixed(project):
    project.binary()
    project.masks(lambda index: disc(index) * (255 if index < 4 else 1))


@fault('lossy-mask', 'ann/train/0.jpg', 'unsafe')
def jpeg_masks(project):
    project.binary()
    project.datasets(seg_map_suffix='.jpg')
    project.masks(lambda index: disc(index) * 255, '.jpg')


@fault('lossy-mask', 'ann/train/3.png')
def jpeg_named_png_and_in_range(project):
    project.save('ann/train/3.png', np.ones((SIDE, SIDE), np.uint8), format='JPEG')
    return restore(project)


@fault('label-out-of-range', 'ann/train/0.png', 'unsafe')
def display_values(project):
    project.binary()
    project.masks(lambda index: disc(index) * 15)


@fault('label-out-of-range', 'ann/train/4.png', 'unsafe')
def one_stray_id(project):
    project.classes(10)
    project.masks(lambda index: stripes(10, index))
    project.save('ann/train/4.png', with_stray(stripes(10), 10))


@fault('label-out-of-range', 'ann/train/0.png', 'asks')
def background_not_counted(project):
    project.classes(('road', 'tree'))
    return lambda: project.classes(NAMES)


@fault('label-out-of-range', 'ann/train/0.png', 'unsafe')
def grey_levels_of_colors(project):
    project.classes(4)
    project.masks(looked_up([0, 38, 75, 113], 4))


@fault('label-out-of-range', 'ann/val/1.png', 'unsafe')
def void_id_in_validation(project):
    project.save('ann/val/1.png', with_stray(stripes(3), 250))


@fault('color-mask', 'ann/train/0.png', 'safe')
def colors_of_the_palette(project):
    project.classes(NAMES, COLORS)
    project.masks(looked_up(COLORS))


@fault('color-mask', 'ann/train/0.png')
def colors_that_look_binary(project):
    project.masks(looked_up(COLORS))
    table = {tuple(color): index for index, color in enumerate(COLORS)}
    return lambda: project.add_step(dict(type='RemapLabels', colors=table))


@fault('color-mask', 'ann/train/0.png', 'safe')
def equal_channels(project):
    project.masks(looked_up([[0] * 3, [1] * 3, [2] * 3]))


@fault('color-mask', 'ann/train/0.png', 'safe')
def white_on_black_in_rgb(project):
    project.binary()
    project.masks(looked_up([[0] * 3, [255] * 3], 2))


@fault('color-mask', 'ann/train/0.png', 'safe')
def grey_with_alpha(project):
    project.masks(lambda index: Image.fromarray(stripes(3, index)).convert('LA'))


@fault('color-mask', 'imdecode_backend', 'safe')
def palette_through_cv2(project):
    project.masks(lambda index: palette_image(stripes(3, index)))
    project.step('LoadAnnotations')['imdecode_backend'] = 'cv2'


@fault('palette-mismatch', 'ann/train/1.png', 'safe')
def palettes_that_swap_two_indexes(project):
    project.classes(NAMES, COLORS)
    project.masks(lambda index: in_palette(stripes(3, index), COLORS, (0, 2, 1) if index % 4 == 1 else (0, 1, 2)))
    return restore(project)


@fault('ignored-class', 'model.decode_head.ignore_index', 'unsafe')
def background_ignored_beside_one_class(project):
    project.binary()
    project.masks(disc)
    project.set('model.decode_head.ignore_index', 0)


@fault('interpolated-mask', 'ann/train/0.png', 'unsafe')
def soft_edges(project):
    project.binary()
    project.masks(lambda index: Image.fromarray(disc(index)[::2, ::2] * 255).resize((SIDE, SIDE), Image.BILINEAR))


@fault('interpolated-mask', 'ann/train/0.png', severity='warning')
def blended_ids_in_range(project):
    project.classes(12)
    project.images(shape=(128, 128))
    small = [np.kron(np.array([[0, 11], [9, 1]], np.uint8), np.ones((16, 16), np.uint8))]
    project.masks(lambda index: Image.fromarray(small[0]).resize((128, 128), Image.BILINEAR))
    project.hook(ignore=['class-never-seen', 'scale-mismatch'])
    return lambda: project.masks(lambda index: Image.fromarray(small[0]).resize((128, 128), Image.NEAREST))


@fault('interpolated-mask', f'{TRAIN}.pipeline.2', when=MAJOR == 1)
def rot_flip_beside_ignored_pixels(project):
    project.save('ann/train/0.png', with_stray(stripes(3), 255))
    project.add_step('RandomRotFlip', keys=[TRAIN])
    return lambda: project.set(f'{TRAIN}.pipeline.2', dict(type='RandomRotate', prob=0.5, degree=20))


@fault('one-based-labels', 'ann/train/0.png', 'unsafe')
def ids_from_one(project):
    project.masks(lambda index: stripes(3, index) + 1)


@fault('cityscapes-label-ids', 'ann/train/0.png', 'safe')
def raw_cityscapes_ids(project):
    project.classes(('road', 'sidewalk', 'building', *'abcdefghijklmnop'))
    project.masks(lambda index: stripes(34, index))


@fault('label-overflow', 'ann/train/2.png', 'unsafe')
def sixteen_bit_id_that_wraps_into_range(project):
    project.save('ann/train/2.png', with_stray(stripes(3), 257))
    return restore(project)


@fault('label-overflow', 'ann/train/0.tif', 'safe')
def geotiff_no_data(project):
    project.datasets(seg_map_suffix='.tif')
    for split, number in FILES.items():
        for index in range(number):
            mask = np.where(disc(), -9999, stripes(3, index).astype(np.int32))
            tags = [(42113, 's', 0, '-9999', True), (33550, 'd', 3, (1.0, 1.0, 0.0), True)]
            tifffile.imwrite(project.root / f'data/ann/{split}/{index}.tif', mask, extratags=tags)
    return lambda: project.datasets(seg_map_suffix='.png')


@fault('class-never-seen', '', severity='warning')
def class_absent_from_validation(project):
    project.masks(lambda index: stripes(2, index), splits=['val'])
    return restore(project)


@fault('reduce-zero-label-mismatch', 'reduce_zero_label', 'unsafe')
def listed_background_reduced(project):
    project.classes(('background', *'abcdef'))
    project.masks(lambda index: stripes(7, index))
    project.reduce_zero()


@fault('reduce-zero-label-mismatch', f'{TRAIN}.pipeline.1.reduce_zero_label', 'asks')
@pytest.mark.each_version
def dataset_reduces_and_loader_does_not(project):
    project.masks(lambda index: stripes(4, index))
    project.datasets(reduce_zero_label=True)
    project.step('LoadAnnotations')['reduce_zero_label'] = False
    return project.reduce_zero if not MAJOR else lambda: project.step('LoadAnnotations').pop('reduce_zero_label')


@fault('ignore-index-mismatch', 'model.auxiliary_head.ignore_index', 'safe')
def auxiliary_head_keeps_255(project):
    project.ignore_everywhere(254)
    project.masks(lambda index: with_stray(stripes(3, index), 254))
    project.set('model.auxiliary_head.ignore_index', 255)


@fault('ignore-index-mismatch', 'loss_decode.ignore_index', 'safe', when=CURRENT)
def loss_keeps_its_own_255(project):
    project.ignore_everywhere(254)
    project.masks(lambda index: with_stray(stripes(3, index), 254))
    project.set('model.decode_head.loss_decode', dict(type='TverskyLoss'))


@fault('ignore-index-mismatch', 'ann/train/0.png', 'unsafe')
def masks_keep_255(project):
    project.ignore_everywhere(254)
    project.masks(lambda index: with_stray(stripes(3, index), 255))
