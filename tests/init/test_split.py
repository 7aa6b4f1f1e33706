"""The validation split that `init` makes."""

import os

import numpy as np
import pytest

from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.init.split import choose_validation


def validated(images, seed=0, classes=None, **options):
    validation = choose_validation(images, classes or [{0}] * len(images), [], seed, **options)
    return {images[position] for position in validation.chosen}, validation.summary


@pytest.mark.parametrize('seed', range(20))
def test_copies_stay_together_and_every_class_in_training(seed):
    random = np.random.RandomState(seed)
    images = [f'{number}.jpg' for number in range(random.randint(8, 40))]
    images += [f'p_jpg.rf.{letter * 32}.jpg' for letter in 'abc']
    classes = [{0, *random.randint(0, 12, random.randint(3))} for _ in images[:-1]]
    classes = [{0}, {0}, {0}, *classes[2:]]
    chosen = choose_validation(images, classes, [images[3:6], images[5:7]], seed).chosen
    assert 0 < len(chosen) <= len(images) / 2
    assert set().union(*(held for at, held in enumerate(classes) if at not in chosen)) == set().union(*classes)
    for group in ({3, 4, 5, 6}, set(range(len(images) - 3, len(images)))):
        assert chosen & group in (set(), group)
    moved = [f'elsewhere/{name}' for name in images]
    assert choose_validation(moved, classes, [moved[3:7]], seed).chosen == chosen


@pytest.mark.parametrize(
    'pattern',
    [
        'v{source}/{frame}.jpg',
        'walk_{source}/images/frame_{frame:04}.jpg',
        'ward{source}/visit{half}/{frame}.png',
        'cam{source}_{frame:05}.jpg',
        'cam{source}frame{frame}.jpg',
        'austin{source}_{half}_{frame}.tif',
        'TCGA_DU_58{source}9_1995_{frame}.tif',
        'slice{frame}_patient{source}.png',
        'kind{half}/Patient_0{source}_{frame}.png',
        '{letter}{letter}x-{frame}_rgb.png',
    ],
)
@pytest.mark.parametrize('seed', range(3))
def test_the_images_of_one_source_stay_on_one_side(pattern, seed):
    source_of = {
        pattern.format(source=source, frame=frame, half=frame % 2, letter='abcdefg'[source]): source
        for source in range(7)
        for frame in range(6 + source)
    }
    chosen, summary = validated(list(source_of), seed)
    assert 0.1 < len(chosen) / len(source_of) < 0.35
    assert not {source_of[name] for name in chosen} & {source_of[name] for name in source_of.keys() - chosen}
    assert summary.startswith('kept on one side') and 'cut' not in summary


@pytest.mark.parametrize('pattern', ['{}.jpg', 'video1/frame_{:04}_rgb.jpg', 'f{}_jpg.rf.' + 'a' * 32 + '.jpg'])
def test_one_sequence_is_cut_into_blocks_that_the_seed_chooses(pattern):
    number_of = {pattern.format(number): number for number in range(50)}
    starts = set()
    for seed in range(4):
        chosen, summary = validated(sorted(number_of), seed)
        numbers = sorted(map(number_of.get, chosen))
        assert numbers == list(range(numbers[0], numbers[0] + 10)) and 'block' in summary
        starts.add(numbers[0])
    assert len(starts) > 1


def test_an_augmented_copy_stays_with_its_original():
    originals = [f'{name}.jpg' for name in 'abcdefghij']
    chosen, _ = validated([*originals, *(f'flip_{name}' for name in originals)])
    assert chosen and {name[-5:] for name in chosen} == chosen.intersection(originals)


def test_folders_that_each_hold_a_class_of_their_own_are_cut_only_on_the_users_word():
    images = [f'{kind}/{number}.jpg' for kind in ('car', 'dog', 'cat') for number in range(10)]
    classes = [{0, os.path.dirname(name)} for name in images]
    with pytest.raises(Question, match='--assume groups=cut'):
        validated(images, classes=classes)
    chosen, summary = validated(images, classes=classes, assumed=Assumptions(['groups=cut']))
    assert set(map(os.path.dirname, chosen)) == {'car', 'dog', 'cat'} and 'to be cut' in summary
    chosen, _ = validated(images, classes=classes, assumed=Assumptions(['groups=whole']))
    assert len(chosen) == 10 and len(set(map(os.path.dirname, chosen))) == 1


def test_one_odd_name_is_not_the_whole_validation_split():
    chosen, summary = validated(['cover.jpg', *(f'frame_{number}.jpg' for number in range(50))])
    assert len(chosen) == 10 and 'block' in summary


def test_unrelated_images_may_be_drawn_one_by_one():
    chosen, _ = validated(
        [f'{kind}/{number}.jpg' for kind in 'ab' for number in range(25)], assumed=Assumptions(['groups=none'])
    )
    assert len(chosen) == 10 and set(map(os.path.dirname, chosen)) == {'a', 'b'}
