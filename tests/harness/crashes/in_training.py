"""Runs that die in a training iteration."""

import numpy as np
import pytest

from tests.harness.crashes.table import (
    BATCH_SIZE,
    crash,
    load_images,
    normalise,
    remove_step,
    restoring,
    train_by_epochs,
    use_four_bands,
    use_pidnet,
    use_psp_head,
    use_segformer,
)
from tests.harness.project import FILES, IS_ONEDL, MAJOR, SIDE, TRAIN, disc, stripes


def own_loss(project, arguments, name="loss_name = 'loss_own'"):
    project.plugin(
        f'import torch\n@MODELS.register_module()\nclass OwnLoss(torch.nn.Module):\n    {name}\n'
        f'    def forward(self, {arguments}):\n        return pred.mean()\n'
    )
    project.set('model.decode_head.loss_decode', dict(type='OwnLoss'))


@crash('size-not-divisible')
def odd_crop(project):
    project.step('RandomCrop')['crop_size'] = (31, 31)
    (project.get('model.data_preprocessor') if MAJOR else project.step('Pad'))['size'] = (31, 31)


@crash('image-too-small')
def tiny_crop(project):
    use_segformer(project)
    project.step('RandomCrop')['crop_size'] = (16, 16)
    (project.get('model.data_preprocessor') if MAJOR else project.step('Pad'))['size'] = (16, 16)


@crash('image-channels', 2351, quick=True)
@pytest.mark.each_version
def four_bands_and_the_default_loader(project):
    use_four_bands(project)
    if not MAJOR:
        normalise(project, 3)
    return lambda: project.set('model.backbone.in_channels', 3)


@crash('image-channels', 2330, 3275)
def grey_backbone_and_the_default_loader(project):
    project.set('model.backbone.in_channels', 1)


@crash('image-channels', quick=True)
def six_means_for_rgb(project):
    normalise(project, 6)
    return lambda: normalise(project, 3)


@crash('image-channels', when=not IS_ONEDL)
def three_means_for_four_bands(project):
    use_four_bands(project)
    load_images(project, color_type='unchanged')
    normalise(project, 3)
    return lambda: normalise(project, 4)


@crash('image-channels')
def colour_jitter_on_grey_images(project):
    project.set('model.backbone.in_channels', 1)
    load_images(project, color_type='grayscale')
    normalise(project, 1)
    project.add_step('PhotoMetricDistortion', after='RandomFlip', keys=[TRAIN])


@crash('missing-step', 2934, 3350, when=MAJOR, quick=True)
def pid_head_without_edges(project):
    use_pidnet(project)


@crash('missing-step', when=MAJOR, quick=True)
def edges_only_in_the_unused_variable(project):
    use_pidnet(project)
    *steps, pack = project.get(f'{TRAIN}.pipeline')
    project.set('train_pipeline', [*steps, dict(type='GenerateEdge', edge_width=2), pack])


@crash('missing-step', 231, 1026, 1938, when=not MAJOR)
def no_flip_before_collect(project):
    remove_step(project, 'RandomFlip')


@crash('missing-step')
def not_packed(project):
    remove_step(project, 'PackSegInputs' if MAJOR else 'DefaultFormatBundle')


@crash('missing-step')
def image_is_not_loaded(project):
    remove_step(project, 'LoadImageFromFile')


@crash('missing-step', when=not MAJOR)
def not_normalised(project):
    remove_step(project, 'Normalize')


@crash('missing-setting', when=MAJOR)
def no_preprocessor(project):
    del project.get('model')['data_preprocessor']


@crash('labels-not-loaded')
def training_without_labels(project):
    remove_step(project, 'LoadAnnotations')


@crash('labels-not-loaded', when=not MAJOR)
def labels_are_not_collected(project):
    project.step('Collect')['keys'] = ['img']


@crash('mosaic-without-wrapper', 1045, 1677, quick=True)
def mosaic_on_a_plain_dataset(project):
    project.add_step(dict(type='RandomMosaic', prob=0.2, img_scale=(SIDE // 2, SIDE // 2)), keys=[TRAIN])
    project.iterations(21)
    dataset = project.get(TRAIN)
    loading, rest = dataset['pipeline'][:2], dataset['pipeline'][2:]
    wrapped = dict(type='MultiImageMixDataset', dataset=dict(dataset, pipeline=loading), pipeline=rest)
    return lambda: (project.set(TRAIN, wrapped), project.iterations(3))


@crash('mixed-image-sizes', when=MAJOR, quick=True)
def random_resize_and_no_crop(project):
    remove_step(project, 'RandomCrop')
    project.add_step(dict(type='RandomResize', scale=(SIDE, SIDE), ratio_range=(0.5, 2.0)), keys=[TRAIN])


@crash('mixed-image-sizes', when=MAJOR)
def crop_larger_than_the_padding(project):
    project.step('RandomCrop')['crop_size'] = (64, 64)
    project.add_step(dict(type='RandomResize', scale=(SIDE, SIDE), ratio_range=(1.0, 2.0)), keys=[TRAIN])


@crash('size-mismatch', when=MAJOR)
def training_mask_of_another_size(project):
    project.save('ann/train/2.png', stripes(3, 0, (20, 20)))
    return lambda: project.save('ann/train/2.png', stripes(3))


@crash('batch-of-one', 272, 401, quick=True)
def psp_head_with_a_batch_of_one(project):
    use_psp_head(project)
    project.set(BATCH_SIZE, 1)


@crash('batch-of-one', when=MAJOR, quick=True)
def one_image_left_at_the_end_of_an_epoch(project):
    use_psp_head(project)
    train_by_epochs(project)
    noise = np.random.RandomState(1)
    for index in range(FILES['train'], 11):
        project.save(f'img/train/{index}.jpg', noise.randint(0, 255, (SIDE, SIDE, 3), np.uint8))
        project.save(f'ann/train/{index}.png', stripes(3, index))


@crash('batch-larger-than-dataset', when=not MAJOR)
def batch_larger_than_the_dataset(project):
    project.set(BATCH_SIZE, 8)
    return lambda: project.set(TRAIN, dict(type='RepeatDataset', times=100, dataset=project.get(TRAIN)))


@crash('loss-misconfigured', when=MAJOR, quick=True)
def ohem_loss_on_an_ordinary_head(project):
    project.set('model.decode_head.loss_decode', dict(type='OhemCrossEntropy', thres=0.9, min_kept=100))


@crash('loss-misconfigured')
def own_loss_without_ignore_index(project):
    own_loss(project, 'pred, target, weight=None')
    return lambda: own_loss(project, 'pred, target, weight=None, ignore_index=255, **kwargs')


@crash('loss-misconfigured')
def own_loss_without_a_name(project):
    own_loss(project, 'pred, target, **kwargs', name='')
    return lambda: own_loss(project, 'pred, target, **kwargs')


@crash('loss-misconfigured')
def loss_name_without_the_word(project):
    project.heads(loss_decode=dict(type='CrossEntropyLoss', loss_name='ce'))


@crash('loss-fails-on-ignored', quick=True)
def one_channel_and_wholly_ignored_crops(project):
    project.binary()
    project.heads(out_channels=1, threshold=0.5, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
    project.masks(disc)
    # Most crops of a wide image miss its labelled end.
    noise = np.random.RandomState(1)
    for index in range(FILES['train']):
        project.save(f'img/train/{index}.jpg', noise.randint(0, 255, (SIDE, 8 * SIDE, 3), np.uint8))
        project.save(f'ann/train/{index}.png', np.pad(disc(index), ((0, 0), (0, 7 * SIDE)), constant_values=255))


@crash('head-input-mismatch')
def head_for_another_backbone(project):
    project.set('model.auxiliary_head.in_channels', 16)


@crash('head-input-mismatch')
def head_reads_a_missing_output(project):
    project.set('model.decode_head.in_index', 3)
    return lambda: project.set('model.decode_head.in_index', -1)


@crash('pad-size-missing', 2599, 2938, 3425, when=MAJOR)
def nothing_to_pad_to(project):
    del project.get('model.data_preprocessor')['size']


@crash('class-weight-length')
def too_few_weights(project):
    project.set('model.decode_head.loss_decode.class_weight', [1.0, 2.0])
    return lambda: project.set('model.decode_head.loss_decode.class_weight', [1.0, 1.0, 2.0])


@crash('class-weight-length')
def plain_weights_for_the_sigmoid_loss(project):
    project.get('model.decode_head.loss_decode').update(use_sigmoid=True, class_weight=[1.0, 2.0, 3.0])


@crash('class-weight-with-ignore', when=MAJOR)
def weights_and_padding(project):
    project.get('model.decode_head.loss_decode').update(class_weight=[0.5, 1.0, 2.0], avg_non_ignore=IS_ONEDL)
    project.set('model.data_preprocessor.size', (48, 48))
    project.set('custom_imports.imports', ['mmseg_guard'])


@crash('reduce-zero-label-mismatch', when=MAJOR)
def only_the_loader_reduces(project):
    mend = restoring(project)
    project.step('LoadAnnotations')['reduce_zero_label'] = True
    return mend


@crash('step-returns-none')
def own_transform_returns_nothing(project):
    project.transform('Forgetful', 'return None', keys=[TRAIN])
    return lambda: project.transform('Forgetful', 'pass', keys=[])


@crash('unused-parameters', 1619, 3737, checked_as='')
def backbone_with_an_unused_layer(project):
    project.plugin(
        'import os, torch\nfrom mmseg.models import UNet\n@MODELS.register_module()\nclass WithClassifier(UNet):\n'
        '    def __init__(self, **arguments):\n        super().__init__(**arguments)\n'
        '        self.fc = torch.nn.Linear(2, 2)\n'
    )
    project.set('model.backbone.type', 'WithClassifier')
    project.distributed = True
    project.config['custom_imports']['imports'].append('tests.harness.cpu_ranks')
    if MAJOR:
        project.config['model_wrapper_cfg'] = dict(type='MMDistributedDataParallel', device_ids=None)
    else:
        project.get('data').update(workers_per_gpu=0, persistent_workers=False)
        # The shim's wrapper does not pass this setting on, so take the help's second way.
        return lambda: project.set('model.backbone.type', 'UNet')


@crash('run-fails', quick=True)
def own_transform_raises(project):
    project.transform('NeedsDepth', "results['depth']", keys=[TRAIN])
    return lambda: project.transform('NeedsDepth', 'pass', keys=[])
