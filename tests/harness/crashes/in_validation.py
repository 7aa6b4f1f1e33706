"""Runs that train, and die at their first validation."""

import pytest

from tests.harness.crashes.table import BEST, crash, remove_step, restoring, use_pidnet, use_segformer, validate_on
from tests.harness.project import MAJOR, NAMES, SIDE, TEST, TRAIN, VAL, stripes


@crash('size-not-divisible', 1712, 2035, 2904, quick=True)
def unet_with_an_odd_side(project):
    validate_on(project, (SIDE, SIDE), (64, 43))


@crash('size-not-divisible', when=MAJOR, quick=True)
def pidnet_with_an_odd_side(project):
    use_pidnet(project)
    project.add_step('GenerateEdge', after='RandomFlip')
    validate_on(project, (64, 64), (67, 64))


@crash('size-not-divisible')
def odd_sliding_window(project):
    project.set('model.test_cfg', dict(mode='slide', crop_size=(15, 15), stride=(8, 8)))


@crash('fixed-input-size')
def beit_on_a_whole_image(project):
    beit = dict(type='BEiT', img_size=SIDE, patch_size=8, embed_dims=4, num_layers=2, num_heads=1, out_indices=(0, 1))
    project.set('model.backbone', beit)
    project.set('model.auxiliary_head.in_channels', 4)
    validate_on(project, (SIDE, SIDE), (48, 48))


@crash('mixed-image-sizes', 2041, 2644, 3181, quick=True)
@pytest.mark.each_version
def validation_batch_of_two_sizes(project):
    validate_on(project, (64, SIDE), (SIDE, SIDE))
    project.set('val_dataloader.batch_size' if MAJOR else 'data.val_dataloader.samples_per_gpu', 2)


@crash('validation-labels-resized', 2952, when=MAJOR, quick=True)
def resize_after_the_validation_labels(project):
    project.add_step(dict(type='Resize', scale=(48, 48)), keys=[VAL, TEST])


@crash('validation-labels-resized', when=MAJOR)
def crop_after_the_validation_labels(project):
    project.add_step(dict(type='RandomCrop', crop_size=(16, 16)), keys=[VAL])


@crash('size-mismatch', 2763, 3469)
def validation_mask_of_another_size(project):
    project.save('ann/val/1.png', stripes(3, 0, (20, 20)))
    return lambda: project.save('ann/val/1.png', stripes(3))


@crash('labels-not-loaded', when=MAJOR, quick=True)
def validation_without_labels(project):
    for key in (VAL, TEST):
        remove_step(project, 'LoadAnnotations', key)


@crash('labels-not-loaded')
def validation_without_a_mask_folder(project):
    mend = restoring(project)
    del project.get(f'{VAL}.data_prefix' if MAJOR else VAL)['seg_map_path' if MAJOR else 'ann_dir']
    return mend


@crash('labels-in-validation-pipeline', 2349, 2393, when=not MAJOR, quick=True)
def validation_loads_labels(project):
    project.add_step('LoadAnnotations', after='LoadImageFromFile', keys=[VAL, TEST])


@crash('labels-in-validation-pipeline', 2825, when=not MAJOR)
def validation_collects_labels(project):
    project.get(f'{VAL}.pipeline.1.transforms.4.keys').append('gt_semantic_seg')


@crash('missing-step', 2092, when=not MAJOR)
def validation_without_its_wrapper(project):
    mend, steps = restoring(project), project.get(f'{VAL}.pipeline.1.transforms')
    steps[0]['img_scale'], steps[1]['prob'] = (SIDE, SIDE), 0.0
    project.get(f'{VAL}.pipeline')[1:] = steps
    return mend


@crash('missing-setting')
def model_without_test_cfg(project):
    del project.get('model')['test_cfg']


@crash('slide-misconfigured')
def slide_without_a_stride(project):
    project.set('model.test_cfg', dict(mode='slide', crop_size=16, slide=8))


@crash('slide-misconfigured')
def slide_with_gaps(project):
    project.set('model.test_cfg', dict(mode='slide', crop_size=(8, 8), stride=(12, 12)))


@crash('unknown-metric')
def metric_of_detection(project):
    project.set('val_evaluator.iou_metrics' if MAJOR else 'evaluation.metric', ['mAP'])


@crash('unknown-metric')
def best_score_is_not_computed(project):
    project.set('val_evaluator.iou_metrics' if MAJOR else 'evaluation.metric', ['mDice'])
    project.set(f'{BEST}.save_best', 'mIoU')


@crash('unknown-metric')
def best_score_in_small_letters(project):
    project.set(f'{BEST}.save_best', 'miou')


@crash('num-classes-mismatch')
def no_class_list(project):
    for key in (TRAIN, VAL, TEST):
        del project.get(key)['metainfo' if MAJOR else 'classes']
    return lambda: project.classes(NAMES)


@crash('image-too-small')
def one_thin_validation_image(project):
    use_segformer(project)
    validate_on(project, (SIDE, SIDE), (12, 64))
