"""Reading one built dataset: its classes, its files, and what becomes of its labels from file to loss."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import os
from typing import Any, Callable, Sequence

from PIL import Image

from mmseg_guard.common.isolation import in_child
from mmseg_guard.core.dataset import TRAIN, DatasetSpec, Layout, Observed, Pair, Split
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.report import Report
from mmseg_guard.errors import describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import labels_in
from mmseg_guard.openmmlab.read.components import Component, is_list
from mmseg_guard.openmmlab.read.handover import Handover
from mmseg_guard.openmmlab.read.pipeline import label_path, pipeline_parts, read_step
from mmseg_guard.openmmlab.read.tracing import Tracer, as_plane, borrowed_randomness
from mmseg_guard.openmmlab.read.walk import BUILT_IN_BASES, Leaf
from mmseg_guard.openmmlab.samples import more_map_names, pair_of

_LISTING_METHODS = ('get_data_info', 'get_ann_info', 'pre_pipeline')


def read_leaf(
    leaf: Leaf, split: Split, report: Report, with_files: bool, custom_preprocessor: Component | None = None
) -> DatasetSpec | None:
    part, built = leaf.part, leaf.part.built
    if not part.is_a(*BUILT_IN_BASES):
        report.note_skipped(f'the files and the pipeline of {part.key}', f'{part.name} is not an mmseg dataset')
        return None
    members = [*pipeline_parts(f'{part.key}.pipeline', part.config.get('pipeline'), built.pipeline), *leaf.outer_steps]
    steps = tuple(_read_step_or_watch_it(member, report) for member in members)
    inputs = functools.partial(installed().pipeline_input, built)
    tracer = Tracer(steps, [member.built for member in members], inputs, built)
    listing = functools.partial(_list_pairs, tracer, len(built) if with_files else 0)
    # The user's own listing may draw from a generator that training uses.
    start, pairs = listing() if part.runs_only(BUILT_IN_BASES, *_LISTING_METHODS) else in_child(listing, seconds=3600)
    handover = Handover(built, leaf.custom_wrappers, custom_preprocessor, training=split == TRAIN)
    main, *others = (
        _read_map(
            part, split, tracer, dataclasses.replace(handover, map_name=name), start, listed if with_files else None
        )
        for name, listed in pairs.items()
    )
    return dataclasses.replace(main, more_maps=tuple(others))


def _read_step_or_watch_it(member: Component, report: Report) -> TransformSpec:
    try:
        return read_step(member)
    except Exception as error:
        report.note_skipped(f'the settings of {member.key}', f'they cannot be read ({describe_error(error)})')
        return TransformSpec(member.key, member.name, Role.CUSTOM)


def _list_pairs(tracer: Tracer, total: int) -> tuple[dict[str, Any], dict[str, list[Pair]]]:
    """The label settings that the first sample begins with, and the files of every sample by label map."""
    first = tracer.start(0) if total else {'label_map': getattr(tracer.dataset, 'label_map', None)}
    pairs: dict[str, list[Pair]] = {name: [] for name in ('', *more_map_names(first))}
    for index in range(total):
        results = tracer.start(index)
        for name, listed in pairs.items():
            listed.append(pair_of(results, name))
    return {key: first[key] for key in ('label_map', 'reduce_zero_label') if key in first}, pairs


def _read_map(
    part: Component, split: Split, tracer: Tracer, handover: Handover, given: dict[str, Any], pairs: list[Pair] | None
) -> DatasetSpec:
    framework, built, steps = installed(), part.built, tracer.steps
    tracer = dataclasses.replace(tracer, map_name=handover.map_name)
    # What the pipeline is really given outranks the dataset's attributes.
    start = {'reduce_zero_label': getattr(built, 'reduce_zero_label', False), **given}
    first = pairs[0] if pairs else Pair('')
    loader = next((step for step in steps if step.role == Role.LOAD_LABELS), None)
    mistake, (classes, palette) = framework.class_list_mistake(part), framework.classes_and_palette(built)
    # For a class subset, 0.x drops the palette that the user gave.
    palette = part.config['palette'] if is_list(part.config.get('palette')) else palette
    fetches_itself = not part.definers('__getitem__', 'prepare_data', 'prepare_train_img') <= BUILT_IN_BASES
    unknown = [step.name for step in steps if step.role == Role.CUSTOM] + ([part.name] if fetches_itself else [])
    observe = functools.partial(_observe_whole, built, handover.map_name) if fetches_itself else tracer.observe
    return DatasetSpec(
        split,
        part.key,
        part.name,
        class_names=None if classes is None or mistake else tuple(map(str, classes)),
        class_names_key=framework.class_names_key(part),
        class_list_mistake=mistake,
        palette=() if palette is None else tuple(tuple(map(int, color)) for color in palette if is_list(color)),
        reduces_zero=bool(start['reduce_zero_label']),
        own_ignore=getattr(built, 'ignore_index', None),
        decoder_key=f'{loader.key}.imdecode_backend' if loader else '',
        steps=tuple(steps),
        path=label_path(framework, steps, start),
        layout=_layout(part),
        pillow_limit=Image.MAX_IMAGE_PIXELS and 2 * Image.MAX_IMAGE_PIXELS,
        pairs=pairs,
        read_mask=_reader(steps, Role.LOAD_LABELS, first.mask),
        read_image=_reader(steps, Role.LOAD_IMAGE, first.image or ''),
        custom_code=tuple(dict.fromkeys(unknown + handover.names)),
        observe=functools.partial(handover.after, observe) if handover.names else observe,
        tracer=tracer,
        map_name=handover.map_name,
    )


def _reader(steps: Sequence[TransformSpec], role: Role, path: str) -> Callable[[str], bytes] | None:
    loader = next((step for step in steps if step.role == role), None)
    return installed().file_reader(loader.arguments, path) if loader else None


def _layout(part: Component) -> Layout:
    values, keys = {}, {}
    for field, name in installed().layout_keys.items():
        attribute, _, entry = name.partition('.')
        value = getattr(part.built, attribute, None)
        values[field] = str(((value or {}).get(entry) if entry else value) or '')
        keys[field] = f'{part.key}.{name}'
    if os.path.isdir(values['split_file']):
        values['split_file'] = ''  # An empty ann_file is joined to data_root.
    for field, name in (('image_suffix', 'img_suffix'), ('mask_suffix', 'seg_map_suffix')):
        values[field] = str(getattr(part.built, name, ''))
        if _takes(type(part.built), name):
            keys[field] = f'{part.key}.{name}'
    return Layout(keys=keys, **values)


def _takes(dataset_class: type, argument: str) -> bool:
    """False where a subclass fixes the argument, as most of 0.x's do, so that a config cannot set it."""
    for base in dataset_class.__mro__:
        build = vars(base).get('__init__')
        if build and argument in inspect.signature(build).parameters:
            return True
        code = getattr(build, '__code__', None)
        if code and any(item == argument or (isinstance(item, tuple) and argument in item) for item in code.co_consts):
            return False
    return False


def _observe_whole(built: Any, map_name: str, index: int) -> Observed:
    with borrowed_randomness(index):
        private = copy.copy(built)
        private.pipeline = copy.deepcopy(built.pipeline)
        labels = labels_in(private[index], map_name)
    if labels is None:
        raise ValueError('the dataset gave no labels')
    return Observed(as_plane(labels), type(built).__name__)
