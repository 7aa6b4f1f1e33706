"""The shape of the package: imports point one way, and every rule is whole."""

import ast
import importlib.util
import re
import shutil
import sys

import pytest

from mmseg_guard.core.framework import Framework
from mmseg_guard.guard.patches import Patches
from mmseg_guard.rules.catalog import rules
from tests.harness.support import REPO, SNAPSHOTS, run

PACKAGE = REPO / 'mmseg_guard'
# A module may import from its own layer and from those above it in this list.
LAYERS = [
    'version errors common core',
    'labels',
    'data system',
    'relabel',
    'rules',
    'checks render hook',
    'pytorch',
    'openmmlab',
    'transforms guard',
    'registration',
    'rehearsal doctor',
    'check',
    'fix',
    'init',
    'scan demo',
    'cli __init__ __main__',
]
LAYER_OF = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
ADAPTERS = {'openmmlab', 'guard', 'rehearsal', 'fix'}
# The only packages of ours that may import each framework.
IMPORTERS = {
    'torch': {'pytorch', 'openmmlab', 'guard', 'rehearsal', 'doctor'},
    **dict.fromkeys(('mmcv', 'mmengine', 'mmseg', 'albumentations'), ADAPTERS),
    # Only when a file needs the run's own decoder.
    'cv2': {'data', 'openmmlab', 'rehearsal'},
}
FILE_ACCESS = {'os', 'io', 'pathlib', 'shutil', 'subprocess', 'PIL', 'tifffile'}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding='utf-8'))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f'{path} has a relative import'
            yield from (f'{node.module}.{alias.name}' for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in PACKAGE.rglob('*.py'):
        home = path.relative_to(PACKAGE).with_suffix('').parts[0]
        for name in imports_of(path):
            package, _, rest = name.partition('.')
            upward = package == 'mmseg_guard' and rest and LAYER_OF[rest.split('.')[0]] > LAYER_OF[home]
            if upward or home not in IMPORTERS.get(package, {home}) or (package in FILE_ACCESS and home == 'rules'):
                wrong.append(f'{path.relative_to(REPO)} imports {name}')
    assert wrong == []


def _module_graph():
    """For each of our modules, those of ours that it imports anywhere in its text."""
    paths = {'.'.join(path.relative_to(REPO).with_suffix('').parts): path for path in PACKAGE.rglob('*.py')}
    paths = {name.replace('.__init__', ''): path for name, path in paths.items()}
    graph = {}
    for module, path in paths.items():
        names = [name if name in paths else name.rpartition('.')[0] for name in imports_of(path)]
        graph[module] = set(names) & set(paths) - {module}
    return graph


def _reached_from(graph, starts):
    reached, waiting = set(), list(starts)
    while waiting:
        new = graph[waiting.pop()] - reached
        reached |= new
        waiting += new
    return reached


def test_no_imports_go_in_a_circle():
    graph = _module_graph()
    assert [module for module in graph if module in _reached_from(graph, [module])] == []


def test_the_guard_reaches_nothing_that_runs_trials_or_writes_configs():
    graph = _module_graph()
    reached = _reached_from(graph, [module for module in graph if module.startswith('mmseg_guard.guard.')])
    folders = {module.split('.')[1] for module in reached}
    assert 'rules' in folders
    assert folders & {'rehearsal', 'check', 'fix', 'init'} == set()


def test_the_architecture_page_names_every_folder():
    page = (REPO / 'docs/architecture.md').read_text(encoding='utf-8')
    folders = {path.parent.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob('__init__.py')} - {'.'}
    assert sorted(folder for folder in folders if f'`{folder}/`' not in page) == []
    named = re.findall(r'`([a-z_/0-9]+\.py)`', page)
    assert [name for name in named if not (PACKAGE / name).exists() and not (REPO / name).exists()] == []


@pytest.mark.parametrize('command', ['check', 'scan', 'fix', 'init', 'doctor', 'demo'])
def test_the_reference_has_every_flag(command):
    page = (REPO / 'docs/reference.md').read_text(encoding='utf-8')
    usage = run(sys.executable, '-m', 'mmseg_guard', command, '--help', cwd=REPO).stdout
    flags = set(re.findall(r'^  (--[a-z-]+)', usage, re.MULTILINE))
    rows = [row for row in page.splitlines() if row.startswith('|') and f'`{command}' in row]
    assert flags and flags - set(re.findall(r'--[a-z-]+', ' '.join(rows))) == set()


def test_the_page_of_patches_lists_every_patch():
    page = (REPO / 'docs/patches.md').read_text(encoding='utf-8')
    patches = {name for name in vars(Patches) if not name.startswith('_')} - {'when_imported'}
    assert set(re.findall(r'^\| `(\w+)` \|', page, re.MULTILINE)) == patches


@pytest.mark.parametrize('code', rules())
def test_every_rule_has_a_whole_page_and_a_snapshot(code):
    rule = rules()[code]
    assert rule.summary.endswith('.')
    assert re.findall('^## (.*)', rule.body, re.MULTILINE) == ['What goes wrong', 'How it is detected', 'How to fix it']
    assert any(f'[{code}]' in path.read_text(encoding='utf-8') for path in SNAPSHOTS.rglob('*.txt'))


def test_the_rule_pages_are_current():
    spec = importlib.util.spec_from_file_location('generate', REPO / 'tools/generate_rule_pages.py')
    generator = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generator)
    written = {path.name: path.read_text(encoding='utf-8') for path in (REPO / 'docs/rules').iterdir()}
    assert written == generator.pages(), 'run make docs'


def test_a_new_rule_is_one_module(tmp_path):
    """The example in CONTRIBUTING.md, dropped into a copy of the package."""
    from PIL import Image

    shutil.copytree(PACKAGE, tmp_path / 'mmseg_guard')
    (example,) = re.findall(r'```python\n(.*?)```', (REPO / 'CONTRIBUTING.md').read_text('utf-8'), re.DOTALL)[:1]
    (tmp_path / 'mmseg_guard/rules/data/tiny_mask.py').write_text(example)
    (tmp_path / 'masks').mkdir()
    Image.new('L', (3, 3)).save(tmp_path / 'masks/a.png')
    command = (sys.executable, '-m', 'mmseg_guard')
    assert 'warning[tiny-mask]' in run(*command, 'scan', 'masks', '--num-classes', 2, cwd=tmp_path).stdout
    assert run(*command, 'explain', 'tiny-mask', cwd=tmp_path).stdout.startswith('# tiny-mask')


@pytest.mark.parametrize('page', [*REPO.glob('*.md'), *(REPO / 'docs').glob('*.md')], ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    for target, anchor in re.findall(r'\]\((?!http)([^)#]+)#?([^)]*)\)', page.read_text(encoding='utf-8')):
        assert (page.parent / target).exists(), target
        if anchor:
            assert f' {anchor.replace("-", " ")}\n' in (page.parent / target).read_text(encoding='utf-8').lower()


def _sources(folder=PACKAGE):
    return {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text('utf-8')) for path in folder.rglob('*.py')}


def _names(tree):
    return {getattr(node, 'id', None) or getattr(node, 'attr', None) for node in ast.walk(tree)}


def test_no_rule_branches_on_mmsegs_version():
    """Rules get only the Framework of core/, which has no version to ask for."""
    assert not [name for name in dir(Framework) if 'major' in name or 'version' in name]
    asking = {'major', 'mmseg_major', 'major_version', 'installed', 'Mmseg0', 'Mmseg1', '__version__'}
    # The rules about a broken install name versions, which is their subject.
    trees = {name: tree for name, tree in _sources(PACKAGE / 'rules').items() if '/system/' not in name}
    assert [name for name, tree in trees.items() if _names(tree) & asking] == []
    used = {
        node.attr
        for tree in trees.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and getattr(node.value, 'attr', '') == 'framework'
    }
    assert used and used <= set(dir(Framework))


def test_findings_are_worded_only_in_rules():
    makers = [
        name
        for name, tree in _sources().items()
        if any(isinstance(node, ast.Call) and getattr(node.func, 'id', '') == 'Finding' for node in ast.walk(tree))
    ]
    assert makers and all(name.startswith('rules/') for name in makers), makers


def test_the_variables_of_frames_are_read_in_two_places():
    """One looks up from where we stand, and one into the traceback of an exception."""
    asking = {'_getframe', 'currentframe', 'f_back', 'f_locals', 'getargvalues'}
    inspecting = [name for name, tree in _sources().items() if _names(tree) & asking]
    assert sorted(inspecting) == ['openmmlab/callers.py', 'openmmlab/capture.py']


def test_only_one_module_of_the_guard_patches():
    """A patch sets an attribute of something that is not ours. model_state.py only puts back what was there."""
    patching = set()
    for name, tree in _sources(PACKAGE / 'guard').items():
        stores = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and type(node.ctx) is ast.Store]
        owners = {getattr(node.value, 'id', '') for node in stores}
        if 'setattr' in _names(tree) or owners & {'torch', 'functional', 'runner', 'model', 'dataset', 'hook', 'loop'}:
            patching.add(name)
    # The launcher sets sys.argv for the script, as Python would.
    assert patching == {'guard/patches.py', 'guard/model_state.py', 'guard/launcher/run.py'}


def _has_a_choice(node):
    return any(isinstance(inner, ast.IfExp) for inner in ast.walk(node))


def test_no_conditional_expression_hides_in_a_loop_header_or_in_another():
    packed = []
    for name, tree in _sources().items():
        for node in ast.walk(tree):
            parts = [node.iter] if isinstance(node, (ast.For, ast.comprehension)) else []
            if isinstance(node, ast.IfExp):
                parts = [node.test, node.body, node.orelse]
            packed += [f'{name}:{part.lineno}' for part in parts if _has_a_choice(part)]
    assert packed == []
