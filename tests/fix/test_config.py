"""`fix` on configs, beyond the one run per fault in test_faults.py."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.demo.data import write_datasets
from tests.harness.faults.labels import geotiff_no_data, jpeg_masks, white_foreground
from tests.harness.pictures import COLORS, looked_up
from tests.harness.project import IS_OLD, IS_ONEDL, MAJOR, TRAIN, VAL, disc, skip_if_old, stripes
from tests.harness.runs import TOOLS, run_script
from tests.harness.support import REPO, guard


def final_iou(output, name):
    return float(re.findall(rf'\| +{name} +\| +([\d.]+|nan)', output)[-1])


@pytest.fixture
def examples(project):
    """The example configs, beside the data that they train on."""
    shutil.rmtree(project.root / 'data')
    write_datasets(str(project.root))
    shutil.copytree(REPO / 'configs', project.root / 'configs')
    return project


@pytest.mark.slow
@skip_if_old('the example configs are for current releases')
@pytest.mark.parametrize('stored_as', ['PNG', 'JPEG'])
def test_the_foreground_goes_from_lost_to_learnt(examples, stored_as):
    broken = f'configs/_base_/cracks_mmseg{MAJOR}.py'
    truth = {path: np.array(Image.open(path)) // 255 for path in (examples.root / 'data/cracks/ann').rglob('*.png')}
    for path, mask in truth.items():
        Image.fromarray(mask * 255).save(path, stored_as)
    before = examples.train('--work-dir', 'before', config=broken)
    if stored_as == 'JPEG':
        assert re.search(r'Target \d+ is out of bounds', before.output)
    else:
        assert not final_iou(before.output, 'crack') > 0
    assert examples.command('fix', broken, '--out', 'fixed', '--unsafe').status == 0
    after = examples.train('--work-dir', 'after', config='fixed/config.py')
    assert final_iou(after.output, 'crack') > 80
    # Score once more against labels that never passed through our code.
    for path, mask in truth.items():
        Image.fromarray(mask).save(path)
    flags = [] if MAJOR else ['--eval', 'mIoU']
    scored = run_script(
        TOOLS / 'test.py', broken, 'after/iter_90.pth', *flags, cwd=examples.root, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1'
    )
    assert final_iou(scored.output, 'crack') == pytest.approx(final_iou(after.output, 'crack'), abs=1)


@skip_if_old('the example configs are for current releases')
@pytest.mark.parametrize(
    'example, name', [pytest.param('binary', 'crack', marks=pytest.mark.slow), ('multiclass', 'square')]
)
def test_the_example_configs_learn(examples, example, name):
    finished = examples.train(config=f'configs/{example}_mmseg{MAJOR}.py')
    assert finished.status == 0, finished.output
    assert 'mmseg_guard: no error found in' in finished.output
    assert final_iou(finished.output, name) > 70


def test_dry_run_shows_the_table_and_writes_nothing(project):
    white_foreground(project)
    finished = project.fix('--dry-run')
    assert finished.status == 0
    share = np.mean([disc(index) for index in range(6)])
    assert re.search(rf'255 +1 crack +{share:.1%} +6\n', finished.output)
    assert not (project.root / 'fixed').exists()


def test_several_faults_are_mended_in_one_run(project):
    white_foreground(project)
    project.heads(num_classes=19)
    project.pad_value(200)
    project.images('.png')
    project.unguarded()
    finished = project.fix()
    assert finished.status == 0, finished.output
    record = json.loads((project.root / 'fixed/fix.json').read_text())
    assert (record['mmseg_guard_fix_format'], record['status'], record['remaining']) == (1, 'finished', [])
    assert {fix['code'] for fix in record['applied']} == {
        'binary-mask-255',
        'num-classes-mismatch',
        'pad-value-mismatch',
        'empty-dataset',
    }
    assert project.train(config='fixed/config.py').status == 0


def test_colours_are_asked_for_and_never_guessed(project):
    project.masks(looked_up(COLORS))
    asked = project.fix()
    assert asked.status == 1
    assert 'mmseg-guard fix my_config.py --out fixed --colors fixed/colors.csv' in asked.output
    table = project.root / 'fixed/colors.csv'
    text = table.read_text()
    for index, color in enumerate(COLORS):
        text = text.replace('\n{},{},{},\n'.format(*color), '\n{},{},{},{}\n'.format(*color, index))
    table.write_text(text)
    assert project.fix('--colors', 'fixed/colors.csv').status == 0
    assert table.read_text() == text
    # Colours as dict keys must get through the config's own dump.
    assert project.train(config='fixed/config.py', FORMAT_CONFIGS='1').status == 0
    pixels = project.check('fixed/config.py').splits[0].pixels
    assert [pixels[label] for label in range(3)] == np.bincount(
        np.ravel([stripes(3, index) for index in range(6)])
    ).tolist()


def test_colours_under_reduce_zero_label_are_rewritten_one_higher(project):
    project.classes(('a', 'b', 'c'), COLORS)
    project.masks(looked_up(COLORS))
    project.reduce_zero()
    assert project.fix().status == 0
    assert np.array_equal(Image.open(project.root / 'fixed/masks/train/0.png'), stripes(3) + 1)


def test_dropped_geo_tags_are_mentioned(project):
    geotiff_no_data(project)
    assert 'drop the geo tags of 6 masks' in project.fix().output


def test_a_truncated_mask_is_not_invented(project):
    jpeg_masks(project)
    path = project.root / 'data/ann/train/1.jpg'
    path.write_bytes(path.read_bytes()[:400])
    finished = project.fix('--unsafe')
    assert finished.status == 1
    assert 'data/ann/train/1.jpg' in finished.output.rpartition('error[unreadable-file]')[2]
    assert not (project.root / 'fixed/masks/train/1.png').exists()


def test_a_correction_for_training_alone_leaves_validation_as_it_is(project):
    project.classes(('road', 'sidewalk', 'building', *'abcdefghijklmnop'))
    project.masks(lambda index: stripes(34, index), splits=['train'])
    project.masks(lambda index: stripes(19, index), splits=['val'])
    right = project.check().splits[1].pixels
    assert project.fix().status == 0
    assert project.check('fixed/config.py').splits[1].pixels == right


@pytest.mark.skipif(MAJOR == 1, reason='only 0.x takes lists of folders')
def test_lists_of_folders_are_rewritten(project):
    jpeg_masks(project)
    project.get(TRAIN).update(img_dir=['img/train', 'img/val'], ann_dir=['ann/train', 'ann/val'])
    assert project.fix('--unsafe').status == 0
    assert project.train(config='fixed/config.py').status == 0


@pytest.mark.skipif(MAJOR == 0, reason='only 1.x has tta_pipeline')
def test_test_time_augmentation_is_corrected_too(project):
    from mmengine import Config

    white_foreground(project)
    stages = [[dict(type='LoadAnnotations')], [dict(type='PackSegInputs')]]
    project.config['tta_pipeline'] = [dict(type='LoadImageFromFile'), dict(type='TestTimeAug', transforms=stages)]
    assert project.fix().status == 0
    assert Config.fromfile('fixed/config.py').tta_pipeline[1].transforms[1] == [dict(type='BinarizeMask')]


def test_awkward_names_stay_text(project):
    jpeg_masks(project)
    name, out = project.write("it's a $(config).py"), 'out {{ fileDirname }} \'"\n#'
    assert "fix 'it'\"'\"'s a $(config).py' --out fixed" in project.check(name).errors[0].help
    finished = project.command('fix', name, '--out', out, '--unsafe')
    assert finished.status == 0, finished.output
    assert project.check(f'{out}/config.py').splits[0].masks == 6


@pytest.mark.parametrize('out', ['data/ann/train/fixed', 'data', '.', 'notes'])
def test_an_unsafe_out_is_refused(project, out):
    white_foreground(project)
    (project.root / 'notes').mkdir()
    (project.root / 'notes/config.py').write_text('mine')
    before = project.hashes()
    finished = project.command('fix', 'my_config.py', '--out', out)
    assert finished.status == 2
    assert project.hashes() == before
    assert (project.root / 'notes/config.py').read_text() == 'mine'


def test_a_config_that_inherits_from_the_output_is_not_destroyed(project):
    white_foreground(project)
    assert project.fix().status == 0
    written = (project.root / 'fixed/config.py').read_text()
    assert project.command('fix', 'fixed/config.py', '--out', 'fixed').status == 0
    (project.root / 'child.py').write_text(
        "_base_ = ['fixed/config.py']\nmodel = dict(decode_head=dict(num_classes=5))"
    )
    assert project.command('fix', 'child.py', '--out', 'fixed').status == 2
    assert (project.root / 'fixed/config.py').read_text() == written


@pytest.mark.parametrize('failure', ['os.kill(os.getpid(), 9)', "raise OSError(28, 'No space left on device')"])
@pytest.mark.parametrize('at', ['3.png', pytest.param('unfinished_config.py', marks=pytest.mark.slow), '/config.py'])
def test_a_run_that_dies_leaves_nothing_finished_and_can_be_repeated(project, failure, at):
    jpeg_masks(project)
    project.plugin(
        'import os\nreplace = os.replace\ndef failing(old, new):\n'
        f"    if new.endswith({at!r}) and os.path.exists('broken'): {failure}\n"
        '    replace(old, new)\nos.replace = failing\n'
    )
    before = project.hashes()
    (project.root / 'broken').touch()
    assert project.fix('--unsafe').status == (-9 if 'kill' in failure else 2)
    assert not (project.root / 'fixed/config.py').exists()
    assert json.loads((project.root / 'fixed/fix.json').read_text())['status'] == 'unfinished'
    (project.root / 'broken').unlink()
    finished = project.fix('--unsafe')
    assert finished.status == 0, finished.output
    assert project.hashes() == before


@pytest.mark.skipif(MAJOR == 0, reason='the loss is for 1.x')
def test_the_replacement_loss_keeps_the_weights():
    import torch
    from mmseg.models.losses import CrossEntropyLoss

    from mmseg_guard import IgnoreAwareCrossEntropyLoss

    weights = [0.5, 1.0, 3.0]
    scores, labels = torch.randn(2, 3, 4, 4), torch.arange(32).reshape(2, 4, 4) % 3
    ours = IgnoreAwareCrossEntropyLoss(class_weight=weights)
    assert torch.allclose(
        ours(scores, labels, ignore_index=255), CrossEntropyLoss(class_weight=weights)(scores, labels)
    )
    labels[0] = 255
    expected = torch.nn.functional.cross_entropy(scores, labels, torch.tensor(weights), ignore_index=255)
    assert torch.allclose(ours(scores, labels, ignore_index=255), expected)
    assert ours(scores, labels * 0 + 255, ignore_index=255) == 0


@pytest.mark.skipif(MAJOR == 0, reason='backend_args came with mmengine')
def test_masks_behind_a_storage_backend_are_read_and_repaired(project):
    jpeg_masks(project)
    (project.root / 'data/ann').rename(project.root / 'bucket')
    project.plugin(
        'from mmengine.fileio import BaseStorageBackend, register_backend\n'
        'class Bucket(BaseStorageBackend):\n'
        "    def get(self, path): return open(path.replace('data/ann', 'bucket'), 'rb').read()\n"
        '    get_text = get\n'
        "register_backend('bucket', Bucket, force=True)\n"
    )
    for key in (TRAIN, VAL, 'test_dataloader.dataset'):
        project.step('LoadAnnotations', key)['backend_args'] = dict(backend='bucket')
    assert [finding.code for finding in project.check().findings] == ['lossy-mask']
    finished = project.fix('--unsafe')
    assert finished.status == 0, finished.output
    assert "backend='bucket'" not in (project.root / 'fixed/config.py').read_text()


@pytest.mark.slow
@pytest.mark.skipif(IS_OLD or IS_ONEDL, reason='the examples are for current releases; test_install runs it on onedl')
def test_the_demo_tells_the_whole_story(tmp_path):
    finished = guard('demo', cwd=tmp_path)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    story = ['error[binary-mask-255]', 'fixed binary-mask-255', 'The foreground is learnt']
    assert sorted(story, key=finished.stdout.index) == story
    assert (tmp_path / 'mmseg_guard_demo/work_dirs/halted/mmseg_guard/report.html').exists()
