"""Which files of weights a config asks for, and which tensors of the built model came from them."""

from __future__ import annotations

import os
import sys
from typing import Any, Iterator, Sequence

import torch

from mmseg_guard.core.config_tree import ConfigTree, type_name, walk_dicts
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.weights import WeightFile, WeightRequest, Weights
from mmseg_guard.errors import Unknown
from mmseg_guard.openmmlab.read.built_in import is_built_in, runs_built_in
from mmseg_guard.openmmlab.read.segmentor import Model
from mmseg_guard.pytorch.weights import describe_tensors
from mmseg_guard.rules.shared.custom_imports import imports_plugin

# With one of these imported, a model may get its weights by a way that we do not watch.
_OTHER_READERS = ('safetensors', 'timm', 'transformers')
# They replace BaseModule.init_weights, and call it for a Pretrained init_cfg.
_PASS_ON_THE_PREFIX = ('BaseModule', 'MixVisionTransformer', 'MSCAN')


def is_remote(source: str) -> bool:
    """As a URL is, and a name such as open-mmlab://resnet50_v1c."""
    return '://' in source


def init_sources(config: Any, key: str = 'model') -> Iterator[tuple[str, str, str]]:
    """The key and the value of each setting that names weights for a part of the model, and that part's key."""
    for part_key, part in walk_dicts(config, key):
        if isinstance(part.get('pretrained'), str) and ('.' in part['pretrained'] or is_remote(part['pretrained'])):
            yield f'{part_key}.pretrained', part['pretrained'], part_key
        if type_name(part).startswith('Pretrained') and isinstance(part.get('checkpoint'), str):
            yield f'{part_key}.checkpoint', part['checkpoint'], part_key.rpartition('.init_cfg')[0]


def _file_of(source: str, files: Sequence[WeightFile]) -> WeightFile | None:
    """The latest read of that file. A download keeps the last name of its URL."""
    if is_remote(source):
        named = [file for file in files if file.name == os.path.basename(source)]
    else:
        path = os.path.realpath(os.path.expanduser(source))
        named = [file for file in files if file.path and os.path.realpath(file.path) == path]
    return named[-1] if named else None


def _module_at(root: Any, names: Sequence[str]) -> tuple[str, Any]:
    """The innermost module that the config's names lead to. A class may keep a part under another name."""
    reached, module = [], root
    for name in names:
        children = dict(module.named_children())
        if name not in children:
            break
        reached.append(name)
        module = children[name]
    return '.'.join(reached), module


def _is_all_built_in(module: Any) -> bool:
    return all(map(is_built_in, {type(layer) for layer in module.modules()}))


def _takes_prefix(module: Any) -> bool:
    definer = next((base.__name__ for base in type(module).__mro__ if 'init_weights' in vars(base)), '')
    return definer in _PASS_ON_THE_PREFIX and runs_built_in(type(module), ['init_weights'])


def _init_requests(model: Model, files: Sequence[WeightFile]) -> Iterator[WeightRequest]:
    segmentor = model.segmentor or model.whole
    for key, source, part_key in init_sources(segmentor.config, segmentor.key):
        names = part_key[len(segmentor.key) :].split('.')[1:]
        if key == f'{segmentor.key}.pretrained':
            names = ['backbone']
        elif key == f'{segmentor.key}.backbone.pretrained' and source == segmentor.config.get('pretrained'):
            # Building a model of 0.x has copied the setting there.
            continue
        part, module = _module_at(segmentor.built, names)
        file = _file_of(source, files)
        yield WeightRequest(key, source, part, file, _is_all_built_in(module), _takes_prefix(module))


def read_weights(
    spec: RunSpec, model: Model, files: Sequence[WeightFile], checkpoint: tuple[str, str] | None, is_testing: bool
) -> Weights:
    """``checkpoint`` is the setting by which the whole model was loaded, and its file. Raises ``Unknown``."""
    segmentor = model.segmentor or model.whole
    root = segmentor.built
    parameters = dict(torch.nn.Module.named_parameters(root))
    if any(weight.is_floating_point() and weight.dtype != torch.float32 for weight in parameters.values()):
        raise Unknown('they are not all float32, so they cannot be compared with their files')
    requests = [] if is_testing else list(_init_requests(model, files))
    if checkpoint:
        key, source = checkpoint
        # It is the last file that a run reads before it starts.
        file = _file_of(source, files) or (files[-1] if files and is_remote(source) else None)
        requests.append(WeightRequest(key, source, '', file, _is_all_built_in(model.whole.built)))
    tensors = describe_tensors(parameters.items())
    file_of = {tensor.name: file for file in files for tensor in tensors if tensor.fingerprint in file.fingerprints}
    custom_parts = frozenset(name for name, part in root.named_children() if not _is_all_built_in(part))
    has_other_readers = any(name in sys.modules for name in _OTHER_READERS)
    return Weights(
        tensors,
        requests,
        file_of,
        is_testing,
        segmentor.key,
        custom_parts,
        unseen_parts=custom_parts if has_other_readers else frozenset(),
        saw_the_start=spec.sandbox is not None or imports_plugin(spec.config),
        backbone_takes_prefix=_takes_prefix(getattr(root, 'backbone', None)),
        config=ConfigTree.of(spec.config),
    )
