import os

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.common.files import write_atomically
from mmseg_guard.core.findings import Example, Finding
from mmseg_guard.core.report import Report
from mmseg_guard.core.summary import SplitSummary
from mmseg_guard.render.html.colours import label_colour
from mmseg_guard.render.html.page import render_html
from tests.harness.chromium import dump_dom, find_chromium, screenshot
from tests.harness.page import Page, has_colour

pytestmark = pytest.mark.stacks('bare313')
MASK_NAME = '"><img src=x onerror=alert(1)>&amp;.png'
IMAGE_NAME = "'><marquee>photo.jpg"
CLASS_NAMES = ('<script>document.title = "run"</script>', '</li></ul><h1>crack</h1><!--')
TITLE = '</title><iframe>'
PHOTO_COLOUR = (10, 140, 150)


@pytest.fixture(scope='module', autouse=True)
def browser():
    if find_chromium() is None:
        if os.environ.get('CI'):
            pytest.fail('CI must test the report in a browser, and no Chromium is on PATH')
        pytest.skip('no Chromium on PATH')


@pytest.fixture(scope='module')
def report_file(tmp_path_factory):
    """A report on a four-pixel stray in a 2048 x 1024 mask, with markup in every name."""
    folder = tmp_path_factory.mktemp('report')
    mask, image, path = (str(folder / name) for name in (MASK_NAME, IMAGE_NAME, 'report.html'))
    pixels = np.zeros((1024, 2048), np.uint8)
    pixels[:, :1024] = 1
    pixels[701:703, 1301:1303] = 77
    Image.fromarray(pixels).save(mask)
    Image.new('RGB', (2048, 1024), PHOTO_COLOUR).save(image)
    example = Example(mask, image, (77,), {0: 0, 1: 1, 77: 77})
    finding = Finding('label-out-of-range', 'error', 'a stray id', f'edit {MASK_NAME}', (mask,), examples=(example,))
    split = SplitSummary('train', 1, {0: 2**20 - 4, 1: 2**20, 77: 4}, 2, 255, CLASS_NAMES, (example,))
    write_atomically(path, render_html(Report([finding], ['masks'], [], [split]), TITLE))
    return path


@pytest.fixture(scope='module')
def screen(report_file):
    with Image.open(screenshot(report_file, f'{report_file}.png', 1280, 1400)) as image:
        return np.asarray(image.convert('RGB')).astype(int)


def test_names_with_markup_stay_text(report_file):
    page = Page(dump_dom(report_file))
    for name in (MASK_NAME, IMAGE_NAME, TITLE, *CLASS_NAMES):
        assert name in page.text
    assert not {tag for tag, _ in page.elements} & {'script', 'marquee', 'iframe'}
    assert not [key for _, attributes in page.elements for key in attributes if key.startswith('on')]
    assert len(page.all('h1')) == 1
    assert page.titles() == ['Image', 'Mask', 'Offending pixels', 'Close-up', 'Overlay']
    assert 'What this report covers' in page.text


def test_the_pictures_are_shown(screen):
    crack = np.array(label_colour(1, None))
    # A legend's swatch covers fewer than 200 pixels.
    for colour in (PHOTO_COLOUR, crack, (crack + PHOTO_COLOUR) // 2):
        assert has_colour(screen, colour, tolerance=6).sum() > 10_000


def test_the_stray_is_visible_in_the_overview_and_in_the_close_up(screen):
    rows = has_colour(screen, PHOTO_COLOUR, tolerance=6).sum(axis=1) > 100
    red = has_colour(screen[rows], tolerance=40)
    _, _, overview, close_up = (column.sum() for column in np.array_split(red[:, 90:1190], 4, axis=1))
    assert overview >= 4
    assert close_up >= 150
