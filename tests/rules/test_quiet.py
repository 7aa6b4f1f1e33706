"""Near misses: ordinary setups that must raise no alarm, and must really train."""

import re

import numpy as np
import pytest
from PIL import Image

from tests.harness.faults.table import stack_marks
from tests.harness.pictures import orientation, palette_image
from tests.harness.project import (
    CURRENT,
    HAS_ALBU,
    IS_ONEDL,
    MAJOR,
    NAMES,
    SIDE,
    TEST,
    TRAIN,
    VAL,
    disc,
    stripes,
    with_stray,
)

QUIET = []


def quiet(near, when=None, warns=(), hook_warns=None):
    """``near`` is the code that this comes close to. ``warns`` has the codes of warnings that are true of it.

    ``hook_warns`` is for custom code, which `check` tries and the hook does not.
    """
    warnings = list(warns), list(warns if hook_warns is None else hook_warns)

    def add(make):
        if when is None or when:
            QUIET.append(pytest.param(make, *warnings, id=f'{near}:{make.__name__}', marks=stack_marks(make, when)))
        return make

    return add


@quiet('color-mask')
def voc_palette_with_an_outline(project):
    project.masks(lambda index: palette_image(with_stray(stripes(3, index), 255)))


@quiet('binary-mask-255')
def zero_and_one_with_true_void_and_empty_tiles(project):
    project.binary()
    project.masks(lambda index: with_stray(disc(index), 255))
    project.save('ann/train/0.png', disc() * 0)
    project.save('ann/train/1.png', with_stray(disc() * 0, 255))


@quiet('binary-mask-255')
def one_bit_masks(project):
    project.binary()
    project.masks(lambda index: Image.fromarray(disc(index) > 0))


@quiet('binary-mask-255', hook_warns=['labels-unchecked'])
@pytest.mark.each_version
def own_transform_binarizes(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255, splits=['train'] + ['val'] * MAJOR)
    project.masks(disc, splits=['val'] * (1 - MAJOR))
    project.transform('Divide', 'results[LABELS] = results[LABELS] // 255')


@quiet('binary-mask-255', warns=['class-never-seen'], hook_warns=[])
def own_transform_blanks_the_foreground_with_255(project):
    project.binary()
    project.masks(disc)
    project.transform('Erase', 'results[LABELS][:28] = 255', keys=[TRAIN])


@quiet('num-classes-mismatch', when=MAJOR == 1)
def leftover_upper_case_classes_beside_a_real_list(project):
    project.plugin(
        'from mmseg.datasets import BaseSegDataset\n@DATASETS.register_module()\n'
        'class Old(BaseSegDataset): CLASSES = [1]'
    )
    project.datasets(type='Old')


@quiet('label-out-of-range')
@pytest.mark.each_version
def own_loader_reads_npy(project):
    for index in range(6):
        np.save(project.root / f'data/ann/train/{index}.npy', stripes(3, index).astype(np.int32) * 1000)
    project.get(TRAIN)['seg_map_suffix'] = '.npy'
    path = "results['seg_map_path']" if MAJOR else "results['seg_prefix'] + '/' + results['ann_info']['seg_map']"
    project.transform(
        'LoadNpy', f"results[LABELS] = np.load({path}) // 1000\nresults['seg_fields'].append(LABELS)", keys=[TRAIN]
    )
    del project.get(f'{TRAIN}.pipeline')[1]


@quiet('label-out-of-range', hook_warns=['labels-unchecked'])
def own_transform_remaps_one_rare_id(project):
    project.save('ann/train/4.png', with_stray(stripes(3), 77))
    project.transform('Rare', 'results[LABELS][results[LABELS] == 77] = 1', after='RandomFlip')


@quiet('label-out-of-range', hook_warns=['labels-unchecked'])
@pytest.mark.each_version
def mmsegs_own_loader_edited_in_place(project):
    project.masks(lambda index: stripes(3, index) * 50, splits=['train'] + ['val'] * MAJOR)
    project.plugin(
        "loader = TRANSFORMS.get('LoadAnnotations')\n"
        'original = loader.__call__\n'
        'def edited(self, results):\n'
        '    original(self, results)\n'
        '    if results[LABELS].max() >= 50: results[LABELS] //= 50\n'
        '    return results\n'
        'loader.__call__ = edited\n'
    )


@quiet('label-out-of-range')
def label_check_ignores_strays(project):
    project.masks(lambda index: with_stray(stripes(3, index), 9))
    project.add_step(dict(type='LabelCheck', num_classes=3, on_error='ignore'))


@quiet('lossy-mask')
def jpeg_cleaned_by_binarize(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255, format='JPEG')
    project.add_step('BinarizeMask')


@quiet('label-overflow')
def sixteen_bits_with_small_ids(project):
    project.masks(lambda index: stripes(3, index).astype(np.uint16))


@quiet('one-based-labels')
def zero_is_unlabelled(project):
    project.masks(lambda index: stripes(4, index))
    project.reduce_zero()


@quiet('cityscapes-label-ids')
def cityscapes_train_ids(project):
    project.classes(('road', 'sidewalk', 'building', *'abcdefghijklmnop'))
    project.masks(lambda index: with_stray(stripes(19, index), 255))


@quiet('interpolated-mask')
def roads_one_pixel_wide(project):
    def roads(index):
        mask = np.zeros((SIDE, SIDE), np.uint8)
        mask[:, 20:] = 2
        mask[5 + index, :], mask[:, 7], mask[:, 26] = 1, 1, 1
        return mask

    project.masks(roads)


@quiet('exif-rotation')
def phone_photo_labelled_upright(project):
    project.images(shape=(SIDE, 48), exif=orientation(6))
    project.masks(lambda index: stripes(3, index, (48, SIDE)))


@quiet('size-mismatch', when=MAJOR == 1, warns=['scale-mismatch'])
def validation_resizes_the_image_before_loading_labels(project):
    project.add_step(dict(type='Resize', scale=(64, 64)), after='LoadImageFromFile', keys=[VAL])
    project.add_step(dict(type='LabelCheck', num_classes=3))


@quiet('unreadable-file')
def litter_beside_the_files(project):
    for name in ('.DS_Store', '._0.jpg', '._0.png', 'Thumbs.db'):
        for kind in ('img', 'ann'):
            (project.root / 'data' / kind / 'train' / name).write_bytes(b'\0\5\26\7')


@quiet('missing-mask')
@pytest.mark.each_version
def one_folder_dotted_and_unicode_stems_and_a_crlf_split(project):
    stems = [f'trhlina č.{index}.rf' for index in range(4)]
    for index, stem in enumerate(stems):
        project.save(f'{stem}.jpg', np.zeros((SIDE, SIDE, 3), np.uint8))
        project.save(f'{stem}_mask.png', stripes(3, index))
    (project.root / 'data/train.txt').write_bytes(''.join(f'{stem}\r\n' for stem in stems).encode())
    folders = dict(data_prefix=dict(img_path='.', seg_map_path='.'), ann_file='train.txt')
    project.get(TRAIN).update(
        folders if MAJOR else dict(img_dir='.', ann_dir='.', split='train.txt'), seg_map_suffix='_mask.png'
    )


@quiet('empty-dataset')
@pytest.mark.each_version
def unlabelled_test_split(project):
    project.set(f'{TEST}.data_prefix.seg_map_path' if MAJOR else f'{TEST}.ann_dir', 'ann/test')


@quiet('class-never-seen')
def ignored_class_has_no_pixels(project):
    project.ignore_everywhere(0)
    project.masks(lambda index: stripes(2, index) + 1)


@quiet('reduce-zero-label-mismatch')
def background_is_id_one_as_in_loveda(project):
    project.masks(lambda index: stripes(4, index))
    project.reduce_zero()
    project.class_list(('background', 'building', 'water'))


@quiet('ignore-index-mismatch')
def another_ignore_value_everywhere(project):
    project.ignore_everywhere(99)
    project.masks(lambda index: with_stray(stripes(3, index), 99))


@quiet('pad-value-mismatch', warns=['ignored-class'])
def padding_remapped_to_the_ignore_value(project):
    project.ignore_everywhere(0)
    project.add_step(dict(type='RandomRotate', prob=1, degree=30), keys=[TRAIN])
    project.add_step(dict(type='RemapLabels', mapping={255: 0}), after='RandomRotate')


@quiet('num-classes-mismatch', warns=['ignored-class'])
@pytest.mark.each_version
def class_subset_in_wrapped_datasets(project):
    project.dataset_class(('sky', *NAMES))
    project.masks(lambda index: stripes(4, index))
    repeated = dict(type='RepeatDataset', times=2, dataset=project.get(TRAIN))
    project.set(TRAIN, dict(type='ConcatDataset', datasets=[repeated, repeated]) if MAJOR else [repeated, repeated])


@quiet('num-classes-mismatch', when=CURRENT)
def boundary_head_with_two_classes(project):
    project.get('model.auxiliary_head').update(type='STDCHead', num_classes=2)


@quiet('class-weight-length')
def one_weight_per_class_and_nothing_ignored(project):
    project.get('model.decode_head.loss_decode')['class_weight'] = [0.5, 1.0, 2.0]


@quiet('class-weight-with-ignore', when=IS_ONEDL or not MAJOR)
def weights_with_ignored_pixels_where_the_loss_copes(project):
    one_weight_per_class_and_nothing_ignored(project)
    project.masks(lambda index: with_stray(stripes(3, index), 255))


@quiet('binary-head-misconfigured', when=CURRENT)
def one_channel_with_sigmoid(project):
    project.binary()
    project.masks(disc)
    project.get('model.decode_head').update(out_channels=1, threshold=0.5)
    project.set('model.decode_head.loss_decode.use_sigmoid', True)


@quiet('class-weight-length', when=CURRENT)
def nested_weights_for_sigmoid(project):
    project.get('model.decode_head.loss_decode').update(use_sigmoid=True, class_weight=[[[1.0]], [[2.0]], [[3.0]]])


@quiet('mask-not-transformed', when=HAS_ALBU)
def albu_changes_only_colours(project):
    step = dict(type='Albu', transforms=[dict(type='RandomBrightnessContrast')], keymap={'img': 'image'})
    project.add_step(step, keys=[TRAIN])


@quiet('mask-not-transformed')
def own_transform_changes_only_colours(project):
    project.transform('Darken', "results['img'] = results['img'] // 2", keys=[TRAIN])


@quiet('pad-size-missing', when=MAJOR == 1)
def top_level_preprocessor_with_a_divisor(project):
    del project.config['model']['data_preprocessor']
    project.config['data_preprocessor'] = dict(type='SegDataPreProcessor', size_divisor=16)


@pytest.mark.halting
@pytest.mark.parametrize(('make', 'check_warns', 'warnings'), QUIET)
def test_stays_quiet_and_trains(project, make, check_warns, warnings):
    make(project)
    checked = project.command('check', project.write())
    assert checked.status == 0, checked.output
    assert re.findall(r'warning\[(.*)\]', checked.output) == check_warns, checked.output
    trained = project.train()
    assert trained.status == 0, trained.output
    assert [finding['code'] for finding in project.saved_report()['findings']] == warnings
    assert project.saved_skips('crashed') == []
    notes = len(re.findall('mmseg_guard: (?:train|not checked): ', trained.output))
    assert trained.output.count('mmseg_guard:') - notes == 1 + len(warnings), trained.output
