"""A live exception as a `Failure`. Only here are the variables of a traceback read: names and shapes, never values."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import traceback
from types import FrameType
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.core.failure import Building, Failure, Frame, Shape, Stage, stage_of
from mmseg_guard.errors import exception_chain
from mmseg_guard.openmmlab.batches import members
from mmseg_guard.system.log import fold
from mmseg_guard.system.tracebacks import find_failures, frames_of, only_repeats

# Some errors quote a whole config. The table of failures reads no further than this.
_TEXT_LENGTH = 2_000
# A tensor with this many dimensions is a stack of images or label maps.
_STACKED_DIMENSIONS = 4
_STEP_FUNCTIONS = ('run_iter', 'train_step', 'val_step', 'test_step')


def capture_failure(
    error: BaseException,
    stage: Stage = Stage.UNKNOWN,
    *,
    batch: Any = None,
    files: Sequence[str] = (),
    image_shapes: Sequence[Shape] = (),
    label_shapes: Sequence[Shape] = (),
    key: str = '',
    case: str = '',
) -> Failure:
    """What the caller does not give is read from the traceback, as far as it shows it.

    Args:
        batch: The collated batch that failed.
        key: The config key to name, if the traceback shows no part of the model.
        case: What was tried ahead of the run, in plain words.
    """
    failure, live = _unwrapped(error)
    if stage is Stage.UNKNOWN:
        stage = stage_of(failure.frames)
    failure = dataclasses.replace(failure, stage=stage, key=key, case=case)
    # The frames hold the user's objects, and any of them may raise when it is read.
    with contextlib.suppress(Exception):
        failure = dataclasses.replace(failure, key=_model_key(live) or key, building=_building(live))
    with contextlib.suppress(Exception):
        failure = _with_data(failure, _batch_in(live) if batch is None else batch, live)
    return dataclasses.replace(
        failure,
        files=failure.files or tuple(map(str, files)),
        image_shapes=failure.image_shapes or tuple(map(tuple, image_shapes)),
        label_shapes=failure.label_shapes or tuple(map(tuple, label_shapes)),
    )


def _unwrapped(error: BaseException) -> tuple[Failure, list[FrameType]]:
    """Follow the exception into those that it only repeats, and into a loader worker."""
    failure, live = _as_raised(error)
    for inner in exception_chain(error)[1:]:
        repeated, inner_live = _as_raised(inner)
        if not only_repeats(failure, repeated):
            break
        failure = dataclasses.replace(failure, frames=failure.frames + repeated.frames)
        live += inner_live
    failure = _into_worker(failure)
    one_line = ' '.join(failure.text[:_TEXT_LENGTH].split())
    return dataclasses.replace(failure, text=one_line), live


def _into_worker(failure: Failure) -> Failure:
    """torch passes a loader worker's exception on as text, with its traceback in it."""
    if 'Original Traceback' not in failure.text:
        return failure
    in_worker = find_failures(fold(failure.text))
    if not in_worker:
        return failure
    return dataclasses.replace(in_worker[-1], frames=failure.frames + in_worker[-1].frames)


def _as_raised(error: BaseException) -> tuple[Failure, list[FrameType]]:
    live = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    frames = tuple(map(_with_owner, frames_of(error), live))
    text = ''
    with contextlib.suppress(Exception):
        text = str(error)
    return Failure(Stage.UNKNOWN, type(error).__name__, text, frames), live


def _with_owner(frame: Frame, live: FrameType) -> Frame:
    owner = live.f_locals.get('self')
    return frame if owner is None else dataclasses.replace(frame, owner=type(owner).__name__)


def _model_key(live: Sequence[FrameType]) -> str:
    """The attribute path from the segmentor to the innermost module that was running."""
    owners = [frame.f_locals.get('self') for frame in live if frame.f_code.co_name != '__init__']
    modules = [owner for owner in owners if hasattr(type(owner), 'named_modules')]
    segmentor = next((module for module in modules if 'decode_head' in vars(module).get('_modules', ())), None)
    if segmentor is None:
        return ''
    parts = list(segmentor.named_modules(prefix='model'))
    for running in reversed(modules):
        for key, module in parts:
            if module is running:
                return key
    return ''


def _building(live: Sequence[FrameType]) -> Building | None:
    """From the variables of the innermost ``build_from_cfg``, which mmcv and mmengine name alike."""
    builders = [frame for frame in live if frame.f_code.co_name == 'build_from_cfg']
    if not builders or 'obj_type' not in builders[-1].f_locals:
        return None
    names = builders[-1].f_locals
    # The type is a name, or in a pure-Python config the class itself.
    name = str(getattr(names['obj_type'], '__name__', names['obj_type']))
    built = names.get('obj_cls')
    if built is None:
        return Building(name, registered=tuple(names['registry'].module_dict))
    return Building(name, tuple(dict.fromkeys(_parameters(built))))


def _parameters(built: Any) -> Iterator[str]:
    """A class that takes ``**kwargs`` is assumed to pass them to its base."""
    for base in getattr(built, '__mro__', ()):
        if base is object or '__init__' not in vars(base):
            continue
        after_self = list(inspect.signature(base.__init__).parameters.values())[1:]
        yield from (item.name for item in after_self if item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL))
        if not any(item.kind is item.VAR_KEYWORD for item in after_self):
            return


def _batch_in(live: Sequence[FrameType]) -> Any:
    for frame in live:
        function, names = frame.f_code.co_name, frame.f_locals
        if function == 'forward_test' and 'imgs' in names:
            return {'img': names['imgs'], 'img_metas': names.get('img_metas')}
        if function in _STEP_FUNCTIONS and 'data_batch' in names:
            return names['data_batch']
    return None


def _with_data(failure: Failure, batch: Any, live: Sequence[FrameType]) -> Failure:
    """A transform that raised has its own sample, which says more than the batch."""
    for frame in reversed(live):
        sample = frame.f_locals.get('results')
        if isinstance(sample, Mapping) and _file_of(sample):
            return _with_sample(failure, sample)
    if isinstance(batch, Mapping):
        return _with_batch(failure, batch)
    return failure


def _with_sample(failure: Failure, sample: Mapping[str, Any]) -> Failure:
    shapes = {name: tuple(value.shape) for name, value in sample.items() if hasattr(value, 'shape')}
    return dataclasses.replace(
        failure,
        files=(_file_of(sample),),
        image_shapes=(shapes['img'][:2],) if 'img' in shapes else (),
        label_shapes=tuple(shapes[name] for name in ('gt_seg_map', 'gt_semantic_seg') if name in shapes),
    )


def _with_batch(failure: Failure, batch: Mapping[str, Any]) -> Failure:
    data_samples = list(members(batch.get('data_samples')))
    metas = [item.metainfo for item in data_samples] or list(members(batch.get('img_metas')))
    labels = [item.gt_sem_seg.data for item in data_samples if 'gt_sem_seg' in item] or batch.get('gt_semantic_seg')
    files = [path for path in map(_file_of, metas) if path]
    return dataclasses.replace(
        failure,
        files=tuple(dict.fromkeys(files)),
        image_shapes=tuple(_sizes(batch.get('inputs', batch.get('img')))),
        label_shapes=tuple(_sizes(labels)),
    )


def _file_of(sample: Mapping[str, Any]) -> str:
    return str(sample.get('img_path') or sample.get('filename') or sample.get('img_info', {}).get('filename', ''))


def _sizes(tensors: Any) -> Iterator[Shape]:
    """The height and width of each image or label map."""
    for tensor in members(tensors):
        shape = tuple(map(int, getattr(tensor, 'shape', ())))
        number = shape[0] if len(shape) == _STACKED_DIMENSIONS else 1
        yield from [shape[-2:]] * number
