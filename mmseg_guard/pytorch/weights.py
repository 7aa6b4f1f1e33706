"""Describing the tensors of a model, and of a file that torch has loaded. None of them is changed."""

from __future__ import annotations

from typing import Any, Iterable, Iterator, Mapping

import torch

from mmseg_guard.core.weights import Tensor, WeightFile

# mmseg takes the weights from this key, or else takes the whole file for them.
_USUAL_KEY = 'state_dict'


def _can_be_read(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or 'Uninitialized' in type(value).__name__:
        return False
    is_plain = value.layout == torch.strided and value.device.type != 'meta'
    return is_plain and value.is_floating_point() and value.numel() > 0


def describe_tensors(named: Iterable[tuple[Any, Any]]) -> list[Tensor]:
    """Those that hold numbers with a fraction. On a GPU, reading them waits for the device."""
    tensors = []
    for name, value in named:
        if _can_be_read(value):
            numbers = value.detach()
            # A model's float32 holds each value of a smaller type exactly, and rounds those of a larger one.
            lowest, highest = torch.stack([numbers.min(), numbers.max()]).float().tolist()
            tensors.append(
                Tensor(str(name), tuple(value.shape), value.numel(), lowest, highest, not value.requires_grad)
            )
    return tensors


def _holds_weights(content: Any) -> bool:
    """A sample that a dataset loads with torch does not."""
    if not isinstance(content, Mapping):
        return False
    return any(
        'weight' in str(name) and isinstance(value, torch.Tensor) and '.' in str(name)
        for name, value in content.items()
    )


def _state_dicts(content: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each with its key in the file, and the one that mmseg would take first."""
    if isinstance(content, torch.nn.Module):
        content = dict(torch.nn.Module.named_parameters(content))
    if _holds_weights(content):
        yield '', content
    elif isinstance(content, Mapping):
        for key in sorted(content, key=lambda key: key != _USUAL_KEY):
            if _holds_weights(content[key]):
                yield str(key), content[key]


def describe_file(path: str, content: Any) -> WeightFile | None:
    """None if it holds no weights."""
    found = {key: describe_tensors(state.items()) for key, state in _state_dicts(content)}
    if not found:
        return None
    held_in = next(iter(found))
    fingerprints = frozenset(tensor.fingerprint for tensors in found.values() for tensor in tensors)
    meta = content.get('meta') if isinstance(content, Mapping) else None
    text = (meta.get('cfg') or meta.get('config')) if isinstance(meta, Mapping) else None
    return WeightFile(path, found[held_in], held_in, fingerprints, text if isinstance(text, str) else '')
