import os

import pytest

from mmseg_guard.system.definitions import choose_modules, find_definitions

HEAD = '@HEADS.register_module()\nclass Head:\n    pass\n'


def modules(root, files, name='Head'):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [item.module for item in find_definitions({name}, str(root)).get(name, ())]


@pytest.mark.parametrize(
    'source',
    [
        HEAD,
        '@HEADS.register_module\nclass Head:\n    pass\n',
        "@MODELS.register_module('Head')\nclass Other:\n    pass\n",
        "@MODELS.register_module(name=['A', 'Head'], force=True)\nclass Other:\n    pass\n",
        'MODELS.register_module(module=Head)\n',
        'if True:\n    @MODELS.register_module()\n    def Head():\n        pass\n',
        f'# coding: gbk\n# 头\n{HEAD}'.encode('gbk'),
    ],
)
def test_each_way_to_register_is_found(tmp_path, source):
    assert modules(tmp_path, {'own.py': source}) == ['own']


@pytest.mark.parametrize(
    'files',
    [
        {'own.py': 'class Head:\n    pass\n'},
        {'own.py': "@MODELS.register_module('Other')\nclass Head:\n    pass\n"},
        {'own.py': f'{HEAD}print "old"\n', 'binary.py': b'Head\x00\xff'},
        {'env/pyvenv.cfg': '', 'env/own.py': HEAD, 'work_dirs/own.py': HEAD, '.hidden/own.py': HEAD},
    ],
)
def test_what_cannot_be_imported_for_that_name_is_passed_over(tmp_path, files):
    assert modules(tmp_path, files) == []


@pytest.mark.parametrize(
    'top, inner, module',
    [
        ('from .heads import *', 'from .own import Head', 'paper'),
        ('import paper.heads', 'from paper.heads import own', 'paper'),
        ('from .heads import *', 'from .user import Other', 'paper'),
        ('', 'from . import own', 'paper.heads'),
        ('from .heads import *', 'from .own_too import Head', 'paper.heads.own'),
    ],
)
def test_the_shortest_import_that_runs_the_file_is_named(tmp_path, top, inner, module):
    files = {'paper/__init__.py': top, 'paper/heads/__init__.py': inner, 'paper/heads/own.py': HEAD}
    assert modules(tmp_path, {**files, 'paper/heads/user.py': 'from ..heads.own import Head'}) == [module]


def test_a_pipe_and_a_loop_of_links_do_not_hang_the_search(tmp_path):
    os.mkfifo(tmp_path / 'pipe.py')
    (tmp_path / 'loop').symlink_to(tmp_path)
    assert modules(tmp_path, {'own.py': HEAD}) == ['own']


LOSS = HEAD.replace('Head', 'Loss')


@pytest.mark.parametrize(
    'files, taken, chosen',
    [
        ({'a.py': HEAD, 'b.py': HEAD + LOSS}, [], ['b']),
        ({'a.py': HEAD, 'b.py': HEAD + LOSS, 'c.py': LOSS}, [], ['b']),
        ({'a.py': HEAD, 'b.py': HEAD, 'c.py': f'import b\n{LOSS}'}, [], ['c', 'b']),
        ({'a.py': HEAD + HEAD.replace('Head', 'FCNHead'), 'b.py': HEAD, 'c.py': LOSS}, ['FCNHead'], ['c', 'b']),
        ({'a.py': HEAD, 'b.py': LOSS}, [], ['a', 'b']),
    ],
)
def test_no_two_chosen_modules_register_one_name(tmp_path, files, taken, chosen):
    modules(tmp_path, files)
    assert choose_modules(find_definitions({'Head', 'Loss'}, str(tmp_path)), taken) == chosen
