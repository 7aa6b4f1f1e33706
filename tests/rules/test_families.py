"""Shrunken copies of upstream's own configs: no false halt on clean data, and no missed label."""

import os

import pytest

from tests.harness.project import HAS_ALBU, HAS_MMDET, IS_ONEDL, MAJOR, TRAIN, stripes, with_stray
from tests.harness.runs import TOOLS
from tests.harness.support import codes

pytestmark = pytest.mark.skipif(MAJOR == 0 or IS_ONEDL, reason='these are the configs of the official 1.x')
SIZE = (64, 64)
# Sizes that cost time. The heads' structure and losses stay as upstream wrote them.
_SMALLER = {'num_blocks': (1,), 'num_modules': 1, 'num_points': 256, 'feedforward_channels': 32, 'num_queries': 10}


def shrunk(value, name=''):
    if isinstance(value, list):
        return [shrunk(item, name) for item in value]
    if not isinstance(value, dict):
        return value
    part = {key: shrunk(item, key) for key, item in value.items() if key not in ('pretrained', 'init_cfg')}
    if part.get('type') == 'SyncBN':
        part['type'] = 'BN'
    for key in set(part) & set(_SMALLER):
        part[key] = (1,) * len(part[key]) if key == 'num_blocks' else _SMALLER[key]
    if 'num_layers' in part:
        part['num_layers'] = 1 if isinstance(part['num_layers'], int) else [1] * len(part['num_layers'])
    return part


def adopt(project, name):
    from mmengine import Config

    model = shrunk(Config.fromfile(TOOLS.parent / 'configs' / name).to_dict()['model'])
    model['data_preprocessor']['size'] = SIZE
    model['test_cfg'] = dict(mode='whole')
    classes = 2 if 'unet' in name else 19 if 'cityscapes' in name else 150
    project.config['model'] = model
    project.class_list(tuple(f'class{index}' for index in range(classes)))
    project.images(shape=SIZE)
    project.masks(lambda index: with_stray(stripes(min(classes, 4), index, SIZE), 255))
    project.step('RandomCrop')['crop_size'] = SIZE
    project.config['default_hooks']['checkpoint'] = None
    project.hook(ignore=['class-never-seen'])
    return classes


def trains_clean_and_halts_on_a_planted_label(project, classes, config=None, shape=SIZE, warnings=()):
    clean = project.train(config=config)
    assert clean.status == 0, clean.output
    report = project.saved_report()
    assert [finding['code'] for finding in report['findings']] == list(warnings)
    assert not [line for line in report['skipped'] if 'model.' in line]
    assert project.saved_skips('crashed') == []
    planted = stripes(min(classes, 3), 0, shape)
    # Label N is the one that Mask2Former and Dice would swallow in silence.
    planted[4:-4, 4:-4] = classes
    project.save('ann/train/2.png', planted)
    project.hook(scan=None)
    project.write()
    bad = project.train(config=config)
    assert bad.status == 1, bad.output
    finding = project.saved_report()['findings'][0]
    files = list(map(os.path.relpath, finding['files']))
    assert (finding['code'], files) == ('label-out-of-range', ['data/ann/train/2.png'])


MASK2FORMER = 'mask2former/mask2former_r50_8xb2-90k_cityscapes-512x1024.py'


@pytest.mark.parametrize(
    'name',
    [
        'ocrnet/ocrnet_hr18s_4xb2-40k_cityscapes-512x1024.py',
        'segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py',
        pytest.param(MASK2FORMER, marks=pytest.mark.skipif(not HAS_MMDET, reason='needs mmdet')),
        pytest.param('pspnet/pspnet_r18-d8_4xb2-80k_cityscapes-512x1024.py', marks=pytest.mark.slow),
        pytest.param('stdc/stdc1_4xb12-80k_cityscapes-512x1024.py', marks=pytest.mark.slow),
        pytest.param('knet/knet-s3_r50-d8_fcn_8xb2-adamw-80k_ade20k-512x512.py', marks=pytest.mark.slow),
        pytest.param('unet/unet-s5-d16_fcn_4xb4-ce-1.0-dice-3.0-40k_drive-64x64.py', marks=pytest.mark.slow),
    ],
    ids=lambda name: name.split('/')[0],
)
def test_family(project, name):
    warnings = ['loss-trains-on-ignored'] if 'dice' in name else []
    trains_clean_and_halts_on_a_planted_label(project, adopt(project, name), warnings=warnings)


def test_pidnet_as_shipped_is_faulty_and_trains_once_fixed(project):
    classes = adopt(project, 'pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py')
    project.add_step(dict(type='GenerateEdge', edge_width=4), after='RandomFlip')
    assert codes(project.check()) == ['class-weight-with-ignore']
    assert project.fix().status == 0
    trains_clean_and_halts_on_a_planted_label(project, classes, 'fixed/config.py')


@pytest.mark.slow
@pytest.mark.skipif(not HAS_MMDET, reason='needs mmdet')
def test_mask2former_needs_one_more_weight_than_classes(project):
    adopt(project, MASK2FORMER)
    project.class_list(('a', 'b', 'c', 'd'))
    project.get('model.decode_head').update(num_classes=4)
    project.set('model.decode_head.loss_cls.class_weight', [1.0] * 4)
    (finding,) = project.check().findings
    assert (finding.code, finding.expected) == ('class-weight-length', '5 (4 classes, and "no object")')
    assert 'class_weight to [1.0] * 4 + [0.1]' in finding.help
    assert project.fix('--unsafe').status == 0
    assert project.train(config='fixed/config.py').status == 0


def test_mosaic(project):
    inner = project.get(TRAIN)
    mosaic = [
        dict(type='RandomMosaic', prob=1, img_scale=(32, 32)),
        dict(type='Resize', scale=(32, 32)),
        inner['pipeline'][-1],
    ]
    project.set(
        TRAIN, dict(type='MultiImageMixDataset', dataset=dict(inner, pipeline=inner['pipeline'][:2]), pipeline=mosaic)
    )
    trains_clean_and_halts_on_a_planted_label(project, 3, shape=(32, 32))
    project.set(f'{TRAIN}.pipeline.0.seg_pad_val', -100)
    assert 'which uint8 labels wrap to 156' in project.check(data=False).errors[0].found


@pytest.mark.skipif(not HAS_ALBU, reason='needs albumentations')
def test_albu(project):
    rotate = dict(type='Rotate', limit=20, border_mode=0, mask_value=255, p=1)
    project.add_step(dict(type='Albu', transforms=[dict(type='HorizontalFlip'), rotate]), keys=[TRAIN])
    trains_clean_and_halts_on_a_planted_label(project, 3, shape=(32, 32))
    del project.step('Albu')['transforms'][1]['mask_value']
    assert codes(project.check(data=False), 'warning') == ['pad-value-mismatch']


@pytest.mark.parametrize(
    'name, expected',
    [
        ('vpd/vpd_sd_4xb8-25k_nyu-480x480.py', []),
        ('ddrnet/ddrnet_23-slim_in1k-pre_2xb6-120k_cityscapes-1024x1024.py', []),
        ('ann/ann_r101-d8_4xb4-20k_voc12aug-512x512.py', []),
        ('san/san-vit-b16_coco-stuff164k-640x640.py', []),
        ('san/san-vit-b16_pascal_context-640x640.py', ['class-weight-length']),
        ('upernet/upernet_r18_4xb4-80k_ade20k-512x512.py', ['pad-size-missing']),
    ],
)
def test_shipped_configs_without_data(project, name, expected):
    assert codes(project.check(TOOLS.parent / 'configs' / name, data=False)) == expected
