"""The snippets in the README and the reference do what they say."""

import re

import pytest

from tests.harness.project import MAJOR, stripes, with_stray
from tests.harness.support import REPO

PAGES = ('README.md', 'docs/reference.md')
SNIPPETS = [
    pytest.param(snippet, id=f'{page}:{index}')
    for page in PAGES
    for index, snippet in enumerate(re.findall(r'```python\n(.*?)```', (REPO / page).read_text('utf-8'), re.DOTALL))
]


@pytest.mark.each_version
@pytest.mark.parametrize('snippet', SNIPPETS)
def test_snippet(project, capsys, snippet):
    names = {}
    exec(snippet, names)
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    if snippet.startswith('# python'):
        assert 'error[label-out-of-range]' in capsys.readouterr().out
    elif 'steps' in names:
        for step in reversed(names['steps']):
            project.add_step(step, keys=['train_dataloader.dataset' if MAJOR else 'data.train'])
        assert project.train().status == 0
    elif MAJOR and snippet.startswith('# mmseg 0.x'):
        pytest.skip('this snippet is for 0.x')
    else:
        project.unguarded()
        project.config.update({name: value for name, value in names.items() if not name.startswith('_')})
        assert 'error[label-out-of-range]' in project.train().output


@pytest.mark.skipif(MAJOR == 0, reason='the README shows the wording for 1.x')
def test_the_readmes_diagnosis_is_the_demos(tmp_path):
    from mmseg_guard.demo.run import prepare
    from tests.harness.runs import run_script

    prepare(str(tmp_path / 'demo'))
    (shown,) = re.findall(r'```text\n(.*?)```', (REPO / 'README.md').read_text('utf-8'), re.DOTALL)
    output = run_script('mmseg_guard', 'train', 'cracks.py', cwd=tmp_path / 'demo').output
    # Pillow's line drawing differs by a few pixels between releases.
    assert re.sub(r'[\d,]+ pixels.*', '', shown) in re.sub(r'[\d,]+ pixels.*', '', output)
