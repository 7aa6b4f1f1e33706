"""What a reader can only ignore is not said."""

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.core.findings import Example
from mmseg_guard.core.report import Report
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.render.html.overlays import _window
from mmseg_guard.render.html.page import render_html
from tests.harness.advice import commands
from tests.harness.guarded import succeeded
from tests.harness.project import FILES, SIDE, TRAIN, disc, stripes, with_stray
from tests.harness.support import codes


def all_codes(report):
    assert report.crashed == []
    return [finding.code for finding in report.findings]


@pytest.mark.each_version
def test_a_clean_check_and_a_clean_scan_fit_in_30_lines(project):
    short = succeeded(project.command('check', project.write()))
    assert len(short.splitlines()) <= 30
    assert [short.count(words) for words in ('road', 'val and test: 2 masks', 'length: ', 'no error found')] == [1] * 4
    scan = ('scan', 'data/ann', '--num-classes', 3)
    assert len(succeeded(project.command(*scan)).splitlines()) <= 30
    for command in (scan, ('check', project.write(), '--no-rehearse')):
        assert 'how masks fit' not in succeeded(project.command(*command))
        assert succeeded(project.command(*command, '-v')).partition('checked:\n')[2].count('\n') > 10


@pytest.mark.each_version
def test_variables_that_only_the_base_sets_are_not_blamed(project):
    project.save('ann/train/0.png', with_stray(stripes(3), 7))
    (project.root / 'base.py').write_text("data_root = 'ade'\ntrain_pipeline = test_pipeline = [dict(type='Old')]\n")
    (project.root / 'child.py').write_text(f"_base_ = ['base.py']\n{(project.root / project.write()).read_text()}")
    assert all_codes(project.check('child.py')) == ['label-out-of-range']
    (project.root / 'later.py').write_text("_base_ = ['child.py']\ndata_root = 'mine'\n")
    assert all_codes(project.check('later.py')) == ['label-out-of-range', 'unused-variable']


@pytest.mark.parametrize('brightness', [lambda index: 120, lambda index: 40 + 30 * index])
def test_init_does_not_warn_of_its_own_config_for_faint_images(project, brightness):
    noise = np.random.RandomState(0)
    for split, number in FILES.items():
        for index in range(number):
            faint = brightness(index) + noise.randint(0, 3, (SIDE, SIDE, 3)) + stripes(3, index)[..., None]
            project.save(f'img/{split}/{index}.jpg', faint.astype(np.uint8), quality=100)
    assert 'warning' not in succeeded(project.command('init', 'data', '--out', 'run', '--no-rehearse'))


@pytest.mark.each_version
def test_a_rotation_may_fill_with_the_background(project):
    project.add_step(dict(type='RandomRotate', prob=0.5, degree=20, seg_pad_val=0), keys=[TRAIN])
    project.pad_value(0)
    assert all_codes(project.check()) == []
    project.pad_value(255)
    project.classes(('road', 'tree', 'sky'))
    assert codes(project.check(), 'error') == ['pad-value-mismatch']


def soft_disc(index):
    rows, columns = np.indices((SIDE, SIDE))
    return (255 * np.clip((12 - np.hypot(rows - 13 - index, columns - 14)) / 6, 0, 1)).astype(np.uint8)


def only_loss(project, targets):
    project.plugin(
        "import torch\n@MODELS.register_module()\nclass Own(torch.nn.Module):\n    loss_name = 'loss_own'\n"
        '    def forward(self, logits, labels, **_):\n'
        f'        targets = torch.stack({targets}, 1).float()\n'
        '        return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets)\n'
    )
    del project.config['model']['auxiliary_head']
    project.set('model.decode_head.loss_decode', dict(type='Own'))


@pytest.mark.each_version
def test_a_loss_of_soft_labels_gets_no_warning_unless_the_metric_gets_them_too(project):
    project.binary()
    project.masks(disc)
    project.masks(soft_disc, splits=['train'])
    only_loss(project, '[1 - labels / 255, labels / 255]')
    report = project.check()
    assert (all_codes(report), 'they are no class ids, and Own trains' in str(report.skipped)) == ([], True)
    project.masks(soft_disc)
    (finding,) = project.check().findings
    assert (finding.severity, {path[:12] for path in finding.files}) == ('warning', {'data/ann/val'})


def test_a_loss_of_several_labels_for_each_pixel_gets_none_and_a_stray_still_does(project):
    project.masks(lambda index: stripes(8, index), splits=['train'])
    only_loss(project, '[(labels >> bit) & 1 for bit in range(3)]')
    assert all_codes(project.check()) == []
    project.masks(lambda index: with_stray(stripes(3, index), 9), splits=['train'])
    assert all_codes(project.check()) == ['label-out-of-range']


COLOURS = np.array([(60, 16, 152), (132, 41, 246), (110, 193, 228), (0, 0, 0)], np.uint8)


def with_its_own_palette(index):
    order = np.roll(np.arange(4), index)
    mask = Image.fromarray(np.argsort(order)[stripes(4, index)].astype(np.uint8), 'P')
    mask.putpalette(COLOURS[order].ravel().tolist())
    return mask


def test_a_colour_table_that_lacks_black(project):
    project.masks(with_its_own_palette)
    rows = [
        f'{name},{red},{green},{blue}\n' for name, (red, green, blue) in zip(('unlabeled', 'land', 'road'), COLOURS)
    ]
    (project.root / 'colors.csv').write_text(''.join(['name,r,g,b\n', *rows]))
    asked = project.command('init', 'data', '--out', 'run', '--colors', 'colors.csv', '--no-rehearse').output
    assert ('error[' in asked, 'which class has the colour (0, 0, 0)' in asked) == (False, True), asked
    answer, *_ = commands(asked.replace('mmseg-guard init', 'mmseg-guard fix'))
    table = succeeded(project.command('init', *answer[1:])).partition('for training:')[2].partition('\n\n')[0]
    assert [row.split(')')[1].split()[-3] for row in table.splitlines()[2:]] == ['unlabeled', 'land', 'road', 'ignored']


def test_supervisely_colours_that_no_mask_holds_are_named_as_the_cause(project):
    project.masks(lambda index: COLOURS[stripes(3, index)])
    classes = [dict(title=name, shape='polygon', color=color) for name, color in (('a', '#50E3C2'), ('b', '#F5A623'))]
    (project.root / 'data/classes.json').write_text(str(dict(classes=classes, tags=[])).replace("'", '"'))
    refused = project.command('init', 'data', '--out', 'run').output
    assert ('which data/classes.json lacks' in refused, '[{' in refused) == (True, False), refused


def test_the_page_keeps_folders_and_named_colours_and_shows_thin_classes_large(tmp_path):
    samples = []
    for tile in ('Tile 1', 'Tile 2'):
        (tmp_path / tile).mkdir()
        Image.fromarray(stripes(2)).save(tmp_path / tile / 'a.png')
        samples.append(Example(str(tmp_path / tile / 'a.png'), None, (), {0: 0, 1: 1}))
    page = render_html(
        Report(splits=[SplitSummary('train', 2, {0: 1, 1: 1}, 2, 255, ('x', 'color_60_16_152'), samples)])
    )
    assert ('>Tile 2/a.png<' in page, 'background:#3c1098' in page) == (True, True)
    road = np.zeros((1000, 1000), bool)
    road[500:503] = True
    assert road[_window(road)].shape[0] < 100
