"""Whether `init` takes time in proportion to the number of folders. It needs no mmseg.

    python tools/benchmark_folders.py

Each folder holds one tiny pair, so the time is that of finding pairs and classes and making a split. The figures are
processor time per pair, each the best of three runs. It fails if the larger dataset costs clearly more per pair.
"""

from __future__ import annotations

import functools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import numpy as np
from PIL import Image

from mmseg_guard.data.scan import scan_files
from mmseg_guard.init.prepare import Download, Preparer

SIDE = 16
RUNS = 3
# Room for the noise of a shared machine. Time that grew with the square of the folders would give 10.
LARGEST_RATIO = 1.25


def save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def photo(number: int) -> np.ndarray:
    return np.random.RandomState(number).randint(0, 256, (SIDE, SIDE, 3))


def masks(image: str, mask: str, root: Path, folders: int) -> None:
    for number in range(folders):
        save(root / image.format(number), photo(number))
        save(root / mask.format(number), np.tri(SIDE))


def coco(root: Path, folders: int) -> None:
    images, annotations = [], []
    for number in range(folders):
        name = f'video{number}/0.png'
        save(root / name, photo(number))
        images.append({'id': number, 'file_name': name, 'height': SIDE, 'width': SIDE})
        annotations.append({'image_id': number, 'category_id': 1, 'segmentation': [[2, 2, 12, 2, 12, 12]]})
    content = {'images': images, 'annotations': annotations, 'categories': [{'id': 1, 'name': 'car'}]}
    (root / 'instances.json').write_text(json.dumps(content))


LAYOUTS: dict[str, tuple[Callable[[Path, int], None], int, int]] = {
    'N/images, N/masks': (functools.partial(masks, 'set{}/images/0.png', 'set{}/masks/0.png'), 100, 1000),
    'images/N, masks/N': (functools.partial(masks, 'images/set{}/0.png', 'masks/set{}/0.png'), 100, 1000),
    'images/N, one folder of masks': (functools.partial(masks, 'images/set{0}/{0}.png', 'masks/{}.png'), 100, 1000),
    'side by side in N': (functools.partial(masks, 'set{}/0.png', 'set{}/0_mask.png'), 100, 1000),
    'COCO, N videos': (coco, 50, 500),
}


def milliseconds_per_pair(write: Callable[[Path, int], None], folders: int) -> float:
    scan = functools.partial(scan_files, jobs=1, use_cache=False)
    times = []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, 'data')
        write(root, folders)
        for run in range(RUNS):
            preparer = Preparer(str(Path(folder, f'new{run}')), scan, lambda items, *_: items)
            start = time.process_time()
            prepared = preparer.prepare(Download(str(root)))
            times.append(time.process_time() - start)
            assert sum(map(len, prepared.samples.values())) == folders
    return 1000 * min(times) / folders


def main() -> int:
    ratios = []
    for name, (write, few, many) in LAYOUTS.items():
        small, large = milliseconds_per_pair(write, few), milliseconds_per_pair(write, many)
        ratios.append(large / small)
        print(f'{name}: {small:.2f} ms at N={few}, {large:.2f} ms at N={many}, ratio {ratios[-1]:.2f}', flush=True)
    return int(max(ratios) > LARGEST_RATIO)


if __name__ == '__main__':
    sys.exit(main())
