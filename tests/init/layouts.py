"""One small dataset, saved as each tool saves it. The true labels are known, since the pictures are made from them."""

import json

import numpy as np
from PIL import Image

CLASSES = ('background', 'door', 'window')
COLORS = ((0, 0, 0), (250, 50, 83), (51, 221, 255))
HEIGHT, WIDTH = 67, 75
COUNT = 6


def boxes(index):
    """Class, left, top, right and bottom, the last two just outside. The window lies partly on the door."""
    return [(1, 4 + 3 * index, 6, 36 + 2 * index, 40 + index), (2, 30, 28 + 2 * index, 52 + 3 * index, 52 + index)]


def truth(index):
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, left, top, right, bottom in boxes(index):
        labels[top:bottom, left:right] = label
    return labels


def index_of(path):
    """Each file's name holds its number after `n0`."""
    return int(str(path).rpartition('n0')[2][0])


def save(path, pixels, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(pixels)
    if palette:
        picture.putpalette([level for color in palette for level in color])
    picture.save(path)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding='utf-8')


def photo(path, index):
    noise = np.random.RandomState(index).randint(0, 40, (HEIGHT, WIDTH, 3))
    save(path, (np.array([[60, 90, 60], [200, 80, 40], [40, 120, 210]])[truth(index)] + noise).astype(np.uint8))


def painted(index, colors=COLORS):
    return np.array(colors, np.uint8)[truth(index)]


def split_name(index, val='val'):
    return 'train' if index < 4 else val


def parallel(root):
    for index in range(COUNT):
        photo(root / f'imgs/n0{index}.jpg', index)
        save(root / f'gt/n0{index}.png', truth(index))


def splits_inside(root):
    for index in range(COUNT):
        split = 'training' if index < 4 else 'validation'
        photo(root / f'img_dir/{split}/town/n0{index}_leftImg8bit.png', index)
        save(root / f'ann_dir/{split}/town/n0{index}_gtFine_labelIds.png', truth(index))
    write(root / 'class_names.txt', 'background\ndoor\nwindow\n')


def splits_outside(root):
    """With endings that no one suffix fits."""
    for index in range(COUNT):
        photo(root / f'{split_name(index)}/Images/n0{index}.{("jpg", "JPG", "png")[index % 3]}', index)
        save(root / f'{split_name(index)}/Labels/n0{index}.png', truth(index))


def beside(root):
    for index in range(COUNT):
        photo(root / f'n0{index}.png', index)
        save(root / f'n0{index}_mask.png', truth(index))


def voc(root):
    root = root / 'VOCdevkit/VOC2012'
    for index in range(COUNT):
        photo(root / f'JPEGImages/n0{index}.jpg', index)
        save(root / f'SegmentationClass/n0{index}.png', truth(index), [(0, 0, 0), (128, 0, 0), (0, 128, 0)])
        save(root / f'SegmentationObject/n0{index}.png', 2 - truth(index))
    photo(root / 'JPEGImages/for_detection_only.jpg', 9)
    write(root / 'ImageSets/Segmentation/train.txt', 'n00\nn01\nn02\nn03\n')
    write(root / 'ImageSets/Segmentation/val.txt', 'n04\nn05\n')
    write(root / 'ImageSets/Segmentation/trainval.txt', 'n00\nn01\nn02\nn03\nn04\nn05\n')
    write(root / 'ImageSets/Main/val.txt', 'n00\n')


def roboflow(root):
    for index in range(COUNT):
        stem = root / split_name(index, 'valid') / f'n0{index}_jpg.rf.{str(index) * 32}'
        photo(stem.with_name(stem.name + '.jpg'), index)
        save(stem.with_name(stem.name + '_mask.png'), truth(index))
        write(stem.parent / '_classes.csv', 'Pixel Value, Class\n0, background\n1, door\n2, window')
    write(root / 'README.dataset.txt', '# Doors\n')


def cvat(root):
    for index in range(COUNT):
        photo(root / f'JPEGImages/n0{index}.PNG', index)
        save(root / f'SegmentationClass/n0{index}.png', painted(index))
        save(root / f'SegmentationObject/n0{index}.png', painted(index, COLORS[::-1]))
    write(root / 'ImageSets/Segmentation/default.txt', ''.join(f'n0{index}\n' for index in range(COUNT)))
    lines = [f'{name}:{",".join(map(str, color))}::\n' for name, color in zip(CLASSES, COLORS)]
    write(root / 'labelmap.txt', '# label:color_rgb:parts:actions\n' + ''.join(lines))


def supervisely(root):
    for index in range(COUNT):
        dataset = root / f'ds{index % 2}'
        photo(dataset / f'img/n0{index}.jpg', index)
        save(dataset / f'masks_machine/n0{index}.png', painted(index, [(0, 0, 0), (1, 1, 1), (2, 2, 2)]))
        save(dataset / f'masks_human/n0{index}.png', np.hstack([painted(index)] * 2))
        write(dataset / f'ann/n0{index}.jpg.json', {'size': {'height': HEIGHT, 'width': WIDTH}, 'objects': []})
    write(root / 'obj_class_to_machine_color.json', {'window': [2, 2, 2], 'door': [1, 1, 1]})
    write(root / 'meta.json', {'classes': [{'title': 'door', 'color': '#FA3253'}]})


def labelme_voc(root):
    for index in range(COUNT):
        photo(root / f'JPEGImages/n0{index}.jpg', index)
        save(root / f'SegmentationClass/n0{index}.png', truth(index), [(0, 0, 0), (128, 0, 0), (0, 128, 0)])
        photo(root / f'SegmentationClassVisualization/n0{index}.jpg', index)
    write(root / 'class_names.txt', '_background_\ndoor\nwindow')


def labelme_file(name, shapes):
    shapes = [{'label': label, 'shape_type': kind, 'points': points} for label, kind, points in shapes]
    return {'shapes': shapes, 'imagePath': name, 'imageData': None, 'imageHeight': HEIGHT, 'imageWidth': WIDTH}


def labelme(root):
    for index in range(COUNT):
        photo(root / f'n0{index}.jpg', index)
        (_, x0, y0, x1, y1), (_, left, top, right, bottom) = boxes(index)
        door = ('door', 'polygon', [[x0, y0], [x1 - 1, y0], [x1 - 1, y1 - 1], [x0, y1 - 1]])
        window = ('window', 'rectangle', [[right - 1, bottom - 1], [left, top]])
        write(root / f'n0{index}.json', labelme_file(f'..\\photos\\n0{index}.jpg', [door, window]))


def coco_file(indices):
    """With Roboflow's parent category, ids that have a gap, and the small window listed before the door."""
    categories = [(0, 'house', 'none'), (1, 'door', 'house'), (7, 'window', 'house')]
    return {
        'images': [{'id': at, 'file_name': f'n0{at}.jpg', 'height': HEIGHT, 'width': WIDTH} for at in indices],
        'categories': [dict(zip(('id', 'name', 'supercategory'), row)) for row in categories],
        'annotations': [
            {'image_id': at, 'category_id': (1, 7)[label - 1], 'segmentation': [[x0, y0, x1, y0, x1, y1, x0, y1]]}
            for at in indices
            for label, x0, y0, x1, y1 in reversed(boxes(at))
        ],
    }


def coco(root):
    for split, indices in (('train2017', range(4)), ('val2017', range(4, COUNT))):
        write(root / f'annotations/instances_{split}.json', coco_file(indices))
        for index in indices:
            photo(root / f'{split}/n0{index}.jpg', index)


NUMBERED = ('class_0', 'class_1', 'class_2')
# Each layout, the classes that `init` should find, and whether it says which two images are for validation.
LAYOUTS = {
    parallel: (NUMBERED, False),
    splits_inside: (CLASSES, True),
    splits_outside: (NUMBERED, True),
    beside: (NUMBERED, False),
    voc: (NUMBERED, True),
    roboflow: (CLASSES, True),
    cvat: (CLASSES, False),
    supervisely: (CLASSES, False),
    labelme_voc: (('_background_', 'door', 'window'), False),
    labelme: (CLASSES, False),
    coco: (CLASSES, True),
}
