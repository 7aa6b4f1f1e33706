"""The logits at label size have 2^31 elements or more, which some CUDA kernels cannot index.

## What goes wrong

The loss works on a tensor of batch x classes x height x width. From 2^31 elements on, kernels that count in 32 bits go
wrong: illegal memory accesses are reported in softmax, cross-entropy and convolution, and past 2^32 losses and
gradients that are silently wrong. Which op fails depends on the version of torch. With 150 classes at 512x512, the
limit is reached at a batch of 55 on one GPU.

## How it is detected

The four numbers are multiplied. It is a warning, since many combinations of op and version work. Activations inside the
network are not measured.

In a log: the batch size, class count and crop size of the printed config, or torch's complaint about 32-bit indexing.

## How to fix it

Lower the batch size per GPU or the crop size, or cut the images into tiles. Gradient accumulation keeps the effective
batch size.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Sequence

from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.cuda import KNOWN_MESSAGES, crash_text, known, stray_accesses
from mmseg_guard.system.environment import EnvFacts
from mmseg_guard.system.log import LogFacts

CODE = 'tensor-too-large'
COVERS = 'the logits have under 2^31 elements'
LIMIT = 2**31


def _too_large(shape: Sequence[int]) -> Iterator[Finding]:
    batch, per_sample = shape[0], 1
    for length in shape[1:]:
        per_sample *= length
    if batch * per_sample < LIMIT:
        return
    largest_batch = (LIMIT - 1) // per_sample
    if largest_batch:
        help_text = f'lower the batch size per GPU to {largest_batch} or less, or use a smaller crop'
    else:
        help_text = 'one sample is already too large: use a smaller crop, or cut the images into tiles'
    yield Finding(
        CODE,
        WARNING,
        f'the logits have {batch * per_sample:,} elements, more than some CUDA kernels can index',
        help_text,
        found=f'{" x ".join(map(str, shape))} (batch, classes, size of the labels)',
        expected=f'fewer than 2^31 ({LIMIT:,})',
        effect='depends on the op and the torch version: none, an illegal access, or a silently wrong loss',
    )


@check(EnvFacts, COVERS, rank=40)
def logits_past_the_limit(facts: EnvFacts) -> Iterator[Finding]:
    yield from _too_large(known(facts.logits_shape or None, 'the shape of the logits was not given'))


@check(LogFacts, KNOWN_MESSAGES, rank=14)
def torch_refuses_the_size(log: LogFacts) -> Iterator[Finding]:
    complaint = log.find_any(
        'only supports output tensors with less than INT_MAX elements',
        'Expected canUse32BitIndexMath',
        'input tensor must fit into 32-bit index math',
    )
    if complaint:
        help_text = 'lower the batch size per GPU or the crop size, or cut the images into tiles'
        yield Finding(CODE, ERROR, 'a tensor is too large for a CUDA kernel to index', help_text, found=str(complaint))


@check(LogFacts, COVERS, rank=25)
def logged_logits_past_the_limit(log: LogFacts) -> Iterator[Finding]:
    # These heads compute their loss at sampled points or on small masks, never on logits at label size.
    if log.find_any('Mask2FormerHead', 'MaskFormerHead', 'SideAdapterCLIPHead'):
        return
    number = r' ?= ?(\d{1,6})'
    settings = (
        log.find('samples_per_gpu', number) or log.find('train_dataloader', r' ?= ?dict\( ?batch_size' + number),
        log.find('num_classes', number),
        log.find('crop_size', r' ?= ?\( ?(\d{1,6}), ?(\d{1,6}),? ?\)'),
    )
    quotes = [known(quote, 'the log has no config with a batch size, classes and a crop size') for quote in settings]
    shape = [int(group) for quote in quotes for group in quote.groups]
    found = ', '.join(map(str, quotes))
    crashes = stray_accesses(log)
    if crashes:
        found += f'\n{crash_text(crashes[0])}'
    for finding in _too_large(shape):
        yield replace(finding, found=found)
