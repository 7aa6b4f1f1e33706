"""Projects with one fault each. A function breaks the project, and may return what the user does to mend it."""

import importlib.util
from typing import Callable, NamedTuple

import numpy as np
import tifffile
from PIL import Image

from tests.stack.project import FILES, IS_OLD, IS_ONEDL, LINE, NAMES, SIDE, TEST, TRAIN, VAL, disc, stripes, with_stray

HAS_ALBU = LINE == 1 and importlib.util.find_spec('albumentations') is not None
HAS_MMDET = LINE == 1 and importlib.util.find_spec('mmdet') is not None
COLORS = [[0, 0, 0], [255, 0, 0], [0, 255, 255]]


class Fault(NamedTuple):
    name: str
    make: Callable
    code: str
    # A file or a config key that the finding must name.
    names: str
    # safe, unsafe, or '' where `fix` has no remedy.
    fix: str
    severity: str
    # Upstream dies of it before any hook runs.
    before_hooks: bool


FAULTS = []


def fault(code, names, fix='', when=True, severity='error', before_hooks=False):
    def add(make):
        if when:
            FAULTS.append(Fault(make.__name__, make, code, names, fix, severity, before_hooks))
        return make

    return add


def restore(project):
    return lambda: project.masks(lambda index: stripes(3, index))


def looked_up(table, num_classes=3):
    return lambda index: np.array(table, np.uint8)[stripes(num_classes, index)]


def palette_image(mask):
    image = Image.fromarray(mask).convert('P')
    image.putpalette([level for index in range(256) for level in (index * 90 % 256, index, 255 - index)])
    return image


def orientation(number):
    exif = Image.Exif()
    exif[274] = number
    return exif.tobytes()


@fault('binary-mask-255', 'ann/train/0.png', 'safe')
def white_foreground(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255)


@fault('binary-mask-255', 'ann/val/0.png', 'safe')
def white_foreground_in_validation_only(project):
    project.binary()
    project.masks(disc)
    project.masks(lambda index: disc(index) * 255, splits=['val'])


@fault('binary-mask-255', 'ann/train/0.png', 'safe')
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


@fault('label-out-of-range', 'ann/train/0.png')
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
    project.hook(ignore=['class-never-seen'])
    return lambda: project.masks(lambda index: Image.fromarray(small[0]).resize((128, 128), Image.NEAREST))


@fault('interpolated-mask', f'{TRAIN}.pipeline.2', when=LINE == 1)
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


@fault('size-mismatch', 'ann/val/1.png')
def smaller_mask(project):
    project.save('ann/val/1.png', stripes(3, shape=(24, SIDE)))
    return restore(project)


@fault('size-mismatch', 'ann/train/1.png', severity='warning')
def smaller_mask_before_a_resize(project):
    project.save('ann/train/1.png', stripes(3, shape=(16, 16)))
    project.add_step(
        {'type': 'Resize', 'scale' if LINE else 'img_scale': (SIDE, SIDE), 'keep_ratio': True}, keys=[TRAIN]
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


@fault('unreadable-file', 'imdecode_backend', 'safe', when=not IS_OLD)
def float64_tiff_under_pillow(project):
    project.datasets(seg_map_suffix='.tif')
    for split, number in FILES.items():
        for index in range(number):
            tifffile.imwrite(project.root / f'data/ann/{split}/{index}.tif', stripes(3, index).astype(np.float64))


@fault('missing-mask', 'ann/train/5.png')
def one_mask_absent(project):
    (project.root / 'data/ann/train/5.png').unlink()
    return restore(project)


@fault('missing-mask', 'seg_map_suffix', 'safe')
def other_mask_suffix(project):
    project.masks(lambda index: stripes(3, index), '_mask.png')


@fault('missing-mask', 'ann_file' if LINE else 'split', 'safe')
def split_file_with_bom_and_blank_line(project):
    split = project.root / 'data/train.txt'
    split.write_bytes(b'\xef\xbb\xbf0\r\n1\r\n2\r\n3\r\n\r\n')
    project.get(TRAIN)['ann_file' if LINE else 'split'] = 'train.txt'
    return lambda: split.write_text('0\n1\n2\n3\n')


@fault('empty-dataset', f'{TRAIN}.img_suffix', 'safe', before_hooks=True)
def png_images_under_the_default_suffix(project):
    project.images('.png')


@fault('empty-dataset', 'ann_file' if LINE else 'split', 'safe', before_hooks=True)
def split_file_saved_as_utf16(project):
    mend = split_file_with_bom_and_blank_line(project)
    (project.root / 'data/train.txt').write_bytes('0\r\n1\r\n2\r\n3\r\n'.encode('utf-16'))
    return mend


@fault('empty-dataset', 'img_path' if LINE else 'img_dir', before_hooks=True)
def misspelt_folder(project):
    key = f'{TRAIN}.data_prefix.img_path' if LINE else f'{TRAIN}.img_dir'
    project.set(key, 'imgs/train')
    return lambda: project.set(key, 'img/train')


@fault('class-never-seen', '', severity='warning')
def class_absent_from_validation(project):
    project.masks(lambda index: stripes(2, index), splits=['val'])
    return restore(project)


@fault('reduce-zero-label-mismatch', 'reduce_zero_label', 'unsafe')
def listed_background_reduced(project):
    project.classes(('background', *'abcdef'))
    project.masks(lambda index: stripes(7, index))
    project.reduce_zero()


@fault('reduce-zero-label-mismatch', f'{TRAIN}.pipeline.1.reduce_zero_label', 'unsafe')
def dataset_reduces_and_loader_does_not(project):
    project.masks(lambda index: stripes(4, index))
    project.datasets(reduce_zero_label=True)
    project.step('LoadAnnotations')['reduce_zero_label'] = False


@fault('pad-value-mismatch', 'seg_pad_val', 'safe')
def ignore_zero_and_pad_255(project):
    project.ignore_everywhere(0)
    project.pad_value(255)


@fault('pad-value-mismatch', 'seg_pad_val', 'safe')
def pad_with_minus_100(project):
    project.pad_value(-100)


@fault('pad-value-mismatch', f'{TRAIN}.pipeline.2.seg_pad_val', 'safe')
def rotation_fills_a_class(project):
    project.add_step(dict(type='RandomRotate', prob=1, degree=30, seg_pad_val=-1), keys=[TRAIN])


@fault('pad-value-mismatch', f'{TRAIN}.pipeline.2', 'safe')
def pad_cannot_write_the_ignore_value(project):
    project.ignore_everywhere(-100)
    fill = dict(pad_val=dict(img=0, seg=-100)) if LINE else dict(seg_pad_val=-100)
    if not LINE:
        project.get(f'{TRAIN}.pipeline').remove(project.step('Pad'))
    project.add_step(dict(type='Pad', size=(48, 48), **fill), keys=[TRAIN])


@fault('pad-value-mismatch', f'{TRAIN}.pipeline.2.seg_fill_in', 'safe')
def cut_out_fills_a_stray_id(project):
    project.add_step(dict(type='RandomCutOut', prob=1, n_holes=1, cutout_shape=(4, 4), seg_fill_in=9), keys=[TRAIN])


@fault('ignore-index-mismatch', 'model.auxiliary_head.ignore_index', 'safe')
def auxiliary_head_keeps_255(project):
    project.ignore_everywhere(254)
    project.set('model.auxiliary_head.ignore_index', 255)


@fault('ignore-index-mismatch', 'loss_decode.ignore_index', 'safe', when=not IS_OLD)
def loss_keeps_its_own_255(project):
    project.ignore_everywhere(254)
    project.set('model.decode_head.loss_decode', dict(type='TverskyLoss'))


@fault('ignore-index-mismatch', 'ann/train/0.png', 'unsafe')
def masks_keep_255(project):
    project.ignore_everywhere(254)
    project.masks(lambda index: with_stray(stripes(3, index), 255))


@fault('num-classes-mismatch', 'model.auxiliary_head.num_classes', 'safe')
def auxiliary_head_not_edited(project):
    project.set('model.auxiliary_head.num_classes', 171)


@fault('num-classes-mismatch', 'model.decode_head.num_classes', 'safe')
def heads_smaller_than_the_class_list(project):
    project.heads(num_classes=2)


@fault('num-classes-mismatch', 'classes', before_hooks=True)
def class_list_without_a_comma(project):
    project.class_list('crack', [[1, 2, 3]])
    return lambda: project.classes(NAMES)


@fault('num-classes-mismatch', 'classes', when=not IS_OLD)
def one_class_name_for_a_one_channel_head(project):
    project.classes(('crack',))
    project.masks(disc)
    project.heads(threshold=0.5, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
    return lambda: project.class_list(('background', 'crack'))


@fault('num-classes-mismatch', 'METAINFO', when=LINE == 1)
def upper_case_classes(project):
    source = 'from mmseg.datasets import BaseSegDataset\n@DATASETS.register_module()\nclass Roads(BaseSegDataset):\n'
    project.plugin(f'{source}    CLASSES = {NAMES}\n')
    project.datasets(type='Roads')
    for key in (TRAIN, VAL, TEST):
        del project.get(key)['metainfo']
    return lambda: project.plugin(f'{source}    METAINFO = dict(classes={NAMES})\n')


@fault('class-weight-length', 'loss_decode.class_weight')
def weights_without_the_background(project):
    project.set('model.decode_head.loss_decode.class_weight', [1.0, 2.0])
    return lambda: project.set('model.decode_head.loss_decode.class_weight', [0.5, 1.0, 2.0])


@fault('class-weight-with-ignore', 'loss_decode.class_weight', 'safe', when=LINE == 1)
def weights_and_images_smaller_than_the_crop(project):
    project.get('model.decode_head.loss_decode').update(class_weight=[0.5, 1.0, 2.0], avg_non_ignore=IS_ONEDL)
    project.set('model.data_preprocessor.size', (48, 48))


@fault('binary-head-misconfigured', 'model.decode_head.out_channels', 'unsafe', when=not IS_OLD)
def one_channel_with_softmax(project):
    project.binary()
    project.masks(disc)
    project.get('model.decode_head').update(out_channels=1, threshold=0.5)


@fault('binary-head-misconfigured', 'model.decode_head.sampler', 'unsafe', when=not IS_OLD)
def one_channel_with_thresholded_ohem(project):
    one_channel_with_softmax(project)
    project.set('model.decode_head.loss_decode.use_sigmoid', True)
    project.set('model.decode_head.sampler', dict(type='OHEMPixelSampler', thresh=0.7, min_kept=10))


@fault('mask-not-transformed', 'keymap', 'safe', when=HAS_ALBU)
def albu_flips_the_image_alone(project):
    project.add_step(dict(type='Albu', transforms=[dict(type='HorizontalFlip')], keymap={'img': 'image'}), keys=[TRAIN])


@fault('mask-not-transformed', f'{TRAIN}.pipeline.1')
def flip_before_the_labels_are_loaded(project):
    project.add_step(dict(type='RandomFlip', prob=0.5), after='LoadImageFromFile', keys=[TRAIN])
    pipeline = project.get(f'{TRAIN}.pipeline')
    return lambda: pipeline.insert(1, pipeline.pop(2))


@fault('mask-not-transformed', '')
def own_transform_flips_the_image_alone(project):
    project.transform('Mirror', "results['img'] = results['img'][:, ::-1].copy()", keys=[TRAIN])
    both = "for key in ['img', *results['seg_fields']]: results[key] = results[key][:, ::-1].copy()"
    return lambda: project.transform('Mirror', both, keys=[])


@fault('pad-size-missing', 'model.data_preprocessor.size', 'safe', when=LINE == 1)
def preprocessor_without_size(project):
    del project.get('model.data_preprocessor')['size']
