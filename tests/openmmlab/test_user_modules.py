"""A config that uses classes which only the repository's train script imports."""

import re
import shlex

import pytest

from tests.harness.project import MAJOR, REGISTER, stripes, with_stray
from tests.harness.repository import own_head, train_script, write

NO_REHEARSAL = '--no-rehearse'


def advised_flags(finished):
    assert finished.status == 2, finished.output
    return shlex.split(re.search(r'^  (--import .*)', finished.output, re.MULTILINE).group(1))


@pytest.mark.parametrize(
    'command',
    [['check'], ['fix', '--out', 'fixed'], ['train'], ['test', 'none.pth', *['--eval', 'mIoU'] * (1 - MAJOR)]],
)
def test_each_command_names_the_class_and_the_module(project, command):
    package, head = own_head(project)
    finished = project.command(command[0], project.write(), *command[1:])
    assert advised_flags(finished) == ['--import', package]
    assert f'{head} (model.decode_head) is in {package}/heads/paper_head.py' in finished.output
    assert 'Traceback' not in finished.output


@pytest.mark.parametrize('command', ['check', 'train'])
def test_with_the_import_the_run_is_clean_and_a_bad_label_is_found(project, command):
    package, _ = own_head(project)
    clean = project.command(command, project.write(), '--import', package)
    assert clean.status == 0, clean.output
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    bad = project.command(command, project.write(), '--import', f'{package}/heads/paper_head.py')
    assert bad.status == 1, bad.output
    assert f'mmseg-guard fix my_config.py --import {package}/heads/paper_head.py --out fixed' in bad.output


def test_the_commands_that_fix_prints_keep_the_import(project):
    package, _ = own_head(project)
    project.set('model.auxiliary_head.num_classes', 2)
    fixed = project.fix('--import', package)
    assert fixed.status == 0, fixed.output
    trained = project.command(*shlex.split(re.search(r'mmseg-guard (train .*)', fixed.output).group(1)))
    assert trained.status == 0, trained.output


def test_the_fix_command_of_a_halt_imports_what_the_script_imported(project):
    package, _ = own_head(project)
    project.set('model.auxiliary_head.num_classes', 2)
    halted = project.command('run', train_script(project, f'import {package}'), project.write())
    fixed = project.command(*shlex.split(re.search(r'mmseg-guard (fix .*)', halted.output).group(1)))
    assert fixed.status == 0, fixed.output


def test_a_transform_is_found_without_running_any_file(project):
    write(
        project,
        'extras/steps.py',
        f"open('ran', 'w')\n{REGISTER}@TRANSFORMS.register_module('Shake')\nclass _S:\n    __call__ = lambda _, r: r\n",
    )
    project.add_step('Shake')
    flags = advised_flags(project.command('check', project.write()))
    assert (flags, (project.root / 'ran').exists()) == (['--import', 'extras.steps'], False)
    assert project.command('check', project.write(), NO_REHEARSAL, *flags).status == 0


def test_a_package_outside_the_working_folder_is_imported_by_its_path(project, tmp_path_factory):
    package, _ = own_head(project)
    moved = tmp_path_factory.mktemp('elsewhere') / package
    (project.root / package).rename(moved)
    assert project.command('check', project.write(), NO_REHEARSAL, '--import', moved).status == 0


def test_a_head_that_no_file_registers_gives_no_verdict(project):
    project.set('model.decode_head.type', 'NowhereHead')
    finished = project.command('check', project.write(), NO_REHEARSAL)
    assert finished.status == 2
    assert re.search(r'NowhereHead .* is not registered.*--import MODULE', finished.output, re.DOTALL)


def test_our_line_replacing_their_custom_imports_is_told_and_appending_works(project):
    package, _ = own_head(project)
    project.config['custom_imports'] = dict(imports=[package])
    child = f"_base_ = ['{project.write()}']\ncustom_imports = dict(imports=%r)\n"
    replaced = write(project, 'child.py', child % ['mmseg_guard'])
    for command in (['check'], ['run', train_script(project)]):
        finished = project.command(*command, replaced)
        assert finished.status == 2, finished.output
        assert f"add '{package}' to the list in custom_imports" in finished.output
    appended = project.train(config=write(project, 'child.py', child % [package, 'mmseg_guard']))
    assert (appended.status, 'mmseg_guard: no error found' in appended.output) == (0, True), appended.output


def test_a_class_that_two_files_define_gets_advice_that_works(project):
    head = f'{REGISTER}from mmseg.models import FCNHead\n@MODELS.register_module()\nclass TwinHead(FCNHead): pass\n'
    write(project, 'heads.py', head)
    write(project, 'paper.py', f'{head}@TRANSFORMS.register_module()\nclass Shake:\n    __call__ = lambda _, r: r\n')
    project.set('model.decode_head.type', 'TwinHead')
    project.add_step('Shake')
    flags = advised_flags(project.command('check', project.write()))
    assert flags == ['--import', 'paper']
    assert project.command('check', project.write(), NO_REHEARSAL, *flags).status == 0
