"""Reading one built dataset: its classes, its files, and what becomes of its labels from file to loss."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import re
from typing import Any, Callable, Iterable, NamedTuple, Sequence

from PIL import Image

from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.core.dataset import DatasetSpec, Layout, Observed, Pair, Split
from mmseg_guard.core.pipeline import Role, TransformSpec
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import Sandbox
from mmseg_guard.errors import Unknown, describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import as_plane, labels_in
from mmseg_guard.openmmlab.read.components import Component, is_list
from mmseg_guard.openmmlab.read.pipeline import custom_steps, label_path, pipeline_parts, read_step
from mmseg_guard.openmmlab.read.tracing import Tracer, seed_of
from mmseg_guard.openmmlab.read.walk import BUILT_IN_BASES, Leaf
from mmseg_guard.openmmlab.samples import Results, more_map_names, pair_of

_LISTING_METHODS = ('__len__', 'get_data_info', 'get_ann_info', 'pre_pipeline')
_FETCHING_METHODS = ('__getitem__', 'prepare_data', 'prepare_train_img', 'prepare_test_img')
# A custom class may look at each of a million files.
_SECONDS_LISTING = 3600
_LABEL_SETTINGS = ('label_map', 'reduce_zero_label')


class _Listing(NamedTuple):
    """The samples of a dataset."""

    # The label settings that the first one begins with.
    start: Results
    # The files of each, by the name of the label map.
    pairs: dict[str, Any]


def _lists_itself(part: Component) -> bool:
    return not part.runs_only(BUILT_IN_BASES, *_LISTING_METHODS)


def _fetches_itself(part: Component) -> bool:
    return not part.runs_only(BUILT_IN_BASES, *_FETCHING_METHODS)


def custom_code_in_loading(leaf: Leaf) -> tuple[str, ...]:
    """The custom classes that run when a sample of this dataset is loaded."""
    part = leaf.part
    names = [wrapper.name for wrapper in leaf.custom_wrappers]
    if not part.is_a(*BUILT_IN_BASES):
        return (*names, part.name)
    if _lists_itself(part) or _fetches_itself(part):
        names.append(part.name)
    names += custom_steps([part.built.pipeline, *(step.built for step in leaf.outer_steps)])
    return tuple(dict.fromkeys(names))


def read_leaf(
    leaf: Leaf, split: Split, report: Report, with_files: bool, sandbox: Sandbox | None = None
) -> DatasetSpec | None:
    """Without a ``sandbox``, no custom code is run."""
    part, built = leaf.part, leaf.part.built
    if not part.is_a(*BUILT_IN_BASES):
        report.note_skipped(f'the files and the pipeline of {part.key}', f'{part.name} is not an mmseg dataset')
        return _read_foreign(leaf, split, sandbox) if sandbox and with_files else None
    members = [*pipeline_parts(f'{part.key}.pipeline', part.config.get('pipeline'), built.pipeline), *leaf.outer_steps]
    steps = tuple(_read_step_or_watch_it(member, report) for member in members)
    start = functools.partial(installed().pipeline_input, built)
    tracer = Tracer(steps, [member.built for member in members], start, built, leaf.custom_wrappers)
    custom_code = [step.name for step in steps if step.role == Role.CUSTOM]
    if _fetches_itself(part) or (_lists_itself(part) and not sandbox):
        custom_code.append(part.name)
    custom_code += [wrapper.name for wrapper in leaf.custom_wrappers]

    listing = _list_samples(part, sandbox) if with_files else _no_listing(built)
    maps = []
    for name, pairs in listing.pairs.items():
        dataset = _read_map(part, split, dataclasses.replace(tracer, map_name=name), listing.start, pairs)
        maps.append(dataset.behind(custom_code))
    main, *others = maps
    return dataclasses.replace(main, more_maps=tuple(others), custom_loading=custom_code_in_loading(leaf))


def _read_foreign(leaf: Leaf, split: Split, sandbox: Sandbox) -> DatasetSpec:
    """All that we know of such a dataset is what it gives for an index."""
    part, names = leaf.part, custom_code_in_loading(leaf)
    return DatasetSpec(
        split,
        part.key,
        part.name,
        pairs=[Pair('')] * sandbox(functools.partial(len, part.built)),
        custom_code=names,
        custom_loading=names,
        observe=functools.partial(_observe_whole, part.built, ''),
        tracer=Tracer((), (), lambda index: {}, part.built, leaf.custom_wrappers),
    )


def _read_step_or_watch_it(member: Component, report: Report) -> TransformSpec:
    try:
        return read_step(member)
    except Exception as error:
        report.note_skipped(f'the settings of {member.key}', f'they cannot be read ({describe_error(error)})')
        return TransformSpec(member.key, member.name, Role.CUSTOM)


def _no_listing(built: Any) -> _Listing:
    return _Listing({'label_map': getattr(built, 'label_map', None)}, {'': None})


def _list_samples(part: Component, sandbox: Sandbox | None) -> _Listing:
    framework, built = installed(), part.built
    if sandbox and _lists_itself(part):
        return sandbox(functools.partial(_ask_for_samples, built), seconds=_SECONDS_LISTING)
    listing = _listing_of(built, framework.stored_samples(built))
    if _lists_itself(part):
        # The class may keep its samples elsewhere, so an empty list proves nothing.
        return listing if listing.pairs[''] else _no_listing(built)
    if listing.pairs['']:
        return listing._replace(start=_label_settings(framework.pipeline_input(built, 0)))
    return listing


def _ask_for_samples(built: Any) -> _Listing:
    """This runs the class's own methods."""
    try:
        return _listing_of(built, (installed().pipeline_input(built, index) for index in range(len(built))))
    except (AttributeError, IndexError, KeyError):
        if not _fetches_itself(Component('', built=built)):
            raise
        return _listing_of(built, [{}] * len(built))


def _label_settings(results: Results) -> Results:
    return {key: results[key] for key in _LABEL_SETTINGS if key in results}


def _listing_of(built: Any, samples: Iterable[Results]) -> _Listing:
    remaining = iter(samples)
    first = next(remaining, None)
    if first is None:
        return _no_listing(built)._replace(pairs={'': []})
    pairs = {name: [pair_of(first, name)] for name in ('', *more_map_names(first))}
    for results in remaining:
        for name, listed in pairs.items():
            listed.append(pair_of(results, name))
    return _Listing(_label_settings(first), pairs)


def _read_map(part: Component, split: Split, tracer: Tracer, given: Results, pairs: list[Pair] | None) -> DatasetSpec:
    framework, built, steps = installed(), part.built, tracer.steps
    # What the pipeline is really given outranks the dataset's attributes.
    start = {'reduce_zero_label': getattr(built, 'reduce_zero_label', False), **given}
    first = pairs[0] if pairs else Pair('')
    loader = next((step for step in steps if step.role == Role.LOAD_LABELS), None)
    mistake = framework.class_list_mistake(part)
    classes, palette = framework.classes_and_palette(built)
    if is_list(part.config.get('palette')):
        # For a class subset, 0.x drops the palette that the user gave.
        palette = part.config['palette']
    observe: Callable[..., Observed] = tracer.observe
    if _fetches_itself(part):
        observe = functools.partial(_observe_whole, built, tracer.map_name)
    return DatasetSpec(
        split,
        part.key,
        part.name,
        class_names=None if classes is None or mistake else tuple(map(str, classes)),
        class_names_key=framework.class_names_key(part),
        class_list_mistake=mistake,
        palette=_colors(palette),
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
        observe=observe,
        tracer=tracer,
        map_name=tracer.map_name,
    )


def _colors(palette: Any) -> tuple[tuple[int, ...], ...]:
    if palette is None:
        return ()
    return tuple(tuple(map(int, color)) for color in palette if is_list(color))


def _reader(steps: Sequence[TransformSpec], role: Role, path: str) -> Callable[[str], bytes] | None:
    loader = next((step for step in steps if step.role == role), None)
    return installed().file_reader(loader.arguments, path) if loader else None


def _layout(part: Component) -> Layout:
    values, keys = {}, {}
    for field, name in installed().layout_keys.items():
        attribute, _, entry = name.partition('.')
        value = getattr(part.built, attribute, None)
        if entry:
            value = (value or {}).get(entry)
        values[field] = str(value or '')
        keys[field] = f'{part.key}.{name}'
    if os.path.isdir(values['split_file']):
        values['split_file'] = ''  # An empty ann_file is joined to data_root.
    for field, name in (('image_suffix', 'img_suffix'), ('mask_suffix', 'seg_map_suffix')):
        values[field] = str(getattr(part.built, name, ''))
        if takes_argument(type(part.built), name):
            keys[field] = f'{part.key}.{name}'
    return Layout(keys=keys, **values)


def takes_argument(dataset_class: type, argument: str) -> bool:
    """False where a subclass fixes the argument, as most of 0.x's do, so that a config cannot set it."""
    for base in dataset_class.__mro__:
        build = vars(base).get('__init__')
        if not inspect.isfunction(build):
            continue
        if argument in inspect.signature(build).parameters:
            return True
        if re.search(rf'\b{argument}\s*=', _source_of(build)):
            return False
    return False


def passes_arguments_on(dataset_class: type) -> bool:
    """Whether an argument that it does not know reaches mmseg's own base class."""
    for base in dataset_class.__mro__:
        if base.__name__ in BUILT_IN_BASES:
            return True
        build = vars(base).get('__init__')
        if inspect.isfunction(build) and not inspect.getfullargspec(build).varkw:
            return False
    return False


def _source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except OSError:
        return ''


def _observe_whole(built: Any, map_name: str, index: int, draw: int = 0) -> Observed:
    """For a class that fetches its samples itself."""
    with borrowed_randomness(seed_of(index, draw)):
        labels = labels_in(built[index], map_name)
    if labels is None:
        raise Unknown('the dataset gave no labels')
    return Observed(as_plane(labels), type(built).__name__)
