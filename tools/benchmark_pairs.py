"""Counts the false findings of the rules on images in real datasets, and the planted faults that they find.

    python tools/benchmark_pairs.py DATASET...

A dataset is a folder with img/train, img/val, ann/train and ann/val, whose masks are PNGs of class ids. It is checked
with mmseg 1.x's own PSPNet config and ADE20K pipelines. Faults are planted in copies of its first 100 training masks.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

import mmseg
import numpy as np
from mmengine import Config
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from mmseg_guard.check import diagnose_config
from mmseg_guard.checks.options import Options
from mmseg_guard.core.findings import Finding
from mmseg_guard.labels.turns import Turn

BASE = Path(mmseg.__file__).parent / '.mim/configs/pspnet/pspnet_r50-d8_4xb4-80k_ade20k-512x512.py'
CODES = ('image-channels', 'image-range', 'non-finite-image', 'mask-misaligned', 'split-overlap', 'unused-files')
PLANTED, EVERY, HOOK_SAMPLE = 100, 10, 32


def findings(root: Path, images: int | None, splits: tuple[str, ...] = ('train', 'val')) -> list[Finding]:
    config: Any = Config.fromfile(BASE)
    for split in ('train', 'val', 'test'):
        loader = f'{split}_dataloader'
        if split not in splits:
            config[loader] = None
            continue
        config[loader].dataset.update(
            type='BaseSegDataset',
            data_root=str(root),
            data_prefix=dict(img_path=f'img/{split}', seg_map_path=f'ann/{split}'),
            img_suffix=next((root / 'img' / split).iterdir()).suffix,
            metainfo=dict(classes=[f'class {label}' for label in range(150)]),
        )
        next(step for step in config[loader].dataset.pipeline if step.type == 'LoadAnnotations').pop(
            'reduce_zero_label'
        )
    report = diagnose_config(config, Options(images=images))
    if report.crashed or 'the channels of the images' not in report.checked:
        sys.exit(f'the check of {root} went wrong: {report.skipped}')
    return [finding for finding in report.findings if finding.code in CODES]


def plant(root: Path, copy: Path, change: Callable[[list[np.ndarray], int], np.ndarray]) -> list[str]:
    """Each changed mask is resized to its image, so that only its content gives it away. Gives their names."""
    images = sorted((root / 'img/train').iterdir())[:PLANTED]
    masks = [np.asarray(Image.open(root / 'ann/train' / f'{image.stem}.png')) for image in images]
    for folder in ('img/train', 'ann/train'):
        (copy / folder).mkdir(parents=True)
    changed = []
    for index, image in enumerate(images):
        (copy / 'img/train' / image.name).symlink_to(image.resolve())
        mask = Image.fromarray(np.ascontiguousarray(change(masks, index))).resize(masks[index].shape[::-1], 0)
        mask.save(copy / 'ann/train' / f'{image.stem}.png', compress_level=1)
        changed += [] if np.array_equal(mask, masks[index]) else [f'{image.stem}.png']
    return changed


def measure(root: Path, scratch: Path) -> None:
    pairs = sum(1 for _ in root.glob('img/*/*'))
    print(f'\n{root.name}: {pairs:,} pairs')
    for images in (None, 200, HOOK_SAMPLE):
        found = [f'{item.code}: {item.found} {item.files[:4]}' for item in findings(root, images)]
        print(f'  unchanged, {images or "all"} decoded: {found or "no finding"}', flush=True)
    is_square = len(set(Image.open(next(root.glob('ann/train/*'))).size)) == 1
    turns = [Turn.MIRROR, Turn.FLIP, Turn.LEFT if is_square else Turn.HALF]
    # Each fault, and the words for the reading that undoes it.
    faults: dict[str, tuple[Any, str]] = {
        turn.value: (
            lambda masks, at, turn=turn: turn.apply(masks[at]),
            (Turn.RIGHT if turn is Turn.LEFT else turn).value,
        )
        for turn in turns
    }
    faults['shifted by one'] = (lambda masks, at: masks[at - 1], 'the next file')
    for number, (name, (change, reading)) in enumerate(faults.items()):
        plant(root, scratch / str(number), change)
        results = [findings(scratch / str(number), images, ('train',)) for images in (PLANTED, HOOK_SAMPLE)]
        words = [
            'named' if any(reading in item.cause for item in found) else 'warned' if found else 'MISSED'
            for found in results
        ]
        print(f'  {name}: {words[0]} with all decoded, {words[1]} with {HOOK_SAMPLE}', flush=True)
    changed = plant(root, scratch / 'few', lambda masks, at: masks[at] if at % EVERY else Turn.MIRROR.apply(masks[at]))
    named = {Path(path).name for item in findings(scratch / 'few', PLANTED, ('train',)) for path in item.files}
    found_ones, others = len(named & set(changed)), len(named - set(changed))
    print(f'  single masks mirrored: {found_ones} of {len(changed)} found, and {others} others')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('datasets', nargs='+', type=Path)
    for root in parser.parse_args().datasets:
        with tempfile.TemporaryDirectory() as scratch:
            measure(root.resolve(), Path(scratch))


if __name__ == '__main__':
    main()
