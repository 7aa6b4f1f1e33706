"""A small YOLO export: each image has a leaf with a spot on it."""

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 48, 64
LEAF = '0 0.2 0.15 0.9 0.2 0.85 0.8 0.25 0.9 0.15 0.5'
SPOT = '1 0.5 0.3 0.7 0.35 0.65 0.6 0.48 0.55 0.45 0.4'
# YAML would read the second name as False.
_YAML = {
    'roboflow': "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\nnames: ['leaf', no]\n",
    'ultralytics': 'path: /home/x/data\ntrain: images/train\nval: images/valid\nnames:\n  1: no\n  0: leaf\n',
}


def write_export(root, layout='roboflow', lines=(LEAF, SPOT)):
    noise = np.random.RandomState(0)
    for split, number in (('train', 4), ('valid', 2)):
        images, labels = (
            root / (f'{split}/{kind}' if layout == 'roboflow' else f'{kind}/{split}') for kind in ('images', 'labels')
        )
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for index in range(number):
            Image.fromarray(noise.randint(0, 255, (HEIGHT, WIDTH, 3), np.uint8)).save(images / f'{split}{index}.jpg')
            (labels / f'{split}{index}.txt').write_text('\n'.join(lines))
    (root / 'data.yaml').write_text(_YAML[layout])
    return root
