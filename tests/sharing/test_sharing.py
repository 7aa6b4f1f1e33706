"""Written configs, after their project has moved and where we are not installed."""

import re
import shutil
from pathlib import Path

import mmseg
import numpy as np
import pytest

from mmseg_guard.openmmlab.config import load_config
from tests.harness.guarded import succeeded
from tests.harness.project import MAJOR, TEST, disc, stripes, with_stray
from tests.harness.runs import TOOLS, run_script
from tests.harness.yolo import write_export

pytestmark = pytest.mark.each_version
HERE = Path(__file__).parent
SCORING = () if MAJOR else ('--eval', 'mIoU')
SEGFORMER = 'segformer_mit-b0_8xb2-160k_ade20k-512x512' if MAJOR else 'segformer_mit-b0_512x512_160k_ade20k'


def moved(project, *names):
    """To a folder whose name would break a careless config. Gives it, and another folder to work from."""
    home = project.root / 'cluster'
    target = home / 'O\'Neil "ü" 1'
    target.mkdir(parents=True)
    for name in names:
        shutil.move(str(project.root / name), str(target / name))
    (home / 'elsewhere').mkdir()
    return target, home / 'elsewhere'


def without_us(script, *arguments, cwd):
    return run_script(HERE / 'without_us.py', script, *arguments, cwd=cwd)


def assert_predicts_the_same_without_us(config, checkpoint, image, cwd):
    ours = succeeded(run_script(HERE / 'predict.py', config, checkpoint, image, cwd=cwd))
    stock = succeeded(without_us(HERE / 'predict.py', config, checkpoint, image, cwd=cwd))
    assert re.search('predicted .*', ours)[0] == re.search('predicted .*', stock)[0]


def assert_fails_without_us(script, *arguments, cwd):
    finished = without_us(TOOLS / script, *arguments, '--work-dir', 'stock', cwd=cwd)
    assert finished.status == 1, finished.output
    assert re.search('not in the .*registry|mmseg_guard_steps', finished.output), finished.output
    assert not re.search(r'Iter.* \[|per class results', finished.output)


@pytest.mark.every_stack
def test_a_project_of_init_moves_and_predicts_without_us(project):
    project.masks(lambda index: disc(index) * 255)
    init = ('init', 'data', '--out', 'run', '--iterations', 2, '--no-rehearse')
    succeeded(project.command(*init))
    assert str(project.root) not in (project.root / 'run/config.py').read_text()
    target, elsewhere = moved(project, 'data', 'run')
    config, checkpoint = target / 'run/config.py', elsewhere / 'work/iter_2.pth'
    succeeded(run_script(TOOLS / 'train.py', config, '--work-dir', 'work', cwd=elsewhere, FORMAT_CONFIGS=''))
    assert_predicts_the_same_without_us(config, checkpoint, target / 'data/img/val/0.jpg', elsewhere)
    assert_fails_without_us('train.py', config, cwd=elsewhere)
    assert_fails_without_us('test.py', config, checkpoint, *SCORING, cwd=elsewhere)
    succeeded(run_script('mmseg_guard', *init, cwd=target))


def test_a_project_of_fix_moves_with_its_new_masks(project):
    project.masks(lambda index: with_stray(stripes(3, index), 1000))
    fix = ('fix', project.write(), '--out', 'fixed', '--map', '1000=ignore', '--no-rehearse')
    succeeded(project.command(*fix))
    assert (project.root / 'fixed/masks').is_dir()
    target, elsewhere = moved(project, 'data', 'fixed', 'my_config.py')
    succeeded(run_script(TOOLS / 'train.py', target / 'fixed/config.py', cwd=elsewhere))
    succeeded(run_script('mmseg_guard', *fix, cwd=target))
    shutil.copy(target / 'my_config.py', target / 'other.py')
    refused = run_script('mmseg_guard', 'fix', 'other.py', *fix[2:], cwd=target)
    assert (refused.status, 'holds the repair of' in refused.output) == (2, True)


def test_corrections_of_the_scored_splits_and_our_loss_do_not_lock_a_model_in(project):
    project.binary()
    project.masks(lambda index: np.where(stripes(8, index) == 7, 255, disc(index)).astype(np.uint8), splits=['train'])
    project.masks(lambda index: disc(index) * 2, splits=['val'])
    project.set('model.decode_head.loss_decode.class_weight', [1.0, 2.0])
    project.plugin('')
    if MAJOR:
        project.config['test_pipeline'] = [*project.get(f'{TEST}.pipeline'), dict(type='LabelCheck', num_classes=2)]
    succeeded(project.fix('--map', 'val:2=1', '--map', 'test:2=1', '--no-rehearse'))
    succeeded(project.train(config='fixed/config.py'))
    arguments = ('fixed/config.py', 'work/iter_3.pth')
    assert 'nan' not in succeeded(project.run(TOOLS / 'test.py', *arguments, *SCORING)).partition('per class')[2]
    assert_predicts_the_same_without_us(*arguments, 'data/img/val/0.jpg', project.root)
    assert_fails_without_us('train.py', 'fixed/config.py', cwd=project.root)
    assert 'nothing needs fixing' in succeeded(
        project.command('fix', 'fixed/config.py', '--out', 'again', '--no-rehearse')
    )
    (module,) = project.root.glob('plugin_*.py')
    module.unlink()
    assert 'ImportError' in project.train(config='fixed/config.py').output


def test_data_outside_the_project_stays_where_it_is(project):
    (project.root / 'code').mkdir()
    init = ('init', project.root / 'data', '--out', 'run', '--no-rehearse')
    succeeded(run_script('mmseg_guard', *init, cwd=project.root / 'code'))
    target, elsewhere = moved(project, 'code')
    succeeded(run_script('mmseg_guard', 'check', target / 'code/run/config.py', '--no-rehearse', cwd=elsewhere))


def test_a_shipped_base_is_copied_and_fitted_to_the_data(project):
    said = succeeded(project.command('init', 'data', '--out', 'run', '--base', SEGFORMER, '--no-rehearse'))
    assert 'for 500 iterations\n  the base has 160,000 iterations' in said
    assert str(Path(mmseg.__file__).parent) not in (project.root / 'run/config.py').read_text()
    plan = project.check('run/config.py').to_dict()['plan']
    assert (plan['iterations'], plan['validations']) == (500, 10)
    assert not MAJOR or plan['recipe']['total_batch'] == 16


@pytest.mark.parametrize(
    ('shapes', 'words'),
    [
        ([(70, 64), (100, 93), (150, 160)], 'the images keep their resolution'),
        ([(48, 64), (96, 128), (192, 256)], 'the images are scaled by 0.50 to 2.00, to a short side of 96 pixels'),
    ],
)
def test_tiles_keep_their_resolution_and_any_scaling_is_told(project, shapes, words):
    noise = np.random.RandomState(0)
    for split, number in (('train', 6), ('val', 2)):
        for index in range(number):
            shape = shapes[(index + 1) % 3]
            project.save(f'img/{split}/{index}.jpg', noise.randint(0, 255, (*shape, 3), np.uint8))
            project.save(f'ann/{split}/{index}.png', stripes(3, index, shape))
    said = succeeded(project.command('init', 'data', '--out', 'run', '--no-rehearse'))
    assert (words in said, 'warning' in said) == (True, False), said
    is_resized = 'scale' in str(load_config('run/config.py').train_pipeline)
    assert is_resized == ('scaled' in words)


def test_a_yolo_export_trains_and_check_knows_one(project):
    write_export(project.root / 'yolo')
    succeeded(project.command('init', 'yolo', '--out', 'run', '--iterations', 2, '--no-rehearse'))
    assert 'leaf' in succeeded(project.train(config='run/config.py')).partition('per class results')[2]
    folders = dict(img_path='train/images', seg_map_path='train/labels')
    project.datasets(
        data_root='yolo',
        **(dict(data_prefix=folders) if MAJOR else dict(zip(('img_dir', 'ann_dir'), folders.values()))),
    )
    (finding,) = project.check().errors
    assert ('YOLO polygons' in str(finding.details()), 'mmseg-guard init' in finding.help) == (True, True)
