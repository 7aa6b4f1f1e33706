"""Awkward folders: mmseg loads the true pairs, or `init` asks, and does so once its command is pasted."""

import collections
import pathlib
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.harness.folders import blobs, png_chunks
from tests.harness.true_dataset import assert_true, load, paste, run_init
from tests.init.layouts import CLASSES, NUMBERED, photo, save, truth, write
from tests.init.random_layouts import RandomDataset, answers_needed, seeds

pytest.importorskip('mmseg')


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pathlib.Path('data')


def pairs(data, image, mask, numbers=(0, 1, 2, 3, 4), labels=truth):
    """Writes them, and gives the true labels by image."""
    for number in numbers:
        photo(data / image.format(number), number)
        save(data / mask.format(number), labels(number))
    return {data / image.format(number): labels(number) for number in numbers}


def white_on_black(number):
    return np.uint8(255) * (truth(number) > 0)


def swapped(number):
    return (3 - truth(number)) % 3


def test_spare_masks_get_no_image_from_another_folder(data):
    true = pairs(data, 'train/images/{}.jpg', 'train/masks/{}.png')
    pairs(data, 'unlabeled/{}.jpg', 'train/masks/{}.png', (7, 8))
    write(data / 'LICENSE', '')
    assert_true(run_init(), true, NUMBERED)
    unused = [line.split('\t')[0] for line in pathlib.Path('run/left_out.txt').read_text().splitlines()]
    names = ('LICENSE', 'train/masks/7.png', 'train/masks/8.png', 'unlabeled/7.jpg', 'unlabeled/8.jpg')
    assert sorted(unused) == [str(data / name) for name in names]


def test_instance_ids_are_not_taken_for_classes(data):
    true = pairs(data, 'images/{}.jpg', 'semantic/{}.png')
    pairs(data, 'images/{}.jpg', 'inst_masks/{}.png', labels=swapped)
    write(data / 'classes.txt', '\n'.join(CLASSES))
    assert_true(run_init(), true, CLASSES)


def test_labels_in_a_folder_of_any_name_are_a_question(data):
    true = pairs(data, 'images/{}.jpg', 'reviewed/{}.png')
    pairs(data, 'images/{}.jpg', 'masks/{}.png', labels=swapped)
    assert_true(paste(run_init(), '--masks reviewed'), true)


def test_an_answer_narrows_the_folders_that_the_user_gave(data):
    true = pairs(data, 'images/{}.jpg', 'masks/{}.png')
    pairs(data, 'images/{}.jpg', 'masks/door/{}.png', labels=swapped)
    assert_true(paste(run_init('--masks', 'masks'), '*.png'), true)


@pytest.mark.parametrize('line', ['images/{}.jpg masks/{}.png', '{},{}'])
def test_a_list_that_pairs_otherwise_than_the_names_is_a_question(data, line):
    true = pairs(data, 'images/{}.jpg', 'masks/{}.png', labels=lambda number: truth((number - 2) % 5))
    lines = [line.format(number, (number + 2) % 5) for number in range(5)]
    write(data / 'train.txt', '\n'.join(lines[:3]))
    write(data / 'val.txt', '\n'.join(lines[3:]))
    listed = {image: truth(number) for number, image in enumerate(true)}
    assert_true(paste(run_init(), 'pairs=listed'), listed, val=list(true)[3:])


def test_a_list_alone_may_give_the_pairs(data):
    true = pairs(data, 'images/scan{}.jpg', 'masks/{}of5.png')
    write(data / 'index.csv', 'image,mask\n' + ''.join(f'scan{number}.jpg,{number}of5.png\n' for number in range(5)))
    assert_true(run_init(), true)


@pytest.mark.each_version
def test_the_mask_of_a_second_lesion_is_not_lost(data):
    pairs(data, 'benign ({}).png', 'benign ({})_mask.png', labels=white_on_black)
    true = {data / f'benign ({number}).png': truth(number) > 0 for number in range(5)}
    Image.fromarray(truth(2) == 1).save(data / 'benign (2)_mask.png')
    Image.fromarray(truth(2) == 2).convert('RGB').save(data / 'benign (2)_mask_1.png')
    assert_true(paste(run_init(), 'masks=merged'), true)


def test_masks_that_contradict_each_other_are_not_merged(data):
    pairs(data, '{}.jpg', '{}_mask.png')
    save(data / '2_mask_1.png', swapped(2))
    run = paste(run_init(), 'masks=merged')
    assert run.status == 2 and '2_mask_1.png cannot be merged' in run.text


def test_no_category_is_dropped_and_none_is_on_both_sides(data):
    true = {}
    for at, kind in enumerate(('car', 'human', 'dog')):
        true.update(pairs(data, f'images/{kind}/{{}}.jpg', f'masks/{kind}/{{}}.png', (2 * at, 2 * at + 1)))
    run = run_init()
    validated = [pathlib.Path(image).parent for image in assert_true(run, true).labels['val']]
    assert validated == validated[:1] * 2 and 'kept on one side: each folder' in run.text


def test_the_slices_of_one_patient_stay_on_one_side(data):
    true = {}
    for at, patient in enumerate(('KT', 'MB', 'RS')):
        true.update(pairs(data, f'img/{patient}_{{}}.jpg', f'gt/{patient}_{{}}.png', (2 * at, 2 * at + 1)))
    validated = [pathlib.Path(image).name[:2] for image in assert_true(run_init(), true).labels['val']]
    assert validated == validated[:1] * 2


def test_a_folder_of_augmented_copies_does_not_leak(data):
    true = pairs(data, 'train/image/{}.png', 'train/label/{}.png')
    pairs(data, 'train/aug/image_{}_77.png', 'train/aug/mask_{}_77.png')
    run = run_init()
    assert_true(run, true)
    assert 'left out 10 files: augmented' in run.text


def scenes(data, mask_name, stored=lambda labels: labels):
    """Pictures whose outlines show, and differ from one to the next."""
    random, true = np.random.RandomState(0), {}
    for number in range(1, 13):
        labels = blobs(random, [0, 1], (96, 128))
        save(
            data / f'images/{number:02}.png', (60 + 90 * labels + random.randint(0, 30, labels.shape)).astype(np.uint8)
        )
        save(data / 'masks' / mask_name(number), np.ascontiguousarray(stored(labels)))
        true[data / f'images/{number:02}.png'] = labels
    return true


@pytest.mark.parametrize('step, answer', [(1, 'next'), pytest.param(-1, 'previous', marks=pytest.mark.slow)])
def test_masks_whose_numbers_are_off_by_one_are_refused(data, step, answer):
    true = scenes(data, lambda number: f'{number + step:02}.png')
    refusal = run_init()
    assert 'mask-misaligned' in refusal.text and not pathlib.Path('run').exists()
    assert_true(paste(refusal, f'mask-number={answer}'), true)


def test_shifted_jpeg_masks_are_refused_too(data):
    scenes(data, lambda number: f'{number + 1:02}.jpg', lambda labels: 255 * labels)
    run = run_init('--unsafe')
    assert run.status and 'mask-number=next' in run.text and not pathlib.Path('run/config.py').exists()


@pytest.mark.slow
def test_mirrored_masks_are_refused_until_the_user_says_what_is_meant(data):
    true = scenes(data, '{:02}.png'.format, np.fliplr)
    refusal = run_init()
    assert_true(paste(refusal, '--unsafe'), true)
    assert_true(paste(refusal, '--ignore'), {image: np.fliplr(labels) for image, labels in true.items()})


def test_binary_jpeg_masks_get_a_ready_command(data):
    pairs(data, 'images/{}.jpg', 'masks/{}.jpg', labels=white_on_black)
    true = {data / f'images/{number}.jpg': truth(number) > 0 for number in range(5)}
    assert_true(paste(run_init(), '--unsafe'), true)


def test_masks_that_were_saved_smaller_get_a_ready_command(data):
    true = pairs(data, 'images/{}.png', 'masks/{}.png')
    image = data / 'images/2.png'
    with Image.open(image) as small:
        small.resize((2 * small.width, 2 * small.height)).save(image)
    true[image] = true[image].repeat(2, axis=0).repeat(2, axis=1)
    assert_true(paste(run_init(), 'mask-size=scaled'), true)


@pytest.mark.parametrize('name', ['images/2.png', 'masks/2.png'])
def test_a_picture_past_the_limit_is_named(data, name):
    pairs(data, 'images/{}.png', 'masks/{}.png')
    (data / name).write_bytes(png_chunks(100_000, 100_000, 8, 0, [b'\0' * 100]))
    run = run_init()
    assert run.status == 2 and f'{data / name} says that it has 100,000 x 100,000 pixels' in run.text


@pytest.mark.slow
def test_random_layouts_through_the_planner_and_the_loader(data):
    counts, faults = collections.Counter(), []
    for seed in seeds(range(100, 120)):
        for folder in ('data', 'run'):
            shutil.rmtree(folder, ignore_errors=True)
        try:
            counts[answers_needed(RandomDataset(seed).write(data), load)] += 1
        except AssertionError as fault:
            faults.append(f'seed {seed}: {fault}')
    print(f'seeds by the commands pasted: {sorted(counts.items())}; faults: {len(faults)}')
    assert not faults, '\n\n'.join(faults)
