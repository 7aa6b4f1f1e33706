"""Inputs on which `fix` once reported success with wrong labels. The real loader must give the true ones."""

import json
import unicodedata

import numpy as np
import pytest
import tifffile
from PIL import Image

from mmseg_guard.openmmlab import config
from mmseg_guard.rehearsal import sandbox
from mmseg_guard.render.text import render_findings
from tests.harness.advice import commands
from tests.harness.folders import command
from tests.harness.loaded import loaded_labels, wrong_share
from tests.harness.pictures import COLORS, in_palette, looked_up, palette_image
from tests.harness.project import FILES, IS_OLD, IS_ONEDL, MAJOR, NAMES, TEST, TRAIN, VAL, disc, stripes, with_stray
from tests.harness.runs import TOOLS, run_script
from tests.harness.support import assert_snapshot, codes

pytestmark = pytest.mark.skipif(IS_OLD or IS_ONEDL, reason='one release of mmseg 0.x and one of 1.x are enough')
BLACK, WHITE = [0, 0, 0], [255, 255, 255]
TTA = [
    dict(type='LoadImageFromFile'),
    dict(type='TestTimeAug', transforms=[[dict(type='LoadAnnotations')], [dict(type='PackSegInputs')]]),
]


@pytest.fixture
def project(project, monkeypatch):
    # These take most of the time, and have no say in the labels.
    monkeypatch.setattr(config, 'require_registered', lambda *_, **__: None)
    monkeypatch.setattr(sandbox, 'CAN_FORK', False)
    if MAJOR:
        project.config['tta_pipeline'] = TTA
    return project


def truth(make):
    return {split: np.stack([make(index) for index in range(masks)]) for split, masks in FILES.items()}


def three(index):
    return stripes(3, index)


def fix(project, *flags):
    status, out, err = command('fix', project.write(), '--out', 'fixed', '--no-rehearse', *flags)
    return status, out + err


def assert_repaired(project, make, *flags):
    status, output = fix(project, *flags)
    assert status == 0, output
    assert wrong_share(truth(make)) == 0
    return output


def assert_asks(project):
    """The commands that `fix` offers, which are those of `check`."""
    status, output = fix(project, '--unsafe')
    assert status == 1 and not (project.root / 'fixed/config.py').exists(), output
    offered = [[word for word in words if word != '--no-rehearse'] for words in commands(output)]
    assert offered[:2] == commands(render_findings(project.check().findings))[:2]
    return [words[4:] for words in offered]


def table(project, text):
    (project.root / 'table.txt').write_text(text, encoding='utf-8')
    return '--colors', 'table.txt'


@pytest.mark.parametrize('told_by', ['palette', 'table', 'table against the palette', 'map against the table'])
def test_black_on_white(project, told_by):
    project.classes(
        ('paper', 'ink'), {'palette': [WHITE, BLACK], 'table against the palette': [BLACK, WHITE]}.get(told_by)
    )
    project.masks(lambda index: np.array([WHITE, BLACK], np.uint8)[disc(index)])
    flags = () if told_by == 'palette' else table(project, 'ink:0,0,0::\npaper:255,255,255::')
    if told_by == 'map against the table':
        flags = (*table(project, 'paper:0,0,0::\nink:255,255,255::'), '--map', '#ffffff=paper', '--map', '0,0,0=ink')
    assert_repaired(project, disc, *flags)


@pytest.mark.parametrize('mode', ['RGB', 'L'])
def test_greys_in_the_order_of_a_table(project, mode):
    project.masks(lambda index: Image.fromarray(np.array([0, 2, 1], np.uint8)[three(index)]).convert(mode))
    assert_repaired(project, three, *table(project, 'r,g,b,id\n0,0,0,0\n2,2,2,1\n1,1,1,2'))


def test_palette_files_that_swap_two_indexes(project):
    project.masks(lambda index: in_palette(three(index), COLORS, (0, 2, 1) if index % 2 else (0, 1, 2)))
    assert codes(project.check()) == ['palette-mismatch']
    assert_repaired(project, three, *assert_asks(project)[0])
    assert_repaired(project, three, *table(project, 'background:0,0,0::\nroad:255,0,0::\ntree:0,255,255::'))


def test_the_same_ids_in_other_colours_are_no_mismatch(project):
    project.masks(
        lambda index: in_palette(three(index), COLORS, (0, 1, 2)) if index % 2 else palette_image(three(index))
    )
    assert codes(project.check()) == []


def test_a_split_whose_pipeline_puts_its_indexes_right_is_no_mismatch(project):
    project.masks(lambda index: in_palette(three(index), COLORS, (0, 1, 2)), splits=('train',))
    project.masks(lambda index: in_palette(three(index), COLORS, (0, 2, 1)), splits=('val',))
    assert codes(project.check()) == ['palette-mismatch']
    loader = 'LoadAnnotations' if MAJOR else 'LoadImageFromFile'
    project.add_step(dict(type='RemapLabels', mapping={1: 2, 2: 1}), after=loader, keys=(VAL, TEST))
    assert codes(project.check()) == []


def test_palette_files_in_another_order_than_the_datasets_palette(project):
    project.classes(NAMES, COLORS)
    project.masks(lambda index: in_palette(three(index), COLORS, (0, 2, 1)))
    assert codes(project.check(), 'warning') == codes(project.check()) == ['palette-mismatch']
    assert fix(project)[0] == 1
    assert_repaired(project, three, '--unsafe')


def test_a_cityscapes_subset_with_a_table_by_name(project):
    colors = {'road': (128, 64, 128), 'building': (70, 70, 70), 'car': (0, 0, 142), 'sky': (70, 130, 180)}
    project.images('_leftImg8bit.png')
    project.masks(looked_up(list(colors.values()), 4), '_gtFine_labelTrainIds.png')
    project.datasets(type='CityscapesDataset')
    project.classes(('road', 'building', 'car'))
    flags = table(project, json.dumps(colors))
    assert_repaired(project, lambda index: np.array([0, 1, 2, 255])[stripes(4, index)], *flags)


def test_white_foreground_beside_tagged_no_data(project):
    project.binary()
    project.datasets(seg_map_suffix='.tif')
    for split, masks in truth(lambda index: with_stray(disc(index), 2)).items():
        for index, mask in enumerate(masks):
            stored = np.array([0, 255, -9999], np.int16)[mask]
            tags = [(42113, 's', 0, '-9999', True)]
            tifffile.imwrite(project.root / f'data/ann/{split}/{index}.tif', stored, extratags=tags)
    assert_repaired(project, lambda index: with_stray(disc(index), 255))


def test_empty_tiles_with_a_border_of_255(project):
    def tile(index):
        return disc() if index == 0 else np.pad(np.zeros((26, 29), np.uint8), ((0, 6), (0, 3)), constant_values=255)

    project.binary()
    project.masks(tile)
    report = project.check()
    assert not report.errors
    assert 'nothing needs fixing' in assert_repaired(project, tile, '--unsafe')
    assert_repaired(project, lambda index: tile(index) > 0, *commands(report.findings[0].help)[0][4:])


def test_the_users_word_on_255_stands_against_a_finding(project):
    def tile(index):
        return disc(index) * (255 if index else 1)

    project.binary()
    project.masks(tile)
    assert codes(project.check(), 'error') == ['binary-mask-255']
    assert_repaired(project, tile, '--map', '255=ignore')


@pytest.mark.parametrize('choice, label', [(0, 255), (1, 0)])
def test_transparent_black_is_asked_about(project, choice, label):
    project.classes(NAMES, COLORS)
    project.masks(looked_up([*([*color, 255] for color in COLORS), [0, 0, 0, 0]], 4))
    assert_repaired(project, lambda index: np.array([0, 1, 2, label])[stripes(4, index)], *assert_asks(project)[choice])


def test_an_ignored_background_is_never_spread(project):
    project.classes(('bg', 'building'))
    project.masks(disc)
    project.set('model.decode_head.ignore_index', 0)
    assert codes(project.check()) == ['ignored-class']
    assert fix(project)[0] == 1 and not (project.root / 'fixed').exists()
    assert_repaired(project, disc, '--unsafe')
    written = (project.root / 'fixed/config.py').read_text()
    assert 'ignore_index=255' in written and '=0' not in written


def camvid(project):
    project.classes(('sky', *'abcdefghij'))
    project.masks(lambda index: stripes(12, index))
    return lambda index: np.array([*range(11), 255])[stripes(12, index)]


def test_void_11_and_a_flag_inherited_in_one_place(project):
    make = camvid(project)
    (project.get(TRAIN) if MAJOR else project.step('LoadAnnotations'))['reduce_zero_label'] = True
    assert 'ids up to 11' in project.check().errors[0].found
    offered = assert_asks(project)
    assert ['--reduce-zero-label'] in offered and offered[0] == ['--no-reduce-zero-label', '--map', '11=ignore']
    assert_repaired(project, make, *offered[0])


@pytest.mark.slow
def test_void_11_takes_one_pasted_command_from_the_halt(project):
    make = camvid(project)
    halted = project.train()
    assert halted.status == 1
    assert project.command(*commands(halted.output)[0]).status == 0
    assert wrong_share(truth(make)) == 0
    assert project.train(config='fixed/config.py').status == 0


@pytest.mark.parametrize('own_class', [False, True])
def test_a_forgotten_background_and_a_small_last_class(project, own_class):
    project.classes(('road', 'sign'))
    if own_class:
        project.dataset_class(('road', 'sign'))
    project.masks(lambda index: with_stray(disc(index), 2))
    offered = assert_asks(project)
    assert offered[0] == ['--num-classes', '3']
    assert '2       2 sign ' in assert_repaired(project, lambda index: with_stray(disc(index), 2), *offered[0])


def test_a_new_name_is_put_where_its_value_says(project):
    project.classes(('sky', 'road'))
    output = assert_repaired(project, three, '--num-classes', 3, '--map', '2=tree')
    assert '0 sky' in output and '2 tree' in output


def test_one_based_training_beside_plain_validation(project):
    project.masks(lambda index: three(index) + 1, splits=['train'])
    assert codes(project.check()) == ['one-based-labels']
    assert_repaired(project, three, '--unsafe')


def test_validation_that_may_be_one_based_too_is_asked_about(project):
    project.masks(lambda index: three(index) + 1, splits=['train'])
    project.masks(lambda index: stripes(2, index) + 1, splits=['val'])
    assert fix(project, *assert_asks(project)[0])[0] == 0
    assert wrong_share({**truth(three), 'val': truth(lambda index: stripes(2, index))['val']}) == 0


def test_jpeg_ids_under_reduce_zero_label_show_both_faults(project):
    def halves(index):
        return np.kron(np.roll([[0, 0, 1, 1], [0, 0, 0, 1]] * 2, index), np.ones((8, 8))).astype(np.uint8)

    project.binary()
    project.reduce_zero()
    project.masks(halves, format='JPEG', quality=95)
    project.save('ann/train/0.png', with_stray(halves(0), 2), format='JPEG', quality=100)
    assert set(codes(project.check(), 'error')) == {'lossy-mask', 'reduce-zero-label-mismatch'}
    assert fix(project, '--unsafe')[0] == 0
    assert wrong_share(truth(halves)) < 0.001


def test_a_decoder_fix_reaches_test_time_augmentation(project):
    project.masks(lambda index: palette_image(three(index)))
    project.step('LoadAnnotations')['imdecode_backend'] = 'cv2'
    if MAJOR:
        for key in (VAL, TEST):
            project.step('LoadAnnotations', key)['imdecode_backend'] = 'cv2'
        project.set('tta_pipeline', TTA)
        project.set('tta_pipeline.1.transforms.0.0.imdecode_backend', 'cv2')
        project.config['tta_model'] = dict(type='SegTTAModel')
    else:
        for key in (VAL, TEST):
            project.get(key)['gt_seg_map_loader_cfg'] = dict(imdecode_backend='cv2')
    assert_repaired(project, three)
    assert ('tta' in loaded_labels()) == bool(MAJOR)


@pytest.mark.slow
@pytest.mark.skipif(MAJOR == 0, reason='only 1.x has tta_pipeline')
def test_upstreams_test_script_runs_the_repaired_tta_pipeline(project):
    test_a_decoder_fix_reaches_test_time_augmentation(project)
    project.set(
        'tta_pipeline.1.transforms', [[dict(type='RandomFlip', prob=0.0)], *project.get('tta_pipeline.1.transforms')]
    )
    assert fix(project)[0] == project.train(config='fixed/config.py').status == 0
    tested = run_script(TOOLS / 'test.py', 'fixed/config.py', 'work/iter_3.pth', '--tta', cwd=project.root)
    assert tested.status == 0, tested.output


@pytest.mark.parametrize('other', ['config', 'folder'])
def test_an_out_that_holds_the_repair_of_other_data_is_refused(project, other):
    project.binary()
    project.masks(lambda index: disc(index).astype(np.uint16) * 65535)
    assert_repaired(project, disc)
    (project.root / 'more').symlink_to('data')
    project.datasets(data_root='more')
    status, _, err = command(
        'fix', project.write('other.py' if other == 'config' else 'my_config.py'), '--out', 'fixed'
    )
    assert status == 2 and 'holds the repair of' in err
    assert wrong_share(truth(disc)) == 0


def test_a_gbk_split_file_is_not_garbled(project):
    for kind, suffix in (('img', '.jpg'), ('ann', '.png')):
        (project.root / f'data/{kind}/train/0{suffix}').rename(project.root / f'data/{kind}/train/道路{suffix}')
    (project.root / 'data/train.txt').write_bytes('道路\n1\n'.encode('gbk'))
    project.get(TRAIN)['ann_file' if MAJOR else 'split'] = 'train.txt'
    status, output = fix(project, '--unsafe')
    assert status == 1 and 'encoding' in output and not (project.root / 'fixed').exists()


def test_the_table_and_the_page_show_the_meaning(project):
    def speck(index):
        return with_stray(disc() * 0, 1 + index % 2)

    project.classes(NAMES, COLORS)
    project.masks(lambda index: np.array(COLORS, np.uint8)[speck(index)])
    output = assert_repaired(project, speck)
    assert_snapshot('fix_table', output[output.index('6 masks in') : output.index('\n\nto see')])
    page = (project.root / 'fixed/report.html').read_text(encoding='utf-8')
    assert 'data:image' in page and all(name in page for name in NAMES)


def test_help_and_check_name_the_missing_import(project):
    project.masks(lambda index: three(index) + 1)
    project.unguarded()
    line = "\n  custom_imports = dict(imports=['mmseg_guard'])"
    assert line in project.check().errors[0].help
    project.add_step(dict(type='RemapLabels', mapping={1: 0, 2: 1, 3: 2}))
    (finding,) = project.check().findings
    assert line in finding.help
    assert_snapshot(f'mmseg{MAJOR}/plugin_not_imported', render_findings([finding]))
    assert 'RemapLabels is not in the' in project.train().output
    assert_repaired(project, three)
    assert "imports=['mmseg_guard']" in (project.root / 'fixed/config.py').read_text()


@pytest.mark.parametrize('variable', ['train_pipeline', 'data_root'])
def test_a_variable_that_the_loaders_do_not_follow(project, variable):
    project.config.update(data_root='data', train_pipeline=project.get(f'{TRAIN}.pipeline'))
    if variable == 'data_root':
        value = 'my_data'
        (project.root / 'data').rename(project.root / value)
    else:
        project.masks(lambda index: three(index) + 1, splits=['train'] + ['val'] * (not MAJOR))
        value = list(project.config[variable])
        value.insert(2, dict(type='RemapLabels', mapping={1: 0, 2: 1, 3: 2}))
    assert 'unused-variable' not in codes(project.check())
    child = project.root / 'child.py'
    child.write_text(f'_base_ = [{project.write()!r}]\n{variable} = {value!r}\n')
    finding = next(item for item in project.check('child.py').findings if item.code == 'unused-variable')
    assert_snapshot(f'mmseg{MAJOR}/unused_{variable}', render_findings([finding]))
    child.write_text(child.read_text() + '\n'.join(line[2:] for line in finding.help.split('\n') if line[:2] == '  '))
    assert project.check('child.py').findings == []
    assert wrong_share(truth(three), 'child.py') == 0


def test_a_leftover_variable_alone_is_quiet(project):
    project.config['train_pipeline'] = [dict(type='LoadImageFromFile')]
    assert project.check().findings == []


def test_a_table_with_a_decomposed_name_and_a_row_that_starts_with_a_hash(project):
    project.classes(('background', 'forêt', '#1 weld'))
    project.masks(looked_up(COLORS))
    rows = unicodedata.normalize('NFD', 'name,r,g,b\n#1 weld,0,255,255\nforêt,255,0,0\nbackground,0,0,0\n')
    assert_repaired(project, three, *table(project, rows))


@pytest.mark.parametrize(
    'flags, reason',
    [
        (['--map', '7=1'], 'no mask holds 7'),
        (['--map', '2=lorry'], "'lorry' is not a class"),
        (['--map', '2=3'], '3 is not a class'),
        (['--map', 'dev:2=1'], "no masks for 'dev'"),
        (['--map', '2'], 'VALUE=TARGET'),
        (['--colors', 'table.txt'], 'the colour table cannot be used'),
    ],
)
def test_an_answer_that_cannot_be_used_is_refused(project, flags, reason):
    table(project, 'background:0,0,0::\nroad:128,0,0::\ntree:0,128,0::')
    status, output = fix(project, *flags)
    assert status == 2 and reason in output and not (project.root / 'fixed').exists()


def test_one_class_is_left_only_if_the_user_says_so_for_every_value(project):
    project.binary()
    project.masks(lambda index: disc(index) * 15)
    status, output = fix(project, '--unsafe', '--map', '15=ignore')
    assert status == 1 and 'only class 0 "background" would be left' in output
    assert_repaired(
        project, lambda index: disc(index) * 255, '--map', '15=ignore', '--map', '0=0', '--ignore', 'binary-mask-255'
    )


def test_a_loader_that_disagrees_with_the_plan_is_no_success(project, monkeypatch):
    from mmseg_guard.fix import config_target

    monkeypatch.setattr(config_target, 'step_config', lambda *_: dict(type='BinarizeMask', invert=True))
    project.binary()
    project.masks(lambda index: disc(index) * 255)
    status, output = fix(project)
    assert status == 2 and 'gives 1 where the plan has 0' in output
    assert not (project.root / 'fixed/config.py').exists()


@pytest.mark.skipif(MAJOR == 0, reason='only 1.x has tta_pipeline')
def test_a_tta_pipeline_that_disagrees_with_the_plan_is_no_success(project, monkeypatch):
    from mmseg_guard.fix import v1 as repair

    monkeypatch.setattr(repair, 'with_other_pipelines', lambda settings, _: settings)
    project.masks(lambda index: three(index) + 1)
    status, output = fix(project, '--unsafe')
    assert status == 2 and 'tta_pipeline: for data/ann/val/0.png' in output
