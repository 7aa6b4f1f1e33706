"""Which of the environments of tools/stack.sh a test runs on. Its folder plays no part."""

import ast
import functools

import pytest

from tests.harness.support import REPO

MMSEG_STACKS = {'mmseg1', 'mmseg0', 'onedl'}
BARE_STACKS = {'bare37', 'bare313'}
_EACH_VERSION = {'mmseg1', 'mmseg0'}
_MARKERS = {'each_version': _EACH_VERSION, 'every_stack': MMSEG_STACKS}
_FRAMEWORKS = {'torch', 'mmcv', 'mmengine', 'mmseg'}


def _imported_at_the_top(tree):
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f'{node.module}.{alias.name}' for alias in node.names)


def _imported_or_skipped(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, 'attr', '') == 'importorskip':
            yield ast.literal_eval(node.args[0])


def _takes_a_project(node):
    is_test = isinstance(node, ast.FunctionDef) and node.name.startswith('test_')
    return is_test and 'project' in [argument.arg for argument in node.args.args]


@functools.lru_cache(maxsize=None)
def needs_mmseg(path):
    """Whether the file has a test that takes ``project``, or imports a framework, itself or through the harness."""
    tree = ast.parse(path.read_text(encoding='utf-8'))
    if any(map(_takes_a_project, tree.body)):
        return True
    for name in (*_imported_at_the_top(tree), *_imported_or_skipped(tree)):
        package = name.partition('.')[0]
        module = REPO / f'{name.replace(".", "/")}.py'
        if package in _FRAMEWORKS or (package == 'tests' and module.is_file() and needs_mmseg(module)):
            return True
    return False


def stacks_of(item):
    """All that the markers of a test, its case and its file name. With none, it is mmseg1, or the bare stacks."""
    stacks = set()
    for marker in item.iter_markers():
        stacks.update(marker.args if marker.name == 'stacks' else _MARKERS.get(marker.name, ()))
    unknown = stacks - MMSEG_STACKS - BARE_STACKS
    if unknown:
        raise pytest.UsageError(f'{item.nodeid}: there is no stack {min(unknown)}')
    if not needs_mmseg(item.path):
        return stacks or BARE_STACKS
    if item.get_closest_marker('skipif'):
        # It is for some versions only, and the default stack may be one that skips it.
        stacks |= _EACH_VERSION
    return stacks or {'mmseg1'}
