"""What we say of a file is what mmseg's own loaders make of it, under each decoder."""

import mmcv
import numpy as np
import pytest
from PIL import ImageFile, features

from mmseg_guard.core.pipeline import LabelPath
from mmseg_guard.data.decode import Unreadable, read_mask
from mmseg_guard.data.decoders import Decoder
from mmseg_guard.data.measure import Problem, measure_file
from mmseg_guard.labels.decoded import MaskState
from mmseg_guard.labels.predict import predict
from tests.harness.mask_files import LABELS, RGB, encoded, every_mask_file, tagged, tiff

pytestmark = pytest.mark.every_stack
FILES = every_mask_file()
BACKENDS = ['pillow', 'cv2', 'tifffile']
FLAGS = ['color', 'grayscale', 'unchanged', 'color_ignore_orientation', 'grayscale_ignore_orientation']


def by_mmcv(content, flag, backend):
    try:
        return mmcv.imfrombytes(content, flag, backend=backend)
    except Exception:
        return None


def by_the_loader(path, backend):
    """The labels that LoadAnnotations gives, or None if it raises."""
    from mmseg import datasets

    package = getattr(datasets, 'transforms', None) or datasets.pipelines
    sample = dict(seg_map_path=str(path), ann_info=dict(seg_map=str(path)), reduce_zero_label=False, seg_fields=[])
    try:
        sample = package.LoadAnnotations(imdecode_backend=backend)(sample)
    except Exception:
        return None
    return sample[sample['seg_fields'][0]]


def pixels_per_label(labels, counts):
    return np.bincount(np.ravel(labels), counts, minlength=256).tolist()


def disagreement(content, real, backend):
    facts = measure_file('mask', content, Decoder(backend, 'unchanged'))
    predicted = None if isinstance(facts, Problem) else predict(facts, LabelPath(backend))
    if predicted is None or predicted.state is MaskState.UNDECODABLE:
        return real is not None and 'we call it unreadable'
    if predicted.state is MaskState.CHANNELS:
        is_fine = facts.storage.channels > 1 if real is None else real.ndim > 2
        return not is_fine and 'we expect channels'
    if real is None or real.ndim != 2:
        return 'the loader gives no label map'
    if predicted.state is MaskState.MISREAD:
        return np.array_equal(real, read_mask(content).pixels) and 'we say that it is misread'
    if real.shape != (facts.height, facts.width):
        return 'the size differs'
    return pixels_per_label(real, None) != pixels_per_label(predicted.labels, facts.counts) and 'the labels differ'


@pytest.mark.parametrize('backend', BACKENDS)
def test_the_prediction_equals_the_real_loader_for_every_kind_of_file(tmp_path, backend):
    wrong, loaded = {}, 0
    for name, content in FILES.items():
        (tmp_path / 'mask').write_bytes(content)
        real = by_the_loader(tmp_path / 'mask', backend)
        loaded += real is not None
        wrong[name] = disagreement(content, real, backend)
    assert {name: why for name, why in wrong.items() if why} == {}
    assert loaded > len(FILES) / 3


def test_we_read_the_true_ids_in_either_byte_order():
    """`fix` writes what read_mask gives, also where the run's decoder is wrong."""
    wrong = []
    for name in (name for name in FILES if name.startswith(('TIFF <', 'TIFF >'))):
        try:
            wrong += [] if np.array_equal(read_mask(FILES[name]).pixels, LABELS) else [name]
        except Unreadable:
            assert 'lzw' in name
    assert wrong == []


@pytest.mark.parametrize('flag', FLAGS)
@pytest.mark.parametrize('backend', BACKENDS)
def test_our_call_of_a_decoder_gives_what_mmcv_gives(backend, flag):
    wrong = []
    for name, content in FILES.items():
        real = by_mmcv(content, flag, backend)
        try:
            ours = Decoder(backend, flag).decode(content)
        except Unreadable:
            ours = None
        same = ours is real if ours is None or real is None else ours.tobytes() == real.tobytes()
        wrong += [] if same else [name]
    assert wrong == []


@pytest.mark.parametrize('flag', ['color', 'color_ignore_orientation', 'unchanged'])
@pytest.mark.parametrize('backend', BACKENDS)
def test_an_image_is_turned_when_the_real_decoder_turns_it(backend, flag):
    formats = ['JPEG', 'PNG', 'late PNG', 'TIFF', *(['WEBP'] if features.check('webp') else [])]
    for image_format in ['TIFF'] if backend == 'tifffile' else formats:
        upright = by_mmcv(tagged(RGB, image_format, 1), flag, backend)
        for orientation in range(1, 9):
            content = tagged(RGB, image_format, orientation)
            real, facts = by_mmcv(content, flag, backend), measure_file('image', content, Decoder(backend, flag))
            expected = orientation, not np.array_equal(real, upright), real.shape[1::-1]
            assert (facts.orientation, facts.turned, facts.loaded_size) == expected, image_format


@pytest.mark.parametrize('backend, lenient', [('cv2', False), ('pillow', False), ('pillow', True)])
def test_a_cut_off_image_is_unreadable_only_if_the_decoder_says_so(monkeypatch, backend, lenient):
    monkeypatch.setattr(ImageFile, 'LOAD_TRUNCATED_IMAGES', lenient)
    noise = np.random.RandomState(0).randint(0, 255, (64, 64, 3), np.uint8)
    for whole in (encoded(noise, 'JPEG'), encoded(noise, 'PNG'), tiff(noise, photometric='rgb')):
        for content in (whole[: len(whole) // 2], whole[:-2], whole + b'a video that the phone appended' * 9):
            facts = measure_file('image', content, Decoder(backend, lenient=lenient))
            assert isinstance(facts, Problem) == (by_mmcv(content, 'color', backend) is None)
            if not isinstance(facts, Problem) and len(content) != len(whole) - 2:
                assert bool(facts.damage) == (len(content) < len(whole))
