"""Behind custom code: valid runs stay unchanged, and bad labels are still found."""

import copy
import re
import shutil

import numpy as np
import pytest
import torch

from tests.harness.guarded import (
    custom_hook,
    halted,
    load_in_the_training_process,
    succeeded,
    trains_as_stock_does,
    unguarded,
)
from tests.harness.own_code import (
    head_per_task,
    only_head,
    own_preprocessor,
    own_wrapper,
    second_label_map,
    self_training,
)
from tests.harness.project import IS_OLD, LABELS, MAJOR, TRAIN, disc, stripes, with_stray
from tests.harness.support import assert_snapshot, codes

only_1x = pytest.mark.skipif(MAJOR == 0, reason='0.x has no preprocessor, and no data samples')
only_0x = pytest.mark.skipif(MAJOR == 1, reason='this is how 0.x packs labels')
CROSS_ENTROPY = 'F.cross_entropy(scores, labels, ignore_index=255)'
BAD = 'data/ann/train/4.png'


def spread_out(project, splits=('train',)):
    project.masks(lambda index: stripes(3, index) * 50, splits=splits)


def own_step_maps_a_long_class_list(project):
    project.class_list(tuple(f'fine{index}' for index in range(12)))
    project.masks(lambda index: stripes(12, index), splits=['train'])
    project.transform('Coarse', 'results[LABELS] = results[LABELS] % 3', keys=[TRAIN])
    project.hook(ignore=['class-never-seen'])


def own_head_with_more_channels(project):
    only_head(project, 'Hierarchy', 'F.cross_entropy(scores[:, :3], labels, ignore_index=255)', num_classes=7)


def own_head_remaps(project):
    spread_out(project)
    only_head(project, 'Dividing', 'F.cross_entropy(scores, labels // 50)')


def own_head_binarizes(project):
    project.binary()
    project.masks(disc)
    project.masks(lambda index: disc(index) * 255, splits=['train'])
    only_head(project, 'Dividing', 'F.cross_entropy(scores, labels // 255)')


def depth_head_beside_the_decode_head(project):
    model = copy.deepcopy(project.config['model'])
    only_head(project, 'Depth', 'scores.mean()')
    project.config['model'] = dict(model, auxiliary_head=dict(model['auxiliary_head'], type='Depth', num_classes=256))


def one_head_per_task(project):
    project.masks(lambda index: stripes(11, index), splits=['train'])
    head_per_task(project, (3, 6, 2), '(labels % 3, labels % 6, labels % 2)')


def wrapper_holds_the_segmentor(project):
    self_training(project)


def wrapper_around_the_segmentor_remaps(project):
    spread_out(project)
    self_training(project, 'labels // 50')


def wrapper_dataset_remaps(project):
    spread_out(project)
    own_wrapper(project, 'labels // 50')


def wrapper_dataset_uses_no_labels_of_its_target(project):
    shutil.copytree(project.root / 'data/ann/train', project.root / 'data/ann/target')
    project.save('ann/target/2.png', with_stray(stripes(3), 7))
    own_wrapper(project, target='ann/target')


def preprocessor_remaps(project):
    spread_out(project, ('train', 'val'))
    own_preprocessor(project, 'labels // 50')


def two_label_maps(project):
    second_label_map(project)
    for index in range(6):
        project.save(f'before/train/{index}.png', stripes(6, index))
    head_per_task(project, (3, 6), "(labels, get('gt_sem_seg_from'))")


def hook_replaces_a_marker(project):
    project.masks(lambda index: with_stray(stripes(3, index), 254), splits=['train'])
    maps = (
        "[sample.gt_sem_seg.data for sample in data_batch['data_samples']]"
        if MAJOR
        else 'runner.data_batch[LABELS].data'
    )
    custom_hook(
        project,
        f'def before_train_iter(self, runner, batch_idx=0, data_batch=None):\n    for labels in {maps}:\n'
        '        labels[labels == 254] = 255',
    )


def task_per_channel(project):
    """The second channel has five classes, and the others three."""
    channels = lambda index: np.dstack([stripes(3, index), stripes(5, index), stripes(3, index + 1)])  # noqa: E731
    project.masks(channels, splits=['train'])
    project.get(f'{TRAIN}.pipeline')[2:4] = [] if MAJOR else [dict(type='RandomFlip', prob=0)]
    head_per_task(project, (3, 5, 3), 'labels.reshape(-1, 32, 32, 3).unbind(-1)')
    if MAJOR:
        project.set('model.data_preprocessor', dict(type='SegDataPreProcessor', size_divisor=1))


def head_takes_colours_and_names_the_device(project):
    task_per_channel(project)
    project.set('model.decode_head', project.get('model.decode_head.heads.0'))
    project.config['model']['auxiliary_head'] = None
    project.simulate_gpu()
    loss = "F.cross_entropy(resized(scores, colours[..., 0]), colours[..., 0].to('cuda'))"
    only_head(project, 'Colours', f'(lambda colours: {loss})(labels.reshape(-1, 32, 32, 3))')


def channel_per_class_and_the_datasets_own_scores(project):
    project.masks(lambda index: np.eye(3, dtype=np.uint8)[stripes(3, index)])
    self_training(project, 'labels.argmax(-1)')
    project.plugin(
        'from mmseg.core import intersect_and_union\nfrom mmseg.datasets import CustomDataset\n'
        '@DATASETS.register_module()\nclass Channels(CustomDataset):\n    def pre_eval(self, predictions, indices):\n'
        '        labels = self.get_gt_seg_map_by_idx(indices[0]).argmax(-1)\n'
        '        return [intersect_and_union(predictions[0], labels, 3, 255)]\n'
    )
    project.datasets(type='Channels')
    project.set('evaluation.pre_eval', True)


def heads_under_another_name(project):
    """Built-in heads, in a segmentor that has no ``decode_head``."""
    project.plugin(
        'import torch\nfrom mmseg.models import EncoderDecoder\n@MODELS.register_module()\n'
        'class Tasks(EncoderDecoder):\n'
        '    def _init_decode_head(self, head):\n'
        '        self.decode_heads = torch.nn.ModuleDict(dict(only=MODELS.build(head)))\n'
        '        self.align_corners, self.num_classes, self.out_channels = False, 3, 3\n'
        '    with_decode_head = True\n'
        '    def _decode_head_forward_train(self, features, samples):\n'
        '        return self.decode_heads.only.loss(features, samples, None)\n'
        '    def encode_decode(self, images, metas):\n'
        '        return self.decode_heads.only.predict(self.extract_feat(images), metas, None)\n'
    )
    project.set('model.type', 'Tasks')


def smoothed_labels(project):
    holder = "results['data_samples'].gt_sem_seg.data" if MAJOR else 'results[LABELS]._data'
    project.binary()
    project.masks(disc)
    project.transform('Smooth', f'{holder} = {holder} * 0.9 + 0.05', 'PackSegInputs' if MAJOR else 'Collect', [TRAIN])
    only_head(project, 'Soft', 'F.binary_cross_entropy_with_logits(scores[:, 0], labels)')


WITH_NO_DOUBT = (
    own_head_with_more_channels,
    depth_head_beside_the_decode_head,
    wrapper_holds_the_segmentor,
    two_label_maps,
    heads_under_another_name,
)
VALID = [
    pytest.param(hook_replaces_a_marker, marks=pytest.mark.each_version),
    pytest.param(task_per_channel, marks=pytest.mark.each_version),
    pytest.param(head_takes_colours_and_names_the_device, marks=only_0x),
    pytest.param(channel_per_class_and_the_datasets_own_scores, marks=only_0x),
    pytest.param(heads_under_another_name, marks=only_1x),
    own_step_maps_a_long_class_list,
    own_head_with_more_channels,
    own_head_remaps,
    own_head_binarizes,
    depth_head_beside_the_decode_head,
    one_head_per_task,
    wrapper_holds_the_segmentor,
    wrapper_around_the_segmentor_remaps,
    wrapper_dataset_remaps,
    wrapper_dataset_uses_no_labels_of_its_target,
    pytest.param(preprocessor_remaps, marks=only_1x),
    pytest.param(two_label_maps, marks=only_1x),
]


@pytest.mark.parametrize('make', VALID)
def test_a_valid_run_is_unchanged_and_gets_at_most_one_warning_which_check_settles(project, make):
    make(project)
    findings = trains_as_stock_does(project)
    if make in WITH_NO_DOUBT:
        assert findings == []
    elif make is own_step_maps_a_long_class_list:
        assert [(item['code'], item['severity']) for item in findings] == [('num-classes-mismatch', 'warning')]
    else:
        assert [(item['code'], item['severity']) for item in findings] == [('labels-unchecked', 'warning')]
        assert '\n  mmseg-guard check my_config.py\n' in findings[0]['help']
    report = project.check()
    assert (codes(report), report.exit_status) == ([], 0)


def test_the_warning_about_doubtful_masks_and_its_silencing(project):
    own_head_remaps(project)
    output = succeeded(project.train())
    assert_snapshot('doubtful-masks', re.search(r'warning\[.*(?:\n  .*)*', output).group())
    project.hook(ignore=['labels-unchecked'])
    assert 'warning[' not in succeeded(project.train())
    project.save('ann/train/4.png', with_stray(stripes(3) * 50, 200))
    halted(project)


def test_a_step_with_its_own_generators_trains_as_without_the_hook(project):
    project.plugin(
        'import cv2\nSHARED = np.random.default_rng(1)\n@TRANSFORMS.register_module()\nclass Noise:\n'
        '    def __init__(self):\n        self.rng = np.random.RandomState(2)\n'
        '    def __call__(self, results):\n'
        '        drawn = int(cv2.randu(np.zeros(1), 0, 9)[0]) + SHARED.integers(9) + self.rng.randint(9)\n'
        "        results['img'] = results['img'] // 2 + np.uint8(drawn)\n        return results\n"
    )
    project.add_step('Noise', keys=[TRAIN])
    load_in_the_training_process(project)
    assert trains_as_stock_does(project) == []


def own_head(project):
    only_head(project, 'Plain', CROSS_ENTROPY)


def own_head_that_indexes(project):
    only_head(project, 'Gathering', '-scores.gather(1, labels[:, None]).mean()')


def heads_in_a_container(project):
    head_per_task(project, (3, 3), '(labels, labels)')


def preprocessor_keeps_labels(project):
    own_preprocessor(project, 'labels')


def sampler_indexes_before_the_loss(project):
    self_training(project)
    project.set('model.segmentor.decode_head.sampler', dict(type='OHEMPixelSampler', thresh=0.7, min_kept=10))
    if MAJOR:
        own_preprocessor(project, 'labels')


def own_step_makes_the_targets(project):
    """As Mask2Former for mmseg 0.x does: the head never reads the label map."""
    project.transform('ToIds', "results['ids'] = np.unique(results[LABELS]).tolist()", 'RandomFlip', [TRAIN])
    project.step('PackSegInputs' if MAJOR else 'Collect')['meta_keys'] = (
        'ids',
        'seg_map_path' if MAJOR else 'filename',
    )
    ids = 'sum((sample.ids for sample in samples), [])' if MAJOR else "sum((meta['ids'] for meta in metas), [])"
    only_head(project, 'Matching', f'scores[:, {ids}].mean()')


def own_head_with_one_hot(project):
    only_head(project, 'OneHot', '(scores * F.one_hot(labels, 3).permute(0, 3, 1, 2)).mean()')


def own_head_with_plain_indexing(project):
    only_head(project, 'Weighing', '(scores[:, 0] * scores.new_ones(3)[labels]).mean()')


def sample_is_a_list_of_crops(project):
    body = 'import copy\nreturn [results, copy.deepcopy(results)]'
    project.transform('Crops', body, after='PackSegInputs' if MAJOR else 'Collect', keys=[TRAIN])
    project.plugin(
        'from mmseg.models import EncoderDecoder\n@MODELS.register_module()\nclass FirstCrop(EncoderDecoder):\n'
        '    def train_step(self, crops, *rest, **named): return super().train_step(crops[0], *rest, **named)\n'
    )
    project.set('model.type', 'FirstCrop')


BEHIND = [
    own_head_with_one_hot,
    pytest.param(own_head_with_plain_indexing, marks=pytest.mark.every_stack),
    pytest.param(heads_under_another_name, marks=only_1x),
    sample_is_a_list_of_crops,
    sampler_indexes_before_the_loss,
    own_step_makes_the_targets,
    own_head,
    own_head_that_indexes,
    heads_in_a_container,
    wrapper_holds_the_segmentor,
    own_wrapper,
    pytest.param(preprocessor_keeps_labels, marks=only_1x),
]


@pytest.mark.parametrize('make', BEHIND)
def test_a_stray_id_is_found_by_check_and_at_its_step(project, make):
    make(project)
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    (finding,) = project.check().findings
    assert (finding.code, finding.severity, finding.files) == ('label-out-of-range', 'error', (BAD,))
    assert halted(project)['files'] == [BAD]


@pytest.mark.parametrize(
    'pretrained', [pytest.param(False, marks=pytest.mark.each_version), pytest.param(True, marks=only_0x)]
)
def test_beside_a_gpu_a_loss_that_names_the_device_halts_as_on_a_cpu(project, pretrained):
    only_head(project, 'Gathering', "-scores.gather(1, labels.to('cuda')[:, None]).mean()")
    if pretrained:
        torch.save({}, 'backbone.pth')
        project.set('model.pretrained', 'backbone.pth')
        project.hook(ignore=['weights-not-loaded'])
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    project.simulate_gpu()
    assert halted(project)['files'] == [BAD]
    checked = project.command('check', project.write())
    assert (checked.status, 'error[label-out-of-range]' in checked.output) == (1, True), checked.output


@pytest.mark.each_version
def test_a_stray_id_in_the_channel_of_one_task(project):
    task_per_channel(project)
    project.save('ann/train/4.png', np.dstack([stripes(3), with_stray(stripes(5), 9), stripes(3)]))
    (finding,) = project.check().findings
    assert (finding.code, finding.files, finding.found[:2]) == ('label-out-of-range', (BAD,), '9,')
    finding = halted(project)
    assert (finding['files'], finding['origin'][:14]) == ([BAD], 'channel 2 of 3')


@pytest.mark.parametrize('is_mmsegs', [True, False])
def test_a_stray_id_in_a_dataset_that_holds_its_arrays(project, is_mmsegs):
    base = ('BaseSegDataset' if MAJOR else 'CustomDataset') if is_mmsegs else 'object'
    project.plugin(
        f'import copy\nfrom mmseg.datasets import *\n@DATASETS.register_module()\nclass InMemory({base}):\n'
        '    def __init__(self, **arguments):\n'
        f'        files = DATASETS.get({project.get(TRAIN)["type"]!r})(**arguments)\n'
        '        vars(self).update(vars(files), samples=[files[index % 6] for index in range(30)])\n'
        '        vars(self).update(img_infos=[], data_list=[], serialize_data=False)\n'
        '    def __len__(self): return 30\n'
        '    def __getitem__(self, index): return copy.deepcopy(self.samples[4 if index == 29 else 0])\n'
    )
    project.get(TRAIN)['type'] = 'InMemory'
    assert codes(project.check()) == []
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    (finding,) = project.check().findings
    assert (finding.code, finding.files) == ('label-out-of-range', (f'sample 29 of {TRAIN}',))


@pytest.mark.parametrize('make', [own_head, lambda project: project.transform('Innocent', 'pass', keys=[TRAIN])])
def test_a_white_foreground_that_arrives_unchanged_halts(project, make):
    project.binary()
    project.masks(disc)
    project.masks(lambda index: disc(index) * 255, splits=['train'])
    make(project)
    assert len(halted(project, 'binary-mask-255')['files']) == 6


def test_padding_beside_a_step_that_binarizes_is_no_white_foreground(project):
    project.binary()
    project.masks(disc)
    project.masks(lambda index: disc(index) * 255, splits=['train'])
    project.transform('OnlyBackground', 'results[LABELS][:] = 0\nresults[LABELS][20:] = 255', keys=[TRAIN])
    assert [item['code'] for item in trains_as_stock_does(project)] == ['labels-unchecked']


@only_1x
def test_padding_that_a_custom_loss_does_not_leave_out_halts(project):
    own_head_that_indexes(project)
    project.iterations(6)
    project.save('img/train/4.jpg', np.zeros((24, 24, 3), np.uint8))
    project.save('ann/train/4.png', stripes(3, shape=(24, 24)))
    assert halted(project)['found'].startswith('255, where gather')


@only_1x
def test_validation_labels_are_read_where_the_metric_gets_them(project):
    self_training(project)
    project.save('ann/val/1.png', with_stray(stripes(3), 7))
    assert halted(project)['files'] == ['data/ann/val/1.png']


@pytest.mark.each_version
def test_smoothed_labels_are_no_fault(project):
    smoothed_labels(project)
    assert trains_as_stock_does(project) == []


def test_one_class_is_quoted_as_the_config_has_it(project):
    project.binary()
    project.masks(disc)
    project.heads(num_classes=1, threshold=0.5, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
    project.save('ann/train/4.png', with_stray(disc(), 7))
    assert project.check().errors[0].expected.startswith('0..1 (model.decode_head.num_classes=1)')
    project.hook(scan=None)
    assert 'num_classes=1)' in halted(project)['expected']


@pytest.mark.parametrize('make', [own_head_remaps, pytest.param(preprocessor_remaps, marks=only_1x)])
def test_a_value_that_the_remapping_misses_is_found(project, make):
    make(project)
    project.save('ann/train/4.png', with_stray(stripes(3) * 50, 200))
    project.hook(scan=None)
    assert BAD in halted(project)['files']
    assert [BAD in finding.files for finding in project.check().errors] == [True]


def test_labels_that_the_model_itself_spoils_halt_at_the_loss(project):
    self_training(project, 'labels + 1')
    finding = halted(project)
    assert finding['origin'].startswith('SelfTraining')
    assert finding['found'].startswith('3, where')


@only_1x
@pytest.mark.parametrize('scan', ['full', None])
def test_each_label_map_is_judged_against_its_own_head(project, scan):
    two_label_maps(project)
    project.hook(scan=scan)
    project.save('before/train/4.png', with_stray(stripes(6), 9))
    finding = halted(project)
    assert (finding['files'], finding['found'][:2]) == (['data/before/train/4.png'], '9 ')
    project.save('before/train/4.png', stripes(6))
    project.save('ann/train/4.png', with_stray(stripes(3), 4))
    assert halted(project)['files'] == [BAD]


def test_a_loss_that_cannot_be_watched_gives_a_warning(project):
    only_head(project, 'ByHand', '(scores[:, 0] - labels).abs().mean()')
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    findings = trains_as_stock_does(project)
    assert [(item['code'], item['severity'], item['files']) for item in findings] == [
        ('labels-unchecked', 'warning', [BAD])
    ]
    assert codes(project.check(), 'warning') == ['label-out-of-range']
    project.hook(scan=None)
    succeeded(project.train())
    assert project.saved_report()['findings'][0]['found'].startswith('a batch holds 7, which is no class')


def test_a_model_with_no_head_says_so_and_its_help_finds_the_label(project):
    self_training(project)
    project.plugin(
        f'from {"mmengine" if MAJOR else "mmcv"} import Config\n'
        "wrapper = MODELS.get('SelfTraining')\n@MODELS.register_module()\nclass Hidden(wrapper):\n"
        '    def __init__(self, text, **others):\n'
        '        super().__init__(Config(eval(text))._cfg_dict, **others)\n'
        "        self.parameter = self.student.backbone\n        hidden = self._modules.pop('student')\n"
        "        del self.teacher\n        vars(self)['student'] = hidden\n"
    )
    model = project.config['model']
    model.update(type='Hidden', text=repr(model.pop('segmentor')))
    checked = project.command('check', project.write())
    assert checked.status == 2, checked.output
    assert_snapshot('labels-unchecked', checked.output[checked.output.index('warning[') :].strip())
    assert [item['code'] for item in trains_as_stock_does(project)] == ['labels-unchecked']
    project.add_step(dict(type='LabelCheck', num_classes=3))
    project.hook(ignore=['labels-unchecked'])
    assert project.train().status == 0
    assert project.saved_report()['findings'] == []
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    assert halted(project)['files'] == [BAD]


def test_check_gives_no_verdict_on_a_dataset_that_it_cannot_read(project):
    project.plugin(
        '@DATASETS.register_module()\nclass Plain:\n    def __init__(self, **_): pass\n'
        '    def __len__(self): return 1\n    def __getitem__(self, index): return {}\n'
    )
    project.datasets(type='Plain')
    report = project.check()
    assert (codes(report), report.exit_status) == (['labels-unchecked'], 2)


def test_nested_class_weights_leave_the_labels_checked(project):
    project.get('model.decode_head.loss_decode').update(use_sigmoid=True, class_weight=[[[1.0]], [[2.0]], [[3.0]]])
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    assert codes(project.check()) == ['label-out-of-range']


@only_1x
def test_focal_loss_on_one_channel_is_left_to_the_gpu(project):
    project.binary()
    project.masks(disc)
    project.get('model.decode_head').update(out_channels=1, threshold=0.5, loss_decode=dict(type='FocalLoss'))
    assert project.check().errors == []


def test_an_oversized_head_does_not_hide_a_white_foreground(project):
    project.binary()
    project.heads(num_classes=19)
    project.masks(lambda index: disc(index) * 255)
    assert codes(project.check(), 'error') == ['binary-mask-255']


@pytest.mark.parametrize(('value', 'warnings'), [(1, ['pad-value-mismatch']), (0, [])], ids=['road', 'background'])
def test_padding_that_start_up_could_not_foresee_halts_at_its_batch(project, value, warnings):
    project.pad_value(value)
    project.transform('Shrink', "for key in ('img', LABELS): results[key] = results[key][:24, :24]", keys=[TRAIN])
    assert codes(project.check(), 'warning') == warnings
    finished = project.train()
    assert 'error[pad-value-mismatch]' in finished.output.rpartition('GuardError')[2], finished.output


@only_0x
def test_labels_as_a_plain_tensor_behind_to_tensor_name_the_file_and_the_step(project):
    pipeline = project.get(f'{TRAIN}.pipeline')
    pipeline[-2:-1] = [dict(type='ImageToTensor', keys=['img']), dict(type='ToTensor', keys=[LABELS])]
    body = 'results[LABELS] = results[LABELS].long()[None]\n'
    body += "if results['filename'].endswith('4.jpg'): results[LABELS][0, 3, 3] = 9"
    project.transform('Tensors', body, after='ToTensor', keys=[TRAIN])
    project.step('RandomFlip')['prob'] = 0
    project.hook(scan=None)
    finding = halted(project)
    assert finding['files'] == [BAD]
    assert finding['origin'].startswith('Tensors')


@pytest.mark.skipif(MAJOR == 1 or IS_OLD, reason='only 0.30 needs custom_classes')
def test_a_label_map_that_is_never_applied(project):
    project.plugin(
        'from mmseg.datasets import CustomDataset\n@DATASETS.register_module()\nclass Mapped(CustomDataset):\n'
        "    CLASSES, PALETTE = ('a', 'b', 'c'), [[0, 0, 0]] * 3\n"
        '    def __init__(self, classes, palette, **others):\n'
        '        super().__init__(**others)\n        self.label_map = {0: 0, 50: 1, 100: 2}\n'
    )
    project.datasets(type='Mapped')
    spread_out(project)
    assert codes(project.check()) == ['label-out-of-range']
    assert project.train(config=unguarded(project)).status == 1
