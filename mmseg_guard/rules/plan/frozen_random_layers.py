"""Layers that no checkpoint filled never train.

## What goes wrong

`frozen_stages` keeps the first layers as they were loaded. If nothing was loaded into them, they stay random for the
whole run, and every later layer sees the image through them. This happens with `frozen_stages` and no weights, and with
the weights of a plain ResNet in `ResNetV1c`, whose first layers have other names.

## How it is detected

In a part that the config freezes: from the layers that take no gradient, and whose values came from no file. Custom
code that may load weights through timm, transformers or safetensors is not judged.

## How to fix it

Load weights that fit these layers, or let them train with `frozen_stages=-1`.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.weights import Tensor, Weights, asks_to_freeze
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import set_value
from mmseg_guard.rules.shared.weights import Misfit, names_text, other_stem
from mmseg_guard.system.training_log import LoggedRun


def _is_a_random_layer(tensor: Tensor) -> bool:
    """A table of positions or a fixed filter is no layer's weight."""
    return tensor.is_frozen and tensor.is_telling and len(tensor.shape) > 1 and tensor.name.endswith('.weight')


def _cause(weights: Weights, part: str) -> Misfit:
    filled = weights.filled(part)
    stem = filled and other_stem(weights, part, weights.file_of[filled[0].name])
    key = f'{weights.key}.{part}.frozen_stages'
    thawing = Remedy('do not freeze them', (f'{weights.key}.{part}',))
    if weights.config.get(key) is not None:
        thawing = set_value(key, -1)
    if stem:
        return stem
    origin = 'the file of weights lacks them' if filled else f'no weights were loaded into the {part}'
    return Misfit(origin, Remedy(f'load weights that fit them\nor {thawing.words}', thawing.keys, thawing.fix))


@check(Weights, 'that frozen layers are loaded', symptom_of=['weights-not-loaded'])
def find_frozen_random_layers(weights: Weights) -> Iterator[Finding]:
    if weights.is_testing:
        return
    for part in weights.parts:
        frozen = list(filter(_is_a_random_layer, weights.unfilled(part)))
        # A teacher that follows its student by a moving average takes no gradient either.
        is_frozen_on_request = asks_to_freeze(weights.config.get(f'{weights.key}.{part}'))
        if not (frozen and is_frozen_on_request) or part in weights.unseen_parts:
            continue
        origin, remedy = _cause(weights, part)
        yield Finding(
            'frozen-random-layers',
            WARNING,
            f'the {part} has layers that are random and frozen',
            remedy.words,
            config_keys=remedy.keys,
            found=f'{count(len(frozen), "layer")}: {names_text(frozen)}',
            origin=origin,
            effect='they stay random for the whole run, and the scores stay low',
            fix=remedy.fix,
            cause=part,
        )


@check(LoggedRun, 'that frozen layers are loaded', symptom_of=['weights-not-loaded'])
def find_logged_frozen_layers(run: LoggedRun) -> Iterator[Finding]:
    """mmseg's ResNets freeze their first layers from ``frozen_stages=0`` on, and load nothing unasked."""
    config, key = run.config, 'model.backbone.frozen_stages'
    stages, kind = config.get(key), str(config.get('model.backbone.type'))
    if not (run.steps and isinstance(stages, int) and stages >= 0 and kind in ('ResNet', 'ResNetV1c', 'ResNetV1d')):
        return
    sources = ('pretrained', 'init_cfg', 'backbone.pretrained', 'backbone.init_cfg')
    is_pretrained = any(config.get(f'model.{source}') for source in sources)
    first_layers = [name for load in run.loads for name in load.missing if name in ('stem.0.weight', 'conv1.weight')]
    if run.start or config.get('load_from') or (is_pretrained and not first_layers):
        return
    yield Finding(
        'frozen-random-layers',
        WARNING,
        'the backbone has layers that are random and frozen',
        f'load weights that fit them\nor {set_value(key, -1).words}',
        config_keys=(key,),
        found=f'{key} is {stages}',
        origin=f'the file of weights lacks {first_layers[0]}' if first_layers else 'the config loads no weights',
        effect='they stay random for the whole run, and the scores stay low',
    )
