"""Why a file of weights does not fit the module that it was meant for, and what would make it fit."""

from __future__ import annotations

import collections
import json
from typing import NamedTuple, Sequence

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.weights import Tensor, WeightFile, WeightRequest, Weights, within
from mmseg_guard.rules.shared.remedies import all_of, set_value
from mmseg_guard.system.training_log import LoggedLoad

# mmseg takes the weights from these places in a file.
_PLACES_READ = ('', 'state_dict')
_NAMES_SHOWN = 2
# In a log, fewer keys than this may be those of a head.
_MANY_KEYS = 4
_TEST_A_WHOLE_MODEL = 'test a checkpoint that training has saved, from its work_dir'
ITS_OWN_CONFIG = 'test with the config that this checkpoint was trained with; training saves it in the work_dir'
# The first layer of ResNet, and that of ResNetV1c and ResNetV1d.
_STEMS = {'conv1.weight': 'ResNet', 'stem.0.weight': 'ResNetV1c'}


class Misfit(NamedTuple):
    origin: str
    remedy: Remedy


def names_text(tensors: Sequence[Tensor]) -> str:
    return listing((tensor.name for tensor in tensors), _NAMES_SHOWN)


def shape_text(tensor: Tensor) -> str:
    return 'x'.join(map(str, tensor.shape))


def fitting_prefix(file: WeightFile, wanted: Sequence[Tensor]) -> str | None:
    """What the file's names have before those of ``wanted``. None unless most then fit in name and shape."""
    shapes = {tensor.name: tensor.shape for tensor in wanted}
    fitting: collections.Counter[str] = collections.Counter()
    for tensor in file.tensors:
        words = tensor.name.split('.')
        for start in range(len(words)):
            if shapes.get('.'.join(words[start:])) == tensor.shape:
                fitting[''.join(f'{word}.' for word in words[:start])] += 1
    return next((prefix for prefix, fit in fitting.most_common(1) if 2 * fit > len(wanted)), None)


def _renaming(file: WeightFile, prefix: str, key: str) -> Remedy:
    """A command that saves the weights as mmseg wants them."""
    renamed = f'{file.name.rpartition(".")[0]}_renamed.pth'
    place = f'[{json.dumps(file.held_in)}]' if file.held_in else ''
    script = (
        f'import sys, torch; w = torch.load(sys.argv[1], map_location="cpu"){place}; p = {json.dumps(prefix)}; '
        'torch.save({k[len(p):]: v for k, v in w.items() if k.startswith(p)}, sys.argv[2])'
    )
    command = command_line('python', '-c', script, file.path, renamed)
    return Remedy(f'save a copy that fits:\n  {command}\nand set {key} to {renamed!r}', (key,))


def _as_init_cfg(weights: Weights, request: WeightRequest, part: str, prefix: str) -> Remedy:
    init_cfg = {'type': 'Pretrained', 'checkpoint': request.source}
    if prefix:
        init_cfg['prefix'] = prefix
    part_key = f'{weights.key}.{part}' if part else weights.key
    changes = [set_value(f'{part_key}.init_cfg', init_cfg)]
    # mmseg refuses `pretrained` beside an init_cfg.
    rivals = [other.key for other in weights.requests if other is request or other.part == part]
    changes += [set_value(key, None) for key in rivals if not key.startswith(f'{part_key}.init_cfg')]
    return all_of(changes, f'load {request.source} into {part_key}', safe=True)


def _as_pretrained(weights: Weights, request: WeightRequest, part: str) -> Remedy:
    """For a backbone that loads its file by itself, and may know no init_cfg."""
    changes = [set_value(f'{weights.key}.pretrained', request.source), set_value(request.key, None)]
    init_cfg = f'{weights.key}.{part}.init_cfg'
    if weights.config.get(init_cfg):
        changes.append(set_value(init_cfg, None))
    return all_of(changes, f'load {request.source} into the {part}', safe=False)


def _under_other_names(weights: Weights, request: WeightRequest, file: WeightFile, part: str, prefix: str) -> Misfit:
    """The file fits ``part`` once ``prefix`` is taken off."""
    causes = []
    if part != request.part:
        causes.append(f'the file holds a {part} alone, and {request.key} is for a whole model')
    if prefix == f'{part}.':
        causes.append(f'the file holds a whole model, whose names start with {prefix!r}')
    elif prefix:
        causes.append(f'the names in the file start with {prefix!r}')
    is_misplaced = file.held_in not in _PLACES_READ
    if is_misplaced:
        causes.append(f'the file keeps its weights under the key {file.held_in!r}')
    takes_prefix = request.takes_prefix
    if request.is_for_the_runner:
        takes_prefix = not part or weights.backbone_takes_prefix
    origin = '; '.join(causes)
    if weights.is_testing and part:
        return Misfit(origin, Remedy(_TEST_A_WHOLE_MODEL))
    if not is_misplaced and not weights.is_testing and takes_prefix:
        return Misfit(origin, _as_init_cfg(weights, request, part, prefix))
    if not (is_misplaced or prefix):
        return Misfit(origin, _as_pretrained(weights, request, part))
    if part == request.part:
        return Misfit(origin, _renaming(file, prefix, request.key))
    renaming = _renaming(file, prefix, f'{weights.key}.pretrained')
    return Misfit(origin, Remedy(f'{renaming.words}\nand set {request.key} to None', (request.key,)))


def other_stem(weights: Weights, part: str, file: WeightFile) -> Misfit | None:
    """ResNet and ResNetV1c share all layers but the first."""
    in_file = [kind for tensor in file.tensors for name, kind in _STEMS.items() if tensor.name == name]
    in_part = [kind for tensor in within(weights.tensors, part) for name, kind in _STEMS.items() if tensor.name == name]
    key = f'{weights.key}.{part}.type'
    if len(in_file) != 1 or in_part in ([], in_file) or not str(weights.config.get(key)).startswith('ResNet'):
        return None
    origin = f'the file is of a {in_file[0]}, whose first layers differ from those of {weights.config.get(key)}'
    return Misfit(origin, set_value(key, in_file[0]))


def other_architecture(wanted: Sequence[Tensor], file: WeightFile, part_key: str) -> Misfit:
    """``wanted`` are the tensors that the file did not fill, under the names that it should have."""
    in_file = {tensor.name: tensor for tensor in file.tensors}
    remedy = Remedy(f'use a file that was made for this architecture, or make {part_key} the one of the file')
    for tensor in wanted:
        other = in_file.get(tensor.name)
        if other and other.shape != tensor.shape:
            shapes = f'{tensor.name} is {shape_text(other)} in the file, and {shape_text(tensor)} here'
            return Misfit(f'the file is of another architecture: {shapes}', remedy)
    absent = [tensor for tensor in wanted if tensor.name not in in_file]
    origin = f'the file is of another architecture: it lacks {names_text(absent)}, and has {names_text(file.tensors)}'
    converting = "\nweights of another project may need one of mmseg's tools/model_converters"
    return Misfit(origin, Remedy(remedy.words + converting))


def why_nothing_fits(weights: Weights, request: WeightRequest, file: WeightFile) -> Misfit | None:
    """None if the names and shapes do fit."""
    parts = [request.part]
    if not request.part and 'backbone' in weights.parts:
        parts.append('backbone')
    for part in parts:
        prefix = fitting_prefix(file, within(weights.tensors, part))
        if prefix == '' and part == request.part and file.held_in in _PLACES_READ:
            return None
        if prefix is not None:
            return _under_other_names(weights, request, file, part, prefix)
    part_key = f'{weights.key}.{request.part}'.rstrip('.')
    return other_architecture(within(weights.tensors, request.part), file, part_key)


def _common_prefix(longer: Sequence[str], shorter: Sequence[str], missing: int) -> str:
    """What ``longer`` has before the names of ``shorter``. Empty unless it explains many of the missing keys."""
    names = set(shorter)
    prefixes: collections.Counter[str] = collections.Counter()
    for name in longer:
        starts = (place + 1 for place, letter in enumerate(name) if letter == '.')
        prefixes.update(name[:start] for start in starts if name[start:] in names)
    enough = max(_MANY_KEYS, missing / 2)
    return next((prefix for prefix, fitting in prefixes.most_common(1) if fitting >= enough), '')


def logged_misfit(load: LoggedLoad, is_a_test: bool) -> Misfit | None:
    """From the keys that a log lists. None for those that good runs list too."""
    backbone = [name for name in load.missing if name.startswith('backbone.')]
    in_file = _common_prefix(load.unexpected, load.missing, len(load.missing))
    if in_file:
        advice = f"give the file as init_cfg=dict(type='Pretrained', checkpoint={load.source!r}, prefix={in_file!r})"
        if in_file == 'backbone.':
            advice = f'give the file as load_from\nor {advice}'
        return Misfit(f'the names in the file start with {in_file!r}', Remedy(advice))
    if _common_prefix(backbone, load.unexpected, len(backbone)) == 'backbone.':
        advice = "give the file as the backbone's init_cfg or as model.pretrained, and not as load_from"
        origin = 'the file holds a backbone alone, and was loaded into the whole model'
        return Misfit(origin, Remedy(_TEST_A_WHOLE_MODEL if is_a_test else advice))
    classes = load.other_shapes.get('decode_head.conv_seg.weight')
    if is_a_test and classes and classes[0] != classes[1]:
        return Misfit(
            f'the checkpoint has {classes[0]} classes, and the config has {classes[1]}', Remedy(ITS_OWN_CONFIG)
        )
    unfilled = [name for name in (*load.missing, *load.other_shapes) if not name.startswith('auxiliary_head.')]
    # A backbone may resize its tables of positions after the load.
    reshaped = [name for name in load.other_shapes if name.endswith('.weight') and 'head' not in name]
    if len(reshaped) >= _MANY_KEYS or (is_a_test and any(name.endswith('.weight') for name in unfilled)):
        return Misfit('the file is of another architecture', Remedy('use a file that was made for this architecture'))
    return None
