"""Masks or splits that disagree about a value are a question, and each pasted answer gives the true labels."""

import shlex

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.core.model import Contract
from mmseg_guard.openmmlab import config
from mmseg_guard.rehearsal import sandbox
from mmseg_guard.rules.strays import advice_without_config
from tests.harness.advice import commands
from tests.harness.folders import command
from tests.harness.loaded import wrong_share
from tests.harness.project import FILES, SIDE, disc, stripes, with_stray

VIRIDIS = np.array([(68, 1, 84), (32, 144, 140), (253, 231, 36)], np.uint8)
# By name: how the labels 0 and 1 are stored, and the options of the file.
BINARY = {
    'white': ([0, 255], {}),
    'ids': ([0, 1], {}),
    'display values': ([0, 100], {}),
    'RGB': ([(0, 0, 0), (255, 255, 255)], {}),
    'JPEG': ([0, 255], dict(format='JPEG', quality=90)),
}


@pytest.fixture
def project(project, monkeypatch):
    # These take most of the time, and have no say in the labels.
    monkeypatch.setattr(config, 'require_registered', lambda *_, **__: None)
    monkeypatch.setattr(sandbox, 'CAN_FORK', False)
    return project


def fix(project, *flags):
    status, out, err = command('fix', project.write(), '--out', 'fixed', '--no-rehearse', '--unsafe', *flags)
    return status, out + err


def ask(project, *flags):
    """The refusal, which must end with a command."""
    status, output = fix(project, *flags)
    assert status == 1 and not (project.root / 'fixed/config.py').exists(), output
    ours = [line for line in output.strip().splitlines() if ' - mmseg - INFO - ' not in line]
    assert shlex.split(ours[-1])[1:] == commands(output)[-1], output
    return output


def paste(output, evidence):
    """Run the command that follows the one line with these words."""
    lines = output.splitlines()
    places = [place for place, line in enumerate(lines) if line.startswith('if ') and evidence in line]
    assert len(places) == 1, output
    status, out, err = command(*shlex.split(lines[places[0] + 1])[1:])
    assert status == 0, out + err


def assert_labels(train, val=None, tolerance=0):
    makers = {'train': train, 'val': val or train}
    truth = {split: np.stack([makers[split](index) for index in range(FILES[split])]) for split in FILES}
    assert wrong_share(truth) <= tolerance


def store(project, values, make, split, **options):
    project.masks(lambda index: np.array(values, np.uint8)[make(index)], splits=[split], **options)


def left_part(share):
    return (np.indices((SIDE, SIDE))[1] < share * SIDE).astype(np.uint8)


@pytest.mark.parametrize('name, inverted', [*((name, 'val') for name in BINARY), ('white', 'train')])
def test_an_inverted_split(project, name, inverted):
    values, options = BINARY[name]
    project.binary()
    for split in FILES:
        store(project, values[::-1] if split == inverted else values, disc, split, **options)
    output = ask(project)
    assert 'the splits disagree' in output and f'swapped in the {inverted}' in output.split('\nif ')[1]
    paste(output, f'swapped in the {inverted}')
    assert_labels(disc, tolerance=0.01 * bool(options))


@pytest.mark.each_version
def test_each_reading_of_splits_that_disagree_has_its_command(project):
    def outside(index):
        return 1 - disc(index)

    project.binary()
    store(project, [0, 255], disc, 'train')
    store(project, [0, 255], outside, 'val')
    output = ask(project)
    assert 'swapped in the val' in project.check().errors[0].help
    for evidence, train, val in [
        ('swapped in the val', disc, disc),
        ('really differ', disc, outside),
        ('swapped in the train', outside, outside),
    ]:
        paste(output, evidence)
        assert_labels(train, val)


def test_an_inverted_split_of_three_classes(project):
    def scene(index):
        return np.maximum(2 * disc(index), left_part(0.1))

    store(project, [0, 127, 255], scene, 'train')
    store(project, [255, 127, 0], scene, 'val')
    paste(ask(project), 'swapped in the val')
    assert_labels(scene)


def test_an_inverted_split_beside_training_ids(project):
    project.binary()
    store(project, [0, 1], disc, 'train')
    store(project, [255, 0], disc, 'val')
    paste(ask(project), 'swapped in the val')
    assert_labels(disc)


@pytest.mark.parametrize('inverted', [(0, 2, 4), (3,)])
def test_some_inverted_masks_are_named(project, inverted):
    def stored(index):
        return disc(index) ^ (index in inverted)

    project.binary()
    store(project, [0, 255], stored, 'train')
    store(project, [0, 255], disc, 'val')
    output = ask(project)
    assert all(f'train/{index}.png' in output.split('some masks are inverted')[1] for index in inverted)
    paste(output, 'in every mask')
    assert_labels(stored, disc)


def close_up(_):
    return np.pad(np.ones((SIDE - 4, SIDE - 4), np.uint8), 2)


NEAR_MISSES = {
    'two large objects by chance': (
        lambda index: left_part([0.1, 0.45, 0.2, 0.6, 0.3, 0.05][index]),
        lambda index: left_part([0.55, 0.8][index]),
    ),
    'a small shift across one half': (lambda _: left_part(0.42), lambda _: left_part(0.58)),
    'objects three times as large': (lambda _: left_part(0.12), lambda _: left_part(0.4)),
    'close-ups that leave the corners free': (disc, close_up),
    'empty and full tiles': (lambda index: left_part([0, 1, 0, 0.3, 0, 1][index]), lambda index: left_part(1 - index)),
}


@pytest.mark.parametrize('name', NEAR_MISSES)
def test_splits_that_merely_differ_are_repaired(project, name):
    project.binary()
    for split, make in zip(FILES, NEAR_MISSES[name]):
        store(project, [0, 255], make, split)
    status, output = fix(project)
    assert status == 0, output
    assert_labels(*NEAR_MISSES[name])


def up_to_one_or_two(index):
    return np.minimum(stripes(3, index), 1 + index % 2)


def scaled(labels, top=255):
    return labels * top // labels.max()


SCALINGS = {
    '8 bits': lambda labels: scaled(labels.astype(int)).astype(np.uint8),
    '16 bits': lambda labels: scaled(labels.astype(int), 65535).astype(np.uint16),
    'RGB': lambda labels: Image.fromarray(scaled(labels.astype(int)).astype(np.uint8)).convert('RGB'),
    'no middle class': lambda labels: (labels > 0).astype(np.uint8) * 255,
    'viridis': lambda labels: VIRIDIS[scaled(labels, 2)],
}


@pytest.mark.parametrize('name', SCALINGS)
def test_masks_that_are_scaled_to_their_own_maximum(project, name):
    project.masks(lambda index: SCALINGS[name](up_to_one_or_two(index)))
    if name == 'viridis':
        project.classes(3, VIRIDIS.tolist())
    output = ask(project)
    assert 'save the masks again with their ids' in output
    paste(output, 'one class for all objects')
    assert_labels(lambda index: up_to_one_or_two(index) > 0)


def test_the_last_class_may_really_be_in_every_mask(project):
    def labels(index):
        return scaled(up_to_one_or_two(index), 2)

    project.masks(lambda index: np.array([0, 127, 255], np.uint8)[labels(index)])
    paste(ask(project), 'in every mask')
    assert_labels(labels)


@pytest.mark.parametrize(
    'train, val',
    [
        (lambda index: stripes(3, index),) * 2,
        (up_to_one_or_two,) * 2,
        (up_to_one_or_two, lambda index: scaled(up_to_one_or_two(index), 2)),
    ],
    ids=['every mask has every class', 'a mask lacks the last class', 'a small split has it by chance'],
)
def test_display_values_that_are_not_scaled_are_repaired(project, train, val):
    store(project, [0, 127, 255], train, 'train')
    store(project, [0, 127, 255], val, 'val')
    status, output = fix(project)
    assert status == 0, output
    assert_labels(train, val)


def test_three_levels_of_jpeg_get_a_command(project):
    def blocks(index):
        return np.kron(np.roll([[0, 0, 1, 2]] * 4, index), np.ones((8, 8), int))

    for split in FILES:
        store(project, [0, 128, 255], blocks, split, format='JPEG', quality=90)
    paste(ask(project), '128 is class 1')
    assert_labels(blocks, tolerance=0.01)


@pytest.mark.parametrize('stray', [3, 200])
def test_no_reading_makes_a_class_of_a_chosen_ignore_value(project, stray):
    def labels(index):
        return with_stray(np.maximum(disc(index), 2 * left_part(0.1)), stray)

    project.binary()
    project.heads(ignore_index=2)
    project.masks(labels)
    help_text = '\n'.join(finding.help for finding in project.check().findings)
    offered = commands(help_text)
    assert offered and ' 2: ' not in help_text and '{2: ' not in help_text
    assert not any(word.startswith(('2=', '1..', '2..', '--num-classes')) for words in offered for word in words)
    assert '2: ' not in advice_without_config([0, 2, stray], Contract(2, 2))
