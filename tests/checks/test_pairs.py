"""Masks against their images, splits against each other, and the summary, with no framework."""

import functools
import shlex

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.checks.options import Options
from mmseg_guard.checks.run import diagnose
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, DatasetSpec, Pair
from mmseg_guard.core.framework import Framework
from mmseg_guard.core.model import Head
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.scan import scan_files
from mmseg_guard.labels import fit
from mmseg_guard.labels.turns import Turn
from mmseg_guard.render.html.page import render_html
from mmseg_guard.render.text import render_report
from tests.harness.folders import command, names, save, save_all, scan
from tests.harness.page import Page
from tests.harness.scenes import save_scenes, scene
from tests.harness.support import codes

PAIRS = 12


def scanned(tmp_path, mask_of, image_of=lambda index: scene(index)[0]):
    save_all(tmp_path / 'img', [image_of(index) for index in range(PAIRS)])
    save_all(tmp_path / 'ann', [np.ascontiguousarray(mask_of(index)) for index in range(PAIRS)])
    return scan(tmp_path / 'ann', 3, tmp_path / 'img')


def test_true_pairs_are_quiet(tmp_path):
    report = scanned(tmp_path, lambda index: scene(index)[1])
    assert codes(report) == [] and 'how masks fit their images' in report.checked


@pytest.mark.parametrize('turn', Turn)
def test_the_named_turn_restores_the_masks(tmp_path, turn):
    (finding,) = scanned(tmp_path, lambda index: turn.apply(scene(index)[1])).findings
    (edit,) = finding.fix.edits
    assert finding.severity == 'warning' and not finding.fix.safe and edit.turn.value in finding.found
    assert np.array_equal(edit.turn.apply(turn.apply(scene(0)[1])), scene(0)[1])


def test_the_command_that_scan_offers_turns_the_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (finding,) = scanned(tmp_path, lambda index: scene(index)[1][:, ::-1]).findings
    assert command(*shlex.split(finding.help.splitlines()[-1])[1:])[0] == 0
    assert np.array_equal(Image.open(tmp_path / 'fixed/masks/000.png'), scene(0)[1])
    assert codes(scan(tmp_path / 'fixed/masks', 3, tmp_path / 'img')) == []


@pytest.mark.parametrize(('step', 'words'), [(-1, 'the next file'), (1, 'the file before')])
def test_a_renaming_that_is_off_by_one_is_named_and_not_repaired(tmp_path, step, words):
    (finding,) = scanned(tmp_path, lambda index: scene((index + step) % PAIRS)[1]).findings
    assert words in finding.found and finding.fix is None


def test_a_single_pair_is_named_only_where_another_reading_fits_it(tmp_path):
    """A true mask whose outlines do not show scores as low as the one of another scene."""
    odd = {3: scene(3)[1][::-1], 7: scene(99)[1]}
    save_scenes(tmp_path / 'img', tmp_path / 'ann', range(100, 120))
    (finding,) = scanned(tmp_path, lambda index: odd.get(index, scene(index)[1])).findings
    assert names(finding) == ['003.png'] and finding.fix is None


@pytest.mark.parametrize('seed', range(3))
def test_a_low_score_alone_is_no_evidence(tmp_path, seed):
    random = np.random.RandomState(seed)
    report = scanned(tmp_path, lambda index: scene(index)[1], lambda _: random.randint(0, 255, (96, 96, 3), np.uint8))
    assert codes(report) == []


def test_video_frames_fit_each_other_and_are_quiet(tmp_path):
    image, labels = scene(0, (96, 120))
    report = scanned(
        tmp_path, lambda index: labels[:, index // 4 :][:, :96], lambda index: image[:, index // 4 :][:, :96]
    )
    assert codes(report) == []


def test_deep_grey_images_are_compared_too(tmp_path):
    report = scanned(tmp_path, lambda at: scene(at)[1][::-1], lambda at: scene(at)[0][..., 1].astype(np.uint16) * 16)
    assert codes(report) == ['mask-misaligned']


@pytest.mark.parametrize('turn', Turn)
def test_a_score_does_not_change_when_both_are_turned(turn):
    image, labels = scene(5, (fit.SIDE, fit.SIDE))
    scores = [
        fit.score(fit.contrast_of(move(image).astype(np.float32)), fit.outline_of(move(labels)))
        for move in (np.asarray, turn.apply)
    ]
    assert scores[0] > 0.5 and scores[1] == pytest.approx(scores[0], abs=1e-4)


def test_the_report_shows_both_readings(tmp_path):
    page = Page(render_html(scanned(tmp_path, lambda index: scene(index)[1][:, ::-1])))
    assert page.titles()[:3] == ['Image', 'Overlay', 'Overlay']
    assert 'with the mask as it is' in page.text and 'with the mask flipped left to right' in page.text


def test_scan_decodes_a_sample_unless_deep(tmp_path):
    save_all(tmp_path / 'img', [np.zeros((8, 8, 3), np.uint8)] * 205)
    save_all(tmp_path / 'ann', [np.eye(8, dtype=np.uint8)] * 205)
    words = ('scan', tmp_path / 'ann', '--images', tmp_path / 'img', '--num-classes', 2, '--jobs', 1)
    assert 'the pixels of 5 images of the folder: only a sample' in command(*words)[1]
    assert 'the pixels of 205 images of the folder\n' in command(*words, '--deep', '-v')[1]


def splits(tmp_path, **options):
    datasets = []
    for split, folder in ((TRAIN, 'train'), (VAL, 'val'), (TEST, 'val')):
        images = sorted((tmp_path / folder / 'img').iterdir())
        pairs = [Pair(str(tmp_path / folder / 'ann' / f'{path.stem}.png'), str(path)) for path in images]
        datasets.append(DatasetSpec(split, split, pairs=pairs))
    spec = RunSpec(Framework(), (Head('', '', 3, 3, 255),), tuple(datasets))
    report = diagnose(spec, Options(scan=functools.partial(scan_files, jobs=1), **options))
    assert report.crashed == []
    return report


def test_copies_are_found_in_all_files_and_other_encodings_among_the_decoded(tmp_path):
    save_scenes(tmp_path / 'train/img', tmp_path / 'train/ann', range(8))
    save_scenes(tmp_path / 'val/img', tmp_path / 'val/ann', (20, 5, 21, 3))
    (tmp_path / 'val/img/03.png').unlink()
    save(tmp_path / 'val/img/03.jpg', scene(3)[0], quality=90)
    (finding,) = splits(tmp_path).findings
    assert names(finding) == ['01.png', '03.jpg'] and '2 of 4 validation images' in finding.found
    assert [names(finding) for finding in splits(tmp_path, images=0).findings] == [['01.png']]


def test_files_with_one_fingerprint_and_other_bytes_are_no_copies(tmp_path):
    for split, seed in (('train', 0), ('val', 1)):
        image, labels = scene(seed)
        image[:12] = image[40:] = 0
        save(tmp_path / split / 'img/0.bmp', image)
        save(tmp_path / split / 'ann/0.png', labels)
    report = splits(tmp_path)
    assert len({fingerprint for stats in report.run.stats for fingerprint in stats.fingerprints.values()}) == 1
    assert codes(report) == []


def test_the_summary_tells_of_ignored_and_empty_masks_and_gives_weights(tmp_path):
    crack = np.zeros((50, 50), np.uint8)
    crack[4, 4] = 1
    report = scan(save_all(tmp_path, [crack * 0 + 255] * 4 + [crack * 0] * 3 + [crack]), 2, ignore=['binary-mask-255'])
    text, (split,) = render_report(report), report.to_dict()['splits']
    assert '4 of 8 masks (50.0%) are wholly ignored' in text and '3 of 8 masks (37.5%) are empty' in text
    assert 'class 0 has 9,999 times the pixels of class 1' in text and 'class_weight=[1.0, 50.0]' in text
    assert [(row['pixels'], row['masks']) for row in split['labels']] == [(9999, 4), (1, 1), (10000, 4)]
    assert '<pre>class_weight=[1.0, 50.0]</pre>' in render_html(report)


def test_even_classes_get_no_note(tmp_path):
    (split,) = scan(save_all(tmp_path, [scene(seed)[1] for seed in range(3)]), 3).splits
    assert split.notes == split.class_weights == ()


def test_each_split_has_a_contact_sheet_and_each_class_its_crops(tmp_path):
    save_scenes(tmp_path / 'train/img', tmp_path / 'train/ann', range(30))
    save_scenes(tmp_path / 'val/img', tmp_path / 'val/ann', range(40, 42))
    report = splits(tmp_path, images=0)
    page = Page(render_html(report))
    assert page.titles() == [*['Class 0'] * 3, *['Class 1'] * 3, *['Class 2'] * 3, *['Overlay'] * 26]
    assert 'Its pictures are those of val' in page.text
    hurried = Page(render_html(report, seconds=0))
    assert hurried.titles() == [] and 'Pictures are left out' in hurried.text


def test_a_crop_shows_a_tiny_object_in_its_middle(tmp_path):
    labels, image = np.zeros((600, 900), np.uint8), np.full((600, 900, 3), 100, np.uint8)
    labels[400:416, 700:716], image[400:416, 700:716] = 1, (20, 200, 20)
    save(tmp_path / 'ann/0.png', labels)
    save(tmp_path / 'img/0.png', Image.fromarray(image))
    crop = Page(render_html(scan(tmp_path / 'ann', 2, tmp_path / 'img'))).picture('Class 1')
    assert np.abs(crop[88, 88] - (20, 200, 20)).max() < 25 and crop[5, 5].max() < 50
