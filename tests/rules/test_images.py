"""Images as the model receives them, and the dataset as a whole, against the real loaders."""

import re
import shutil

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from mmseg_guard.render.text import render_finding, render_findings
from tests.harness.advice import follow
from tests.harness.project import FILES, IS_ONEDL, LABELS, MAJOR, NAMES, SIDE, TEST, TRAIN, VAL, stripes
from tests.harness.scenes import save_scenes
from tests.harness.support import assert_snapshot, codes

IMAGENET = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
SWAP = 'bgr_to_rgb' if MAJOR else 'to_rgb'
CASES = []


def case(code=None, severity='error'):
    """With no code, a near miss. The function may return what the user does where the help is no config edit."""

    def add(make):
        CASES.append(pytest.param(make, code, severity, id=make.__name__))
        return make

    return add


def normalize(project, **arguments):
    if MAJOR:
        project.get('model.data_preprocessor').update(arguments)
        return
    project.step('Normalize').update(arguments)
    for key in (VAL, TEST):
        project.get(f'{key}.pipeline.1.transforms.2').update(arguments)


def loader(project, **arguments):
    for key in (TRAIN, VAL, TEST):
        project.step('LoadImageFromFile', key).update(arguments)


def write_images(project, bands, dtype, top, suffix='.tif', **options):
    """Each band has its own mean, so that their order shows."""
    random = np.random.RandomState(1)
    for split, files in FILES.items():
        folder = project.root / 'data/img' / split
        shutil.rmtree(folder)
        folder.mkdir()
        for index in range(files):
            pixels = (random.rand(SIDE, SIDE, bands) * top * np.linspace(1, 0.5, bands)).astype(dtype).squeeze()
            if suffix == '.tif':
                kind = {'photometric': 'rgb' if bands == 3 else 'minisblack', 'planarconfig': 'contig', **options}
                tifffile.imwrite(folder / f'{index}.tif', pixels, **(kind if bands > 1 else {}))
            else:
                Image.fromarray(pixels).save(folder / f'{index}{suffix}')
    project.datasets(img_suffix=suffix)
    normalize(project, **IMAGENET, **{SWAP: True})


def per_band(number, bands):
    """The onedl fork takes only one mean or three."""
    return [number] * (1 if IS_ONEDL else bands)


def four_channels(project):
    project.set('model.backbone.in_channels', 4)
    normalize(project, mean=per_band(100, 4), std=per_band(60, 4), **{SWAP: False})


def with_nan(project, index=3):
    write_images(project, 3, np.float32, 255)
    loader(project, color_type='unchanged')
    path = project.root / f'data/img/train/{index}.tif'
    pixels = tifffile.imread(path)
    pixels[5:7, 9] = np.nan
    tifffile.imwrite(path, pixels, photometric='rgb')


def replace_nan(project, line="results['img'] = np.nan_to_num(results['img'])"):
    project.transform('NoNan', line, after='LoadImageFromFile')


@case('image-range', 'warning')
def twelve_bits_in_a_tiff(project):
    write_images(project, 3, np.uint16, 4095)


@case('image-range', 'warning')
def twelve_bits_in_a_grey_png(project):
    write_images(project, 1, np.uint16, 4095, '.png')


@case('image-range')
def eight_bits_in_a_deep_file(project):
    write_images(project, 3, np.uint16, 120)


@case()
def all_sixteen_bits_used(project):
    write_images(project, 3, np.uint16, 65535)


@case()
def dark_photos(project):
    write_images(project, 3, np.uint8, 25)


@case('image-range', 'warning')
def deep_values_with_imagenets_mean(project):
    write_images(project, 3, np.uint16, 4095)
    loader(project, color_type='unchanged', to_float32=True)


@case('image-range', 'warning')
def fractions_with_imagenets_mean(project):
    write_images(project, 3, np.float32, 1)
    loader(project, color_type='unchanged')


@case('image-range', 'warning')
def torchvisions_mean(project):
    normalize(project, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])


@case('image-range', 'warning')
def only_validation_is_stored_as_fractions(project):
    def store(top):
        for index in range(FILES['val']):
            pixels = np.random.RandomState(10 + index).rand(SIDE, SIDE, 3) * top
            tifffile.imwrite(project.root / f'data/img/val/{index}.tif', pixels.astype(np.float32), photometric='rgb')

    write_images(project, 3, np.float32, 255)
    loader(project, color_type='unchanged')
    store(1)
    return lambda finding: store(255)


@case()
def caffes_mean_with_no_scaling(project):
    normalize(project, mean=[103.53, 116.28, 123.675], std=[1, 1, 1])


@case()
def deep_values_that_the_user_scales(project):
    deep_values_with_imagenets_mean(project)
    project.transform('Scale', "results['img'] = results['img'] / 16", after='LoadImageFromFile')


@case('image-range')
def deep_values_through_photometric_distortion(project):
    deep_values_with_imagenets_mean(project)
    project.add_step('PhotoMetricDistortion', 'RandomFlip', [TRAIN])

    def mend(finding):
        follow(project, finding.help)
        project.get(f'{TRAIN}.pipeline').remove({'type': 'PhotoMetricDistortion'})

    return mend


@case()
def photos_through_photometric_distortion(project):
    normalize(project, **IMAGENET)
    project.add_step('PhotoMetricDistortion', 'RandomFlip', [TRAIN])


@case('image-channels')
def four_bands_and_the_default_loader(project):
    write_images(project, 4, np.uint8, 255)
    project.set('model.backbone.in_channels', 4)


@case('image-channels')
def four_deep_bands_read_unchanged(project):
    write_images(project, 4, np.uint16, 4095)
    four_channels(project)
    loader(project, color_type='unchanged', to_float32=True)


@case('image-channels')
def six_means_for_rgb(project):
    normalize(project, mean=[100] * 6, std=[60] * 6)


@case('image-channels', 'warning')
def a_band_that_nobody_reads(project):
    write_images(project, 4, np.uint8, 255, photometric='rgb')


@case('image-channels')
def one_grey_file_among_photos_read_unchanged(project):
    loader(project, color_type='unchanged')
    project.save('img/train/5.jpg', stripes(3) * 90)


@case()
def six_bands_read_by_tifffile(project):
    write_images(project, 6, np.uint8, 255)
    loader(project, color_type='unchanged', imdecode_backend='tifffile')
    project.set('model.backbone.in_channels', 6)
    normalize(project, mean=per_band(100, 6), std=per_band(60, 6), **{SWAP: False})


@case()
def transparency_is_no_band(project):
    write_images(project, 4, np.uint8, 255, '.png')


@case()
def a_backbone_that_picks_its_channels(project):
    project.plugin(
        'from mmseg.models import UNet\n@MODELS.register_module()\nclass Picky(UNet):\n'
        '    def forward(self, x):\n        return super().forward(x[:, :2])\n'
    )
    project.get('model.backbone').update(type='Picky', in_channels=2)


@case('non-finite-image')
def nan_as_no_data(project):
    with_nan(project)
    return lambda finding: replace_nan(project, re.search('(?m)^  (.*)', finding.help).group(1))


@case()
def nan_that_the_user_replaces(project):
    with_nan(project)
    replace_nan(project)


@case('non-finite-image')
def a_std_of_zero(project):
    normalize(project, mean=[128] * 3, std=[64, 0, 64])


def rename(project, old, new):
    for index in range(2, FILES['train']):
        path = project.root / f'data/img/train/{index}{old}'
        path.rename(path.with_suffix(new))


@case('unused-files', 'warning')
def upper_case_endings(project):
    rename(project, '.jpg', '.JPG')
    return lambda finding: rename(project, '.JPG', '.jpg')


@case('unused-files', 'warning')
def masks_with_no_image(project):
    project.save('ann/train/9.png', stripes(3))
    return lambda finding: (project.root / 'data/ann/train/9.png').unlink()


@case()
def a_split_file_chooses(project):
    (project.root / 'data/some.txt').write_text('0\n1\n2\n')
    project.get(TRAIN)['ann_file' if MAJOR else 'split'] = 'some.txt'


@case()
def other_maps_beside_the_masks(project):
    project.datasets(seg_map_suffix='_ids.png')
    project.masks(lambda index: stripes(3, index), '_ids.png')
    project.save('ann/train/0_color.png', stripes(3))
    project.save('img/train/preview.png', stripes(3))


@case('split-overlap', 'warning')
def copies_in_validation(project):
    shutil.copy(project.root / 'data/img/train/4.jpg', project.root / 'data/img/val/1.jpg')
    return lambda finding: [(project.root / 'data' / name).unlink() for name in ('img/val/1.jpg', 'ann/val/1.png')]


def folders(project, keys, images, masks):
    for key in keys:
        named = dict(data_prefix=dict(img_path=images, seg_map_path=masks))
        project.get(key).update(named if MAJOR else dict(img_dir=images, ann_dir=masks))


@case('split-overlap', 'warning')
def one_folder_for_both_splits(project):
    folders(project, (VAL, TEST), 'img/train', 'ann/train')
    return lambda finding: folders(project, (VAL, TEST), 'img/val', 'ann/val')


@case()
def blank_tiles_in_both_splits(project):
    for split in FILES:
        project.save(f'img/{split}/0.jpg', np.zeros((SIDE, SIDE, 3), np.uint8))
        project.save(f'ann/{split}/0.png', np.zeros((SIDE, SIDE), np.uint8))


@case()
def masks_that_fit(project):
    shutil.rmtree(project.root / 'data')
    for split, seeds in (('train', range(8)), ('val', range(20, 22))):
        save_scenes(project.root / 'data/img' / split, project.root / 'data/ann' / split, seeds, (64, 64), '.jpg')
    project.evaluate_at((64, 64))


def mirror(project):
    for path in (project.root / 'data/ann').rglob('*.png'):
        Image.fromarray(np.asarray(Image.open(path))[:, ::-1]).save(path)


@case('mask-misaligned', 'warning')
def mirrored_masks(project):
    masks_that_fit(project)
    mirror(project)
    return lambda finding: mirror(project)


@case('mask-misaligned', 'warning')
def the_mask_folder_as_image_folder(project):
    folders(project, [TRAIN], 'ann/train', 'ann/train')
    project.get(TRAIN)['img_suffix'] = '.png'
    return lambda finding: (folders(project, [TRAIN], 'img/train', 'ann/train'), project.get(TRAIN).pop('img_suffix'))


@case('class-order-mismatch', 'warning')
def validation_lists_the_classes_in_reverse(project):
    project.set(f'{VAL}.metainfo.classes' if MAJOR else f'{VAL}.classes', NAMES[::-1])


@case('class-order-mismatch')
def validation_renumbers_the_classes(project):
    project.dataset_class(NAMES)
    validation_lists_the_classes_in_reverse(project)


def checkpoint(project, names, **options):
    meta = dict(dataset_meta=dict(classes=names)) if MAJOR else dict(CLASSES=names)
    torch.save(dict(meta=meta, state_dict=torch.nn.Conv2d(1, 1, 1).state_dict()), 'old.pth', **options)
    project.config['load_from'] = 'old.pth'


@case('class-order-mismatch', 'warning')
def a_checkpoint_in_another_order(project):
    checkpoint(project, NAMES[::-1], _use_new_zipfile_serialization=bool(MAJOR))
    return lambda finding: project.class_list(eval(re.search(r'\(.*\)', finding.help).group()))


@case()
def a_checkpoint_of_other_classes(project):
    checkpoint(project, ('background', 'tree', 'car'))


def steady(text):
    """Codecs differ by a level between builds."""
    return re.sub(r'(?<![\w.\[])-?\d+\.\d+(e[+-]\d+)?|(?<=\[)\d+\.\d+|(?<=score is )\d+|(?<=way, and )-?\d+', '#', text)


@pytest.mark.parametrize(('make', 'code', 'severity'), CASES)
def test_check_names_the_cause_and_its_help_ends_clean(project, make, code, severity):
    mend = make(project)
    report = project.check()
    told = [(finding.code, finding.severity) for finding in report.findings]
    assert told == ([(code, severity)] if code else []), render_findings(report.findings)
    assert report.crashed == []
    assert 'the channels of the images' in report.checked
    if code:
        (finding,) = report.findings
        text = steady(render_finding(finding).replace(str(project.root), '<project>'))
        stack = 'onedl' if IS_ONEDL and code == 'image-channels' else f'mmseg{MAJOR}'
        assert_snapshot(f'{stack}/images/{make.__name__}', text)
        mend(finding) if mend else follow(project, finding.help)
        after = project.check(rehearse=code.startswith('image-'))
        assert codes(after) == [] and after.crashed == [], render_findings(after.findings)


@pytest.mark.parametrize(('bands', 'dtype'), [(3, np.uint16), (4, np.uint16), (6, np.float32)])
def test_the_pasted_numbers_give_the_real_model_a_mean_of_0_and_a_std_of_1(project, bands, dtype):
    write_images(project, bands, dtype, 4095)
    loader(project, **(dict(imdecode_backend='tifffile') if bands == 6 else {}))
    follow(project, project.check().findings[0].help)
    project.plugin(
        'import torch\nfrom mmseg.models import UNet\n@MODELS.register_module()\nclass Spy(UNet):\n'
        "    def forward(self, x):\n        torch.save(x, 'seen.pt')\n        return super().forward(x)\n"
    )
    project.set('model.backbone.type', 'Spy')
    assert project.train().status == 0
    seen = torch.load('seen.pt')
    assert seen.shape[1] == bands
    axes = (0, 1, 2, 3) if IS_ONEDL and bands != 3 else (0, 2, 3)
    assert seen.mean(axes).abs().max() < 0.15 and (seen.std(axes) - 1).abs().max() < 0.1


@pytest.mark.every_stack
def test_the_hook_names_the_image_behind_a_nan_loss_and_halts(project):
    with_nan(project)
    project.hook(scan=None)
    project.iterations(12)
    run = project.train()
    assert run.status == 1 and 'learning rate' not in run.output, run.output
    finding = project.saved_report()['findings'][0]
    assert finding['code'] == 'non-finite-image'
    assert [path[-15:] for path in finding['files']] == ['img/train/3.tif']


def test_the_hook_halts_at_the_start_on_an_image_of_its_sample(project):
    four_deep_bands_read_unchanged(project)
    run = project.train()
    assert run.status == 1 and 'error[image-channels]' in run.output, run.output
    assert not re.search(r'Iter(\(train\))? \[', run.output)


def test_deep_finds_what_the_sample_misses(project):
    from mmseg_guard.check import diagnose_config
    from mmseg_guard.checks.options import Options

    with_nan(project, index=5)
    sampled = diagnose_config(project.write(), Options(images=2))
    assert codes(sampled) == [] and any('--deep' in line for line in sampled.skipped)
    deep = diagnose_config(project.write(), Options(images=None))
    assert codes(deep) == ['non-finite-image'] and not any('--deep' in line for line in deep.skipped)


def test_tracing_leaves_a_steps_state_alone(project):
    project.plugin(
        'CALLS = []\n@TRANSFORMS.register_module()\nclass Counts:\n'
        f'    def __call__(self, results):\n        CALLS.append(results[{LABELS!r}])\n        return results\n'
    )
    project.add_step('Counts', keys=[TRAIN])
    assert 'the channels of the images' in project.check().checked
    assert __import__(project.config['custom_imports']['imports'][-1]).CALLS == []


@pytest.mark.every_stack
@pytest.mark.parametrize('channels', [2, pytest.param(1, marks=pytest.mark.slow)])
def test_the_class_weights_of_the_summary_train_beside_ignored_pixels(project, channels):
    def rare(index):
        mask = np.zeros((SIDE, SIDE), np.uint8)
        mask[0], mask[9, 9] = 255, index == 0
        return mask

    project.binary()
    project.masks(rare)
    if channels == 1:
        project.heads(out_channels=1, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
    split = project.check().splits[0]
    assert (split.empty_masks, split.masks_with[1], split.class_weights) == (5, 1, (1.0, 50.0))
    follow(project, split.notes[-1])
    assert len(project.check().splits[0].notes) == len(split.notes) - 1
    run = project.train()
    assert run.status == 0, run.output
