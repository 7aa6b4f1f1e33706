"""Runs that die while mmseg builds them, or loads their weights."""

import copy

import pytest

from tests.harness.crashes.table import BEST, OPTIMIZER, crash, restoring, train_by_epochs
from tests.harness.project import MAJOR, NAMES, SIDE, TEST, TRAIN, VAL

PLAIN = 'BaseSegDataset' if MAJOR else 'CustomDataset'


@crash('unknown-argument', 1857, quick=True)
def keys_of_an_inherited_repeat_dataset(project):
    project.get(TRAIN).update(times=4, dataset=copy.deepcopy(project.get(TRAIN)))


@crash('unknown-argument', 3180, when=MAJOR)
def pipeline_on_a_repeat_dataset(project):
    dataset = project.get(TRAIN)
    project.set(TRAIN, dict(type='RepeatDataset', times=4, dataset=dataset, pipeline=dataset['pipeline']))


@crash('unknown-argument', when=MAJOR)
def pipeline_on_a_concat_dataset(project):
    dataset = project.get(TRAIN)
    project.set(TRAIN, dict(type='ConcatDataset', datasets=[dataset, dataset], pipeline=dataset['pipeline']))


@crash('unknown-argument')
def momentum_left_for_adamw(project):
    project.get(OPTIMIZER).update(type='AdamW', momentum=0.9)


@crash('unknown-argument')
def delete_with_no_base(project):
    project.get(OPTIMIZER)['_delete_'] = True


@crash('unknown-argument')
def iterations_left_beside_epochs(project):
    train_by_epochs(project)
    project.iterations(3)


@crash('unknown-argument')
def dataset_class_fixes_its_suffix(project):
    project.plugin(
        f'from mmseg.datasets import {PLAIN}\n@DATASETS.register_module()\nclass Own({PLAIN}):\n'
        "    def __init__(self, **arguments):\n        super().__init__(img_suffix='.jpg', **arguments)\n"
    )
    project.datasets(type='Own', img_suffix='.jpg')


@crash('quoted-variable', 3652, quick=True)
def quoted_dataset_type(project):
    project.set('dataset_type', PLAIN)
    project.datasets(type='dataset_type')


@crash('unregistered-type', 78, 627, 1588, 1833, 3184, checked_as='')
def dataset_class_is_not_imported(project):
    project.datasets(type='NotImported')
    return lambda: project.dataset_class(NAMES)


@crash('unregistered-type', when=MAJOR)
def no_default_scope(project):
    del project.config['default_scope']


@crash('unregistered-type')
def backbone_of_another_package(project):
    mend = restoring(project)
    project.set('model.backbone', dict(type='mmpretrain.ConvNeXt' if MAJOR else 'mmcls.ConvNeXt'))
    return mend


@crash('config-version-mismatch')
def argument_of_the_other_version(project):
    own, other = ('scale', 'img_scale') if MAJOR else ('img_scale', 'scale')
    project.add_step({'type': 'Resize', other: (SIDE, SIDE)}, keys=[TRAIN])
    return lambda: project.step('Resize').update({own: project.step('Resize').pop(other)})


@crash('config-version-mismatch')
def step_of_the_other_version(project):
    mend = restoring(project)
    project.get(f'{TRAIN}.pipeline')[-1] = dict(type='Collect' if MAJOR else 'PackSegInputs')
    return mend


@crash('config-version-mismatch', when=MAJOR)
def whole_config_of_the_other_version(project):
    mend = restoring(project)
    project.set('data', dict(samples_per_gpu=2, train=dict(type='CustomDataset', img_dir='data/img/train')))
    for name in [name for name in project.config if name.startswith(('train_', 'val_', 'test_', 'optim', 'default_'))]:
        del project.config[name]
    return mend


@crash('missing-setting')
def mix_wrapper_without_a_pipeline(project):
    dataset = project.get(TRAIN)
    project.set(TRAIN, dict(type='MultiImageMixDataset', dataset=dataset))
    return lambda: project.set(f'{TRAIN}.pipeline', [])


@crash('missing-setting', when=MAJOR)
def no_val_cfg(project):
    del project.config['val_cfg']


@crash('loss-misconfigured')
def lovasz_with_its_defaults(project):
    project.set('model.decode_head.loss_decode', dict(type='LovaszLoss'))


@crash('head-input-mismatch')
def two_widths_for_one_input(project):
    project.set('model.decode_head.in_channels', [8, 4])
    return lambda: project.set('model.decode_head.in_channels', 4)


@crash('binary-head-misconfigured')
def two_channels_for_three_classes(project):
    project.set('model.decode_head.out_channels', 2)


@crash('workers-misconfigured', 1775, 2514)
def no_workers_to_keep(project):
    project.workers(0)
    if MAJOR:
        project.set('train_dataloader.persistent_workers', True)


@crash('unknown-metric')
def best_score_has_no_direction(project):
    project.set('val_evaluator.iou_metrics' if MAJOR else 'evaluation.metric', ['mFscore'])
    project.set(f'{BEST}.save_best', 'mFscore')


@crash('palette-length', 3285, when=MAJOR)
def palette_without_the_background(project):
    project.class_list(NAMES, [[255, 0, 0], [0, 255, 0]])
    return lambda: project.class_list(NAMES)


@crash('num-classes-mismatch', 3029, 3505, when=MAJOR)
def one_class_and_no_comma(project):
    project.class_list('water', [[0, 255, 255]])
    return lambda: project.class_list(NAMES)


@crash('unknown-class-name')
def own_names_on_another_dataset_class(project):
    project.dataset_class(('sky', 'car', 'bus'))
    return lambda: project.datasets(type=PLAIN)


@crash('pretrained-twice')
def weights_in_two_places(project):
    import torch

    torch.save({}, project.root / 'backbone.pth')
    project.set('model.pretrained', 'backbone.pth')
    project.set('model.backbone.pretrained', 'backbone.pth')


@crash('unreadable-checkpoint', checked_as='')
def pretrained_file_is_missing(project):
    project.set('model.pretrained', 'pretrain/mit_b5.pth')


@crash('unreadable-checkpoint', checked_as='')
def checkpoint_is_missing(project):
    project.set('load_from', 'checkpoints/pspnet.pth')


@crash('unreadable-checkpoint', checked_as='')
def checkpoint_is_a_web_page(project):
    import torch

    (project.root / 'pspnet.pth').write_text('<html>not found</html>')
    project.set('load_from', 'pspnet.pth')
    return lambda: torch.save({}, project.root / 'pspnet.pth')


@crash('empty-dataset')
def other_image_suffix(project):
    project.datasets(img_suffix='.png')
    return lambda: project.datasets(img_suffix='.jpg')


@crash('empty-dataset', quick=True)
@pytest.mark.each_version
def mistyped_folder_and_no_palette(project):
    mend = restoring(project)
    for key in (TRAIN, VAL, TEST):
        del project.get(f'{key}.metainfo' if MAJOR else key)['palette']
    project.set(f'{TRAIN}.data_prefix.img_path' if MAJOR else f'{TRAIN}.img_dir', 'imgs/train')
    return mend


@crash('empty-dataset')
def split_file_is_missing(project):
    project.set(f'{TRAIN}.ann_file' if MAJOR else f'{TRAIN}.split', 'train.txt')
    return lambda: (project.root / 'data/train.txt').write_text('0\n1\n2\n3\n')


def _resume_from(project, checkpoint):
    """mmseg 0.x cannot resume without a GPU."""
    import torch

    torch.save(checkpoint, project.root / 'old.pth')
    project.set('load_from', 'old.pth')
    project.flags = ['--resume']
    return project.flags.clear


@crash('checkpoint-not-resumable', 3213, when=MAJOR, checked_as='')
def resuming_from_published_weights(project):
    return _resume_from(project, dict(state_dict={}, meta=dict(epoch=0, iter=1)))


@crash('checkpoint-not-resumable', when=MAJOR, checked_as='')
def resuming_another_model(project):
    optimizer = dict(state={}, param_groups=[dict(params=[0])])
    hub = dict(log_scalars={}, runtime_info={}, resumed_keys={})
    return _resume_from(project, dict(state_dict={}, meta=dict(epoch=0, iter=1), message_hub=hub, optimizer=optimizer))


@crash('missing-setting')
def head_without_a_type(project):
    del project.get('model.auxiliary_head')['type']
    return lambda: project.set('model.auxiliary_head.type', 'FCNHead')


@crash('invalid-argument')
def size_in_the_wrong_form(project):
    project.step('RandomCrop')['crop_size'] = [SIDE, SIDE] if MAJOR else SIDE
    return lambda: project.step('RandomCrop').update(crop_size=(SIDE, SIDE))


@crash('invalid-argument')
def more_groups_than_channels(project):
    project.set('model.decode_head.norm_cfg', dict(type='GN', num_groups=32))
    return lambda: project.set('model.decode_head.norm_cfg.num_groups', 2)


@crash('invalid-argument')
def learning_rate_in_quotes(project):
    project.set(f'{OPTIMIZER}.lr', '1e-3')
    return lambda: project.set(f'{OPTIMIZER}.lr', 1e-3)


@crash('missing-setting', when=not MAJOR, checked_as='')
def validation_loss_of_a_repeated_dataset(project):
    project.set(TRAIN, dict(type='RepeatDataset', times=2, dataset=project.get(TRAIN)))
    project.set('workflow', [('train', 1), ('val', 1)])


@crash('empty-dataset')
def split_file_in_utf16(project):
    def save(encoding):
        (project.root / 'data/train.txt').write_text('0\n1\n2\n3\n', encoding=encoding)

    project.set(f'{TRAIN}.ann_file' if MAJOR else f'{TRAIN}.split', 'train.txt')
    save('utf-16')
    return lambda: save('utf-8')
