import random
import sys
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from mmseg_guard.core.findings import Example, Finding
from mmseg_guard.core.report import Report, Skip, SkipKind
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.render.html import page as html
from mmseg_guard.render.html import photo, pictures
from mmseg_guard.render.html.colours import IGNORED, LEGEND_ENTRIES, MARK, label_colour
from mmseg_guard.render.html.page import render_html
from tests.harness.page import Page, has_colour
from tests.harness.support import run

LIMIT = 5_000_000
UNCHANGED = {value: value for value in range(256)}
TRAIN = SplitSummary('train', 4, {0: 750, 1: 200, 255: 50}, 3, 255, ('ground', 'crack', 'rust'))


@pytest.fixture
def save(tmp_path):
    def write(name, pixels, **options):
        path = str(tmp_path / name)
        if name.endswith('.tif'):
            tifffile.imwrite(path, pixels, **options)
        else:
            Image.fromarray(pixels).save(path, **options)
        return path

    return write


def finding(*examples, **fields):
    defaults = dict(code='label-out-of-range', severity='error', message='a stray id', help='remove it')
    return Finding(**{**defaults, **fields}, examples=examples)


def page_of(*examples):
    return Page(render_html(Report([finding(*examples)], splits=[TRAIN])))


def overlays_of(*samples):
    return Page(render_html(Report(splits=[SplitSummary('train', 1, {0: 1}, 2, 255, ('ground', 'crack'), samples)])))


def halves(left=0, right=1, shape=(40, 60), dtype=np.uint8):
    pixels = np.full(shape, left, dtype)
    pixels[:, shape[1] // 2 :] = right
    return pixels


def grey_photo(height=40, width=60):
    return np.full((height, width, 3), 120, np.uint8)


def noise(*shape):
    return np.random.RandomState(0).randint(0, 256, shape).astype(np.uint8)


def test_the_whole_diagnosis_is_shown_and_commands_stand_apart():
    slots = dict(found='F1\nF2', place='P1', origin='O1', expected='E1', effect='X1')
    advice = 'run:\n  mmseg-guard fix a.py --out b\nthen train'
    files = tuple(f'ann/{number}.png' for number in range(1500))
    fault = finding(**slots, help=advice, files=files, files_checked=2000, config_keys=('model.decode_head',))
    page = Page(
        render_html(Report([fault], ['fill values'], [Skip('test', 'no labels', SkipKind.UNKNOWN)]), 'my_config.py')
    )
    for words in ('F1 F2', 'P1', 'O1', 'E1', 'X1', 'model.decode_head', 'fill values', 'test: no labels', 'my_config'):
        assert words in page.text
    assert '<pre>mmseg-guard fix a.py --out b</pre>' in page.source
    assert '1,500 of 2,000 masks' in page.text
    assert 'ann/99.png' in page.text and 'ann/100.png' not in page.text


@pytest.mark.parametrize(
    'severities, verdict',
    [((), 'No error found'), (('warning',), 'No error found, 1 warning'), (('warning', 'error'), '1 error, 1 warning')],
)
def test_the_verdict_is_the_headline(severities, verdict):
    assert f'<h1>{verdict}</h1>' in render_html(Report([finding(severity=level) for level in severities]))


def test_errors_come_before_warnings():
    text = Page(render_html(Report([finding(severity='warning', found='MILD'), finding(found='GRAVE')]))).text
    assert text.index('GRAVE') < text.index('MILD')


def test_the_page_loads_and_runs_nothing(save):
    page = page_of(Example(save('m.png', halves()), save('i.jpg', grey_photo()), (1,)))
    policy = next(meta['content'] for meta in page.all('meta') if 'http-equiv' in meta)
    assert "default-src 'none'" in policy and 'script-src' not in policy
    links = [value for _, attributes in page.elements for key, value in attributes.items() if key in ('src', 'href')]
    assert len(links) > 4 and all(link.startswith(('#', 'data:image/')) for link in links)
    assert not page.all('script') and 'url(' not in page.source and '@import' not in page.source


def test_awkward_names_stay_text(save):
    name = '"><script>x</script>{{ 7 * 7 }}\x1b\udcff'
    example = Example(name, name, labels=halves())
    split = SplitSummary(name, 1, {0: 1}, 2, 255, (name, name), (example,))
    fault = Finding(name, 'error', name, f'{name}\npython {name}', (name,), (name,), name, examples=(example,))
    page = Page(render_html(Report([fault, fault], [name], [Skip(name, name, SkipKind.UNKNOWN)], [split]), name))
    assert not page.all('script')
    assert page.text.count('"><script>x</script>{{ 7 * 7 }}\\x1b\\udcff') > 20
    assert b'\x1b' not in page.source.encode('utf-8')


@pytest.mark.parametrize('row, column', [(0, 0), (701, 1301), (1022, 2046)])
def test_a_four_pixel_stray_survives_shrinking(save, row, column):
    mask = halves(shape=(1024, 2048))
    mask[row : row + 2, column : column + 2] = 77
    page = page_of(Example(save('m.png', mask), offending=(77,), label_of=UNCHANGED))
    red = np.argwhere(has_colour(page.picture('Offending pixels')))
    assert len(red) >= 9
    assert np.abs(red - np.array([row, column]) * pictures.THUMBNAIL_SIDE / 2048).max() < 4
    assert has_colour(page.picture('Close-up')).sum() == 4 * (pictures.ZOOM_FACTOR - 1) ** 2
    assert 'Offending pixels 4, in red' in page.text
    assert '0 ground 1 crack 77 not a class' in page.text


def test_the_close_up_of_a_large_region_shows_its_edge(save):
    page = page_of(Example(save('m.png', halves(255, 0, (600, 600))), offending=(255,)))
    assert 0.3 < has_colour(page.picture('Close-up')).mean() < 0.7


@pytest.mark.parametrize(
    'dtype, value, text',
    [
        (np.uint16, 26000, '26000'),
        (np.int16, -1, '-1'),
        (np.int64, 2**40, '1099511627776'),
        (np.float32, 0.1, '0.1'),
        (np.float32, float('nan'), 'nan'),
        (np.float64, float('-inf'), '-inf'),
    ],
)
@pytest.mark.parametrize('absent', [(), (5, 6, 7, 8, 9)])
def test_values_of_every_type_are_marked(save, dtype, value, text, absent):
    mask = halves(dtype=dtype)
    mask[3, 4:7] = value
    page = page_of(Example(save('m.tif', mask), offending=(value, *absent)))
    assert np.array_equal(np.argwhere(has_colour(page.picture('Offending pixels'))), [[3, 4], [3, 5], [3, 6]])
    assert f'<b>{text}</b>' in page.source


@pytest.mark.parametrize('dtype, bands', [(np.uint8, 2), (np.uint8, 3), (np.uint16, 5), (np.float32, 3)])
@pytest.mark.parametrize('absent', [0, 6])
def test_values_of_several_channels_are_marked(save, dtype, bands, absent):
    mask = halves(shape=(40, 60, bands), dtype=dtype)
    mask[5, 6, -1] = 9
    offending = [(*[0] * (bands - 1), 9 + extra) for extra in range(1 + absent)]
    path = save('m.tif', mask, photometric='minisblack', planarconfig='contig')
    page = page_of(Example(path, offending=tuple(offending)))
    assert np.array_equal(np.argwhere(has_colour(page.picture('Offending pixels'))), [[5, 6]])


def test_values_that_the_mask_cannot_hold_mark_nothing(save):
    page = page_of(Example(save('m.png', halves()), offending=(256, -255, 0.5, float('nan'), (0, 0, 0), 2**70)))
    assert page.titles() == ['Mask']
    assert 'Nothing is marked' in page.text


def test_the_mask_has_the_colours_and_names_of_its_labels(save):
    page = page_of(Example(save('m.png', halves(0, 2)), label_of={0: 255, 2: 1}))
    mask = page.picture('Mask')
    assert tuple(mask[0, 0]) == IGNORED and tuple(mask[0, -1]) == label_colour(1, TRAIN)
    assert '0 \u2192 255 ignored 2 \u2192 1 crack' in page.text


def test_no_class_looks_like_the_mark_or_like_another_class():
    colours = np.array([[label_colour(label, TRAIN) for label in range(256)]])
    assert not has_colour(colours, MARK, tolerance=60).any()
    assert len(np.unique(colours[0], axis=0)) == 256


def test_a_colour_mask_keeps_its_colours(save):
    mask = halves((0, 0, 128), (250, 170, 30), (40, 60, 3))
    page = page_of(Example(save('m.png', mask)))
    assert np.array_equal(page.picture('Mask'), mask)
    assert '(0, 0, 128) (250, 170, 30)' in page.text


@pytest.mark.parametrize('left, right', [((0, 0, 0), (1, 1, 1)), ((200, 0, 0, 0), (200, 0, 0, 255))])
def test_colours_that_cannot_be_told_apart_are_replaced(save, left, right):
    page = page_of(Example(save('m.png', halves(left, right, (40, 60, len(left))))))
    mask = page.picture('Mask')
    assert np.abs(mask[0, 0] - mask[0, -1]).max() > 100
    assert 'in false colours' in page.text


def test_the_legend_of_a_jpeg_mask_is_capped(save):
    page = page_of(Example(save('m.jpg', noise(64, 64)), offending=tuple(range(2, 255))))
    assert page.source.partition('class="legend"')[2].partition('</ul>')[0].count('<i ') == LEGEND_ENTRIES
    assert 'and more values' in page.text


def test_a_size_mismatch_is_drawn_to_one_scale(save):
    page = page_of(Example(save('m.png', halves(shape=(200, 300))), save('i.jpg', grey_photo(800, 1200))))
    assert [image['style'] for image in page.all('img')] == ['width:100.00%', 'width:25.00%']
    assert 'Image 1200 wide \xd7 800 high Mask 300 wide \xd7 200 high' in page.text


@pytest.mark.parametrize('orientation', range(1, 9))
def test_the_image_is_turned_by_its_exif_tag(save, orientation):
    pixels = grey_photo(600, 1000)
    pixels[:300, :500] = 255
    exif = Image.Exif()
    exif[274] = orientation
    path = save('i.jpg', pixels, exif=exif.tobytes())
    page = page_of(Example(save('m.png', halves()), path))
    with Image.open(path) as stored:
        expected = ImageOps.exif_transpose(stored)
    drawn = page.picture('Image')
    assert np.abs(drawn - np.asarray(expected.resize(drawn.shape[1::-1]))).mean() < 2
    assert f'Image {expected.width} wide \xd7 {expected.height} high' in page.text
    assert ('turned by its EXIF tag' in page.text) == (orientation != 1)


def test_pipeline_labels_replace_the_file_and_are_not_laid_over_the_image(save):
    labels = halves(dtype=np.int64)
    labels[-1] = -100
    marked = []
    for image in (None, save('i.png', noise(40, 60, 3))):
        page = page_of(Example('absent.png', image, (-100,), labels=labels))
        assert '0 ground 1 crack -100 not a class' in page.text
        marked.append(page.picture('Offending pixels'))
    assert has_colour(marked[0]).sum() == 60
    assert np.array_equal(*marked)


@pytest.mark.parametrize('broken', ['mask', 'image'])
@pytest.mark.parametrize(
    'keep, reason', [(None, 'no such file'), (0, 'the file is empty'), (3, 'not an image'), (900, 'it does not decode')]
)
def test_an_unreadable_file_is_explained_in_place(save, tmp_path, broken, keep, reason):
    files = dict(mask=save('mask.png', noise(40, 60)), image=save('image.png', noise(40, 60, 3)))
    path = tmp_path / f'{broken}.png'
    if keep is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:keep])
    page = page_of(Example(**files))
    assert f'No picture of the {broken}: {reason}' in page.text
    assert page.titles() == ['Image' if broken == 'mask' else 'Mask']
    assert 'remove it' in page.text


def test_many_bands_are_drawn_and_a_huge_image_leaves_the_mask(save, monkeypatch):
    monkeypatch.setattr(photo, 'MAX_DECODED_PIXELS', 1000)
    mask = save('m.png', halves())
    bands = save('i.tif', np.zeros((8, 8, 9), np.float32), photometric='minisblack', planarconfig='contig')
    page = page_of(Example(mask, bands), Example(mask, save('i.png', grey_photo())))
    assert page.titles() == ['Image', 'Mask', 'Mask']
    assert 'too large to draw' in page.text


@pytest.mark.parametrize('dtype', [np.uint16, np.float32])
def test_a_deep_image_is_stretched(save, dtype):
    page = page_of(Example(save('m.png', halves()), save('i.tif', halves(3000, 3100, dtype=dtype))))
    image = page.picture('Image')
    assert image[0, 0].max() < 10 and image[0, -1].min() > 245


@pytest.mark.parametrize(
    'labels, reason', [(np.zeros(5), 'its shape is (5,)'), (np.full((2, 2), None), 'Could not be drawn')]
)
def test_labels_that_cannot_be_drawn_leave_the_diagnosis(labels, reason):
    text = page_of(Example('m.png', offending=(1,), labels=labels)).text
    assert reason in text and 'remove it' in text


def test_each_class_has_its_share():
    text = Page(render_html(Report(splits=[TRAIN]))).text
    assert '0 ground 75.0% 1 crack 20.0% 2 rust none 255 ignored 5.0%' in text


def test_hundreds_of_classes_are_listed_and_strays_are_lumped():
    split = SplitSummary('train', 1, dict.fromkeys(range(1000), 1), 847, None, tuple(f'c{n}' for n in range(847)))
    assert '846 c846 0.1% 153 values, no class 15.3%' in Page(render_html(Report(splits=[split]))).text


def test_an_overlay_is_coloured_by_label(save):
    page = overlays_of(Example(save('m.png', halves(0, 255)), save('i.png', grey_photo()), label_of={0: 0, 255: 1}))
    expected = (np.array(label_colour(1, TRAIN)) + 120) / 2
    assert np.abs(page.picture('Overlay')[20, 50] - expected).max() < 8
    assert '255 \u2192 1 crack' in page.text


def test_an_image_of_another_size_gets_no_overlay(save):
    page = overlays_of(Example(save('m.png', halves()), save('i.png', grey_photo(60, 40))))
    assert page.titles() == ['Labels']
    assert 'does not line up' in page.text


def test_every_finding_gets_a_figure_before_any_gets_two(monkeypatch):
    monkeypatch.setattr(html, 'FIGURES_PER_PAGE', 3)
    faults = [finding(*(Example(f'{name}{turn}.png', labels=halves()) for turn in range(3))) for name in 'ab']
    text = Page(render_html(Report(faults))).text
    assert [name for name in ('a0', 'a1', 'a2', 'b0', 'b1', 'b2') if f'{name}.png' in text] == ['a0', 'a1', 'b0']
    assert text.count('Pictures are left out') == 2


def test_at_most_three_examples_are_drawn():
    assert page_of(*[Example('m.png', labels=halves())] * 5).titles() == ['Labels in the pipeline'] * 3


def test_pictures_give_way_to_words(save):
    example = Example(save('m.bmp', noise(480, 480, 3)))
    source = render_html(Report([finding(example, example, found=f'fault {number}.') for number in range(30)]))
    assert LIMIT / 2 < len(source.encode('utf-8')) < LIMIT
    assert all(f'fault {number}.' in source for number in range(30))
    assert 'Pictures are left out' in source


@pytest.mark.parametrize('words', ['short', '"\U0001f600\udcff' * 10_000], ids=['short', 'long'])
def test_the_size_is_bounded_whatever_the_report_holds(words):
    fault = finding(message=words, found=words, help=words, files=(words,) * 200, config_keys=(words,) * 200)
    split = SplitSummary(words, 1, {0: 1}, 2000, 255, (words,) * 2000)
    source = render_html(
        Report([fault] * 20_000, [words] * 20_000, [Skip(words, '', SkipKind.UNKNOWN)] * 20_000, [split] * 50), words
    )
    assert len(source.encode('utf-8')) < LIMIT
    assert '<h1>20,000 errors</h1>' in source and 'id="finding-1"' in source
    assert 'more findings left out' in source


def test_a_large_mask_is_never_copied():
    labels = np.zeros((8000, 8000), np.uint8)
    labels[4321, 1234] = 9
    tracemalloc.start()
    try:
        figure = pictures.draw_example(Example('m.png', offending=(9,), labels=labels), TRAIN)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert figure.pictures[-1].caption == 'at row 4321, column 1234'
    assert peak < labels.nbytes / 4


def test_rendering_is_repeatable_and_draws_no_random_number(save):
    example = Example(save('m.png', noise(40, 60)), save('i.jpg', grey_photo()), (7,))
    python_state, numpy_state = random.getstate(), repr(np.random.get_state()[1:3])
    assert page_of(example).source == page_of(example).source
    assert random.getstate() == python_state and repr(np.random.get_state()[1:3]) == numpy_state


def test_no_framework_is_imported():
    script = 'import sys, mmseg_guard.render.html.page; print({"torch", "cv2", "mmcv"} & set(sys.modules))'
    assert run(sys.executable, '-c', script).stdout.strip() == 'set()'
