"""Faults in fill values, heads, losses and pipelines."""

import pytest

from tests.harness.faults.table import fault
from tests.harness.project import (
    CURRENT,
    HAS_ALBU,
    IS_ONEDL,
    MAJOR,
    NAMES,
    TEST,
    TRAIN,
    VAL,
    disc,
)


@fault('pad-value-mismatch', 'seg_pad_val', 'safe')
def ignore_zero_and_pad_255(project):
    project.ignore_everywhere(0)
    project.pad_value(255)
    project.pad_to(48)


@fault('pad-value-mismatch', 'seg_pad_val', 'safe')
def pad_with_minus_100(project):
    project.pad_value(-100)
    project.pad_to(48)


@fault('pad-value-mismatch', f'{TRAIN}.pipeline.2.seg_pad_val', 'safe')
def rotation_fills_a_class(project):
    project.add_step(dict(type='RandomRotate', prob=1, degree=30, seg_pad_val=-1), keys=[TRAIN])


@fault('pad-value-mismatch', f'{TRAIN}.pipeline.2', 'safe')
@pytest.mark.each_version
def pad_cannot_write_the_ignore_value(project):
    project.ignore_everywhere(-100)
    fill = dict(pad_val=dict(img=0, seg=-100)) if MAJOR else dict(seg_pad_val=-100)
    if not MAJOR:
        project.get(f'{TRAIN}.pipeline').remove(project.step('Pad'))
    project.add_step(dict(type='Pad', size=(48, 48), **fill), keys=[TRAIN])


@fault('pad-value-mismatch', f'{TRAIN}.pipeline.2.seg_fill_in', 'safe')
def cut_out_fills_a_stray_id(project):
    project.add_step(dict(type='RandomCutOut', prob=1, n_holes=1, cutout_shape=(4, 4), seg_fill_in=9), keys=[TRAIN])


@fault('num-classes-mismatch', 'model.auxiliary_head.num_classes', 'safe')
def auxiliary_head_not_edited(project):
    project.set('model.auxiliary_head.num_classes', 2)


@fault('num-classes-mismatch', 'model.auxiliary_head.num_classes', severity='warning')
def auxiliary_head_with_spare_channels(project):
    project.set('model.auxiliary_head.num_classes', 171)
    return lambda: project.heads(num_classes=3)


@fault('num-classes-mismatch', 'model.decode_head.num_classes', severity='warning')
def heads_with_150_channels(project):
    project.heads(num_classes=150)
    return lambda: project.heads(num_classes=3)


@fault('pad-value-mismatch', 'seg_pad_val', severity='warning')
def pad_value_that_is_never_used(project):
    project.pad_value(1)
    return lambda: project.pad_value(255)


@fault('pad-value-mismatch', 'seg_fill_in', severity='warning')
def cut_out_fills_the_background(project):
    project.add_step(dict(type='RandomCutOut', prob=1, n_holes=1, cutout_shape=(4, 4), seg_fill_in=0), keys=[TRAIN])
    return lambda: project.step('RandomCutOut').update(seg_fill_in=255)


@fault('class-never-seen', '', severity='warning', needs_a_trial=True)
def own_step_cuts_zero_and_one_at_128(project):
    project.binary()
    project.masks(disc)
    project.transform('Cut', 'results[LABELS] = (results[LABELS] >= 128).astype(np.uint8)', keys=[TRAIN])
    return lambda: project.masks(lambda index: disc(index) * 255, splits=['train'])


@fault('num-classes-mismatch', 'model.decode_head.num_classes', 'safe')
def heads_smaller_than_the_class_list(project):
    project.heads(num_classes=2)


@fault('num-classes-mismatch', 'classes', before_hooks=True)
def class_list_without_a_comma(project):
    project.class_list('crack', [[1, 2, 3]])
    return lambda: project.classes(NAMES)


@fault('num-classes-mismatch', 'classes', when=CURRENT)
def one_class_name_for_a_one_channel_head(project):
    project.classes(('crack',))
    project.masks(disc)
    project.heads(threshold=0.5, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
    return lambda: project.class_list(('background', 'crack'))


@fault('num-classes-mismatch', 'METAINFO', when=MAJOR == 1)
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


@fault('class-weight-with-ignore', 'loss_decode.class_weight', 'safe', when=MAJOR == 1)
@pytest.mark.every_stack
def weights_and_images_smaller_than_the_crop(project):
    project.get('model.decode_head.loss_decode').update(class_weight=[0.5, 1.0, 2.0], avg_non_ignore=IS_ONEDL)
    project.set('model.data_preprocessor.size', (48, 48))


@fault('binary-head-misconfigured', 'model.decode_head.out_channels', 'unsafe', when=CURRENT)
def one_channel_with_softmax(project):
    project.binary()
    project.masks(disc)
    project.get('model.decode_head').update(out_channels=1, threshold=0.5)


@fault('binary-head-misconfigured', 'model.decode_head.sampler', 'unsafe', when=CURRENT)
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


@fault('mask-not-transformed', f'{TRAIN}.pipeline.1', when=MAJOR == 1)
def random_apply_flips_before_the_labels_are_loaded(project):
    flip = dict(type='RandomApply', transforms=[dict(type='RandomFlip', prob=1.0)], prob=0.5)
    project.add_step(flip, after='LoadImageFromFile', keys=[TRAIN])
    pipeline = project.get(f'{TRAIN}.pipeline')
    return lambda: pipeline.insert(1, pipeline.pop(2))


@fault('mask-not-transformed', '', needs_a_trial=True)
def own_transform_flips_the_image_alone(project):
    project.transform('Mirror', "results['img'] = results['img'][:, ::-1].copy()", keys=[TRAIN])
    both = "for key in ['img', *results['seg_fields']]: results[key] = results[key][:, ::-1].copy()"
    return lambda: project.transform('Mirror', both, keys=[])


@fault('pad-size-missing', 'model.data_preprocessor.size', 'safe', when=MAJOR == 1)
def preprocessor_without_size(project):
    del project.get('model.data_preprocessor')['size']
