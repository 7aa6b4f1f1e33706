"""Reading built transforms: what each does to labels, and what it fills them with."""

from __future__ import annotations

import itertools
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.pipeline import Fill, LabelOp, LabelPath, OpKind, Overflow, Role, TransformSpec
from mmseg_guard.openmmlab.read.components import Component, is_list, parts
from mmseg_guard.openmmlab.seam import Mmseg

_ROLES = {
    Role.LOAD_IMAGE: 'LoadImageFromFile',
    Role.LOAD_LABELS: 'LoadAnnotations',
    Role.RESIZE: 'Resize RandomResize RandomChoiceResize ResizeShortestEdge ResizeToMultiple SegRescale',
    Role.CROP: 'RandomCrop CenterCrop BioMedical3DRandomCrop',
    Role.GEOMETRY: 'RandomFlip Pad SafePad RandomRotate RandomRotFlip RandomMosaic BioMedical3DRandomFlip',
    Role.PHOTOMETRIC: 'PhotoMetricDistortion Normalize Rerange CLAHE RGB2Gray AdjustGamma RandomGrayscale GenerateEdge '
    'RandomCutOut Albu ConcatCDInput ImageToTensor LoadImageFromNDArray LoadSingleRSImageFromFile '
    'LoadMultipleRSImageFromFile LoadBiomedicalImageFromFile BioMedicalGaussianNoise BioMedicalGaussianBlur '
    'BioMedicalRandomGamma RandomApply RandomChoice Compose',
    Role.GUARD: 'LabelCheck BinarizeMask RemapLabels',
    Role.PACK: 'PackSegInputs DefaultFormatBundle Collect ToTensor ToDataContainer MultiScaleFlipAug',
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_WRAPPERS = ('RandomApply', 'RandomChoice', 'Compose')
_ALBU_FILLERS = (
    'Rotate',
    'SafeRotate',
    'ShiftScaleRotate',
    'PadIfNeeded',
    'ElasticTransform',
    'GridDistortion',
    'OpticalDistortion',
)
# With the argument that fills the mask.
_ALBU_AFFINES = {'Affine': 'cval_mask', 'Perspective': 'mask_pad_val', 'CropAndPad': 'pad_cval_mask'}
_CV2_BORDER_CONSTANT = 0
REDUCE = LabelOp(OpKind.REDUCE, name='reduce_zero_label')


def pipeline_parts(key: str, config: Any, pipeline: Any) -> list[Component]:
    """``pipeline`` is a Compose or a plain list."""
    transforms = list(getattr(pipeline, 'transforms', pipeline))
    return parts(key, config if is_list(config) else None, transforms, 'TRANSFORMS')


def all_steps(pipeline: Any) -> Iterator[Any]:
    """Every built transform of a pipeline or a list, with those inside other transforms."""
    if isinstance(pipeline, (list, tuple)):
        for member in pipeline:
            yield from all_steps(member)
    elif callable(pipeline):
        yield pipeline
        # Albu keeps configs under this name, which are passed over.
        yield from all_steps(getattr(pipeline, '__dict__', {}).get('transforms'))


def custom_steps(pipeline: Any) -> list[str]:
    """The names of all transforms in it that are custom code."""
    found = [Component('', built=step) for step in all_steps(pipeline)]
    return [getattr(step.built, '__name__', step.name) for step in found if not step.is_built_in]


def _role(part: Component) -> Role:
    # Without a default scope, the name LoadAnnotations resolves to mmcv's class, which reads labels differently.
    foreign_loader = part.name == 'LoadAnnotations' and not type(part.built).__module__.startswith('mmseg.')
    if foreign_loader or not part.is_built_in:
        return Role.CUSTOM
    return _ROLE_OF.get(part.name, Role.CUSTOM)


def read_step(part: Component) -> TransformSpec:
    role = _role(part)
    if role == Role.CUSTOM:
        return TransformSpec(part.key, getattr(part.built, '__name__', part.name), role)
    arguments = {name: value for name, value in vars(part.built).items() if not name.startswith('_')}
    fills = tuple(_fills(part))
    if part.name == 'LoadAnnotations' and 'type' in part.config and 'with_seg' in arguments:
        # The 1.x loader copies the dataset's flag on its first sample.
        arguments['reduce_zero_label'] = part.config.get('reduce_zero_label')
    elif part.name == 'Albu':
        arguments['spatial'] = list(dict.fromkeys(_spatial(part.built.aug)))
    elif part.name in _WRAPPERS:
        inner = [read_step(member) for member in _members(part)]
        fills = tuple(fill for step in inner for fill in step.fills)
        # Whether an inner step runs is left to chance, so one that changes values cannot be predicted.
        if any(step.op or step.role in (Role.CUSTOM, Role.LOAD_LABELS, Role.PACK) for step in inner):
            role = Role.CUSTOM
        elif any(step.role in (Role.RESIZE, Role.CROP, Role.GEOMETRY) for step in inner):
            role = Role.GEOMETRY
    return TransformSpec(part.key, part.name, role, arguments, fills, getattr(part.built, 'op', None))


def _members(wrapper: Component) -> Iterator[Component]:
    key, config, built = f'{wrapper.key}.transforms', wrapper.config.get('transforms'), wrapper.built.transforms
    if wrapper.name != 'RandomChoice':
        yield from parts(key, config, list(getattr(built, 'transforms', built)), 'TRANSFORMS')
        return
    for index, choice in enumerate(built):
        yield from parts(f'{key}.{index}', config[index] if config else None, list(choice.transforms), 'TRANSFORMS')


def _fills(part: Component) -> Iterator[Fill]:
    key, step = part.key, part.built
    if part.name == 'SafePad':
        yield Fill(f'{key}.ignore_index', step.ignore_index, Overflow.EXACT)
    elif part.name == 'Pad' and not hasattr(step, 'seg_pad_val'):
        if step.padding_mode == 'constant':
            yield _mmcv_pad_fill(key, step.pad_val)
    elif part.name in ('Pad', 'RandomRotate', 'RandomMosaic'):
        if getattr(step, 'prob', 1):
            overflow = Overflow.WRAP if part.name == 'RandomMosaic' else Overflow.CLAMP
            yield Fill(f'{key}.seg_pad_val', step.seg_pad_val, overflow)
    elif part.name == 'RandomCutOut' and step.seg_fill_in is not None:
        yield Fill(f'{key}.seg_fill_in', step.seg_fill_in, Overflow.EXACT)
    elif part.name == 'CenterCrop' and step.auto_pad and step.pad_cfg.get('padding_mode', 'constant') == 'constant':
        yield _mmcv_pad_fill(f'{key}.pad_cfg', step.pad_cfg.get('pad_val', 0))
    elif part.name == 'Albu':
        yield from _albu_fills(f'{key}.transforms', step.transforms)


def _mmcv_pad_fill(key: str, pad_val: Any) -> Fill:
    values = dict(pad_val) if isinstance(pad_val, Mapping) else {'img': pad_val}
    return Fill(f'{key}.pad_val.seg', values.get('seg', 255), Overflow.CLAMP, siblings=values)


def _albu_fills(key: str, configs: Sequence[Mapping[str, Any]]) -> Iterator[Fill]:
    import albumentations

    renamed = int(albumentations.__version__.split('.')[0]) >= 2
    for index, config in enumerate(configs):
        name = type_name(config)
        yield from _albu_fills(f'{key}.{index}.transforms', config.get('transforms', ()))
        if name in _ALBU_FILLERS:
            argument = 'mask_value'
            default_border = _CV2_BORDER_CONSTANT if renamed else None
            border = config.get('border_mode', default_border)
        elif name in _ALBU_AFFINES:
            argument = _ALBU_AFFINES[name]
            border = config.get('mode', config.get('pad_mode', config.get('border_mode', _CV2_BORDER_CONSTANT)))
        else:
            continue
        argument = 'fill_mask' if renamed else argument
        value = config.get(argument)
        if border == _CV2_BORDER_CONSTANT and isinstance(value, (int, type(None))):
            yield Fill(f'{key}.{index}.{argument}', value or 0, Overflow.CLAMP, certain=value is not None)


def _spatial(transform: Any) -> Iterator[str]:
    for inner in getattr(transform, 'transforms', ()):
        yield from _spatial(inner)
    names = [base.__name__ for base in type(transform).__mro__]
    if 'DualTransform' in names and not names[0].endswith(('Dropout', 'NoOp')):
        yield names[0]


def may_explain_sizes(pipeline: Sequence[Any], check: object) -> bool:
    """Whether a step may make image and labels differ in size on purpose, or make them agree after ``check``."""
    steps = [read_step(part) for part in pipeline_parts('pipeline', None, pipeline)]
    if any(step.role == Role.CUSTOM or step.name == 'SegRescale' for step in steps):
        return True
    position = next((index for index, step in enumerate(pipeline) if step is check), len(steps))
    return any(step.role == Role.RESIZE for step in steps[position:])


def label_path(framework: Mmseg, steps: Sequence[TransformSpec], start: Mapping[str, Any]) -> LabelPath:
    """From a stored value to the label, for a pipeline that loads the labels of a sample that begins as ``start``."""
    loader = next((step for step in steps if step.role == Role.LOAD_LABELS), None)
    arguments = loader.arguments if loader else {}
    later = steps[steps.index(loader) + 1 :] if loader else steps
    ours = [step.op for step in itertools.takewhile(lambda step: step.role != Role.PACK, later) if step.op]
    return LabelPath(arguments.get('imdecode_backend', 'pillow'), (*framework.loader_ops(arguments, start), *ours))


def subset_ops(label_map: Mapping[int, int] | None) -> list[LabelOp]:
    # 0.x writes -1 for a dropped class, which is 255 in uint8.
    pairs = tuple((old, new % 256) for old, new in (label_map or {}).items())
    # 0.x also makes a map for the whole list in its own order, which is no subset.
    is_subset = any(old != new for old, new in pairs)
    return [LabelOp(OpKind.REMAP, pairs, "the dataset's class subset")] if is_subset else []
