"""True data in a random layout, with distractors, and a user who pastes the commands that `init` prints."""

import collections
import os
import random
import shlex
import shutil

import numpy as np

from tests.harness.true_dataset import run_command, run_init
from tests.init.layouts import CLASSES, NUMBERED, labelme_file, save, write

HEIGHT, WIDTH = 32, 40
SCENES = ('car', 'human', 'target', 'objects', 'vid1', 'vid2', 'Tile 3', '街')
IMAGE_WORDS, MASK_WORDS = ('images', 'img', 'JPEGImages', 'photos'), ('masks', 'gt', 'labels', 'semantic', 'ann_dir')
FOLDERS = ('{split}/{scene}/{kind}', '{kind}/{split}/{scene}', '{split}_{kind}/{scene}', '{split}/{kind}/{scene}')
# The names of an image and of its mask.
APART = [('{}.jpg', '{}.png'), ('{}.png', '{}_mask.png'), ('image_{}.jpg', 'mask_{}.png'), ('f{}.png', 'f{}_L.png')]
BESIDE = [('{}.jpg', '{}.png'), ('{}.bmp', '{}.png'), ('{}.png', '{}_mask.png'), ('{}_sat.jpg', '{}_mask.png')]
MOST_ANSWERS = 4

Item = collections.namedtuple('Item', 'split scene number boxes')


def labels_of(boxes):
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, left, top, right, bottom in boxes:
        labels[top:bottom, left:right] = label
    return labels


class RandomDataset:
    """``labels`` and ``items`` are by the path of each image that has labels. ``val`` is None if no file says."""

    def __init__(self, seed):
        self.dice, self.noise = random.Random(seed), np.random.RandomState(seed)
        pick = self.dice.choice
        self.kind = pick(['apart'] * 5 + ['beside', 'beside', 'labelme', 'coco'])
        self.splits = pick(['none', 'folders', 'lists'])
        self.folders = pick(FOLDERS)
        self.image_word, self.mask_word = pick(IMAGE_WORDS), pick(MASK_WORDS)
        self.image_name, self.mask_name = pick(BESIDE if self.kind == 'beside' else APART)
        if self.kind == 'apart' and self.sometimes(0.15):
            self.image_word, self.mask_word = pick([('raw', 'drawn'), ('raw', 'masks'), ('images', 'expert')])
        self.scenes = self.dice.sample(SCENES, pick([2, 3])) if self.sometimes(0.6) else ['']
        self.labels, self.items, self.val, self.classes = {}, {}, None, NUMBERED
        self.story = [self.kind, self.splits]

    def sometimes(self, chance=0.2):
        return self.dice.random() < chance

    def new_boxes(self):
        at = self.dice.randint
        return ((1, at(1, 6), at(1, 12), at(12, 17), at(18, 29)), (2, at(20, 25), at(1, 12), at(31, 38), at(18, 29)))

    def path(self, item, kind, name):
        split = item.split if self.splits == 'folders' else ''
        folder = self.folders.format(split=split, scene=item.scene, kind=kind).strip('_').replace('_/', '/')
        return self.root / folder.strip('/') / name.format(item.number)

    def image(self, item):
        return self.path(item, self.image_word if self.kind in ('apart', 'coco') else '', self.image_name)

    def mask(self, item):
        return self.path(item, self.mask_word if self.kind == 'apart' else '', self.mask_name)

    def photo(self, path, boxes):
        colors = np.array([[60, 90, 60], [200, 80, 40], [40, 120, 210]])[labels_of(boxes)]
        save(path, (colors + self.noise.randint(0, 40, colors.shape)).astype(np.uint8))

    def write(self, root):
        self.root = root
        # Each folder counts from 1, so that any other folder has the same names.
        splits = {'none': ['train'] * 4, 'lists': ['train'] * 3 + ['val'], 'folders': ['train'] * 3 + ['val'] * 3}
        items = []
        for scene in self.scenes:
            for position, split in enumerate(splits[self.splits]):
                number = position % 3 + 1 if self.splits == 'folders' else position + 1
                items.append(Item(split, scene, number, self.new_boxes()))
        for item in items:
            self.photo(self.image(item), item.boxes)
            self.items[self.image(item)] = item
        {'labelme': self.write_labelme, 'coco': self.write_coco}.get(self.kind, self.write_masks)(items)
        self.distract(items)
        if self.splits == 'lists':
            self.write_lists(items)
        self.labels = {path: labels_of(item.boxes) for path, item in self.items.items()}
        if self.splits != 'none':
            self.val = {path for path, item in self.items.items() if item.split == 'val'}
        return self

    def write_masks(self, items):
        for item in items:
            save(self.mask(item), labels_of(item.boxes))
        rows = {
            'classes.txt': list(CLASSES),
            '_classes.csv': ['id,name,area', '0,background,900', '1,door,70', '2,window,80'],
            'classes.csv': ['name,id,pixel_value', 'background,0,0', 'window,1,2', 'door,2,1'],
        }
        name = self.dice.choice([None, *rows])
        if name:
            write(self.root / name, '\n'.join(rows[name]))
            self.classes = CLASSES
            self.story.append(name)

    def write_labelme(self, items):
        self.classes = CLASSES
        for item in items:
            shapes = [(CLASSES[at], 'rectangle', [[x0, y0], [x1 - 1, y1 - 1]]) for at, x0, y0, x1, y1 in item.boxes]
            content = dict(labelme_file(self.image(item).name, shapes), imageHeight=HEIGHT, imageWidth=WIDTH)
            write(self.image(item).with_suffix('.json'), content)

    def write_coco(self, items):
        self.classes = CLASSES
        content = {'images': [], 'annotations': [], 'categories': [{'id': at, 'name': CLASSES[at]} for at in (1, 2)]}
        for at, item in enumerate(items):
            name = self.image(item).relative_to(self.root).as_posix()
            content['images'].append({'id': at, 'file_name': name, 'height': HEIGHT, 'width': WIDTH})
            content['annotations'] += [
                {'image_id': at, 'category_id': label, 'segmentation': [[x0, y0, x1, y0, x1, y1, x0, y1]]}
                for label, x0, y0, x1, y1 in item.boxes
            ]
        write(self.root / 'instances.json', content)

    def write_lists(self, items):
        has_masks = self.kind in ('apart', 'beside')
        line = self.dice.choice(['{0}', '{0},1', '{0} {1}', '{0},{1},0.5'] if has_masks else ['{0}', '{0},1'])
        for split in ('train', 'val'):
            paths = [(self.image(item), self.mask(item)) for item in items if item.split == split]
            lines = [line.format(*(path.relative_to(self.root).as_posix() for path in pair)) for pair in paths]
            write(self.root / f'{split}.txt', '\n'.join(lines))

    def distract(self, items):
        possible = [self.missing_image, self.unlabelled_folder, self.previews, self.figure]
        if self.kind in ('apart', 'beside'):
            possible += [self.missing_mask, self.spare_masks, self.second_object]
        if self.kind == 'apart':
            possible += [self.instances, self.other_labels, self.other_images, self.shuffled_with_a_list]
        for distractor in possible:
            if self.sometimes():
                self.story.append(distractor.__name__)
                distractor(items)

    def missing_image(self, items):
        self.image(items[0]).unlink()
        del self.items[self.image(items[0])]

    def missing_mask(self, items):
        self.mask(items[1]).unlink()
        del self.items[self.image(items[1])]

    def unlabelled_folder(self, items):
        folder = self.root / self.dice.choice(['test', 'test/images', 'unlabeled', 'extra/new'])
        for number in (1, 2, 3, 8, 9):
            self.photo(folder / self.image_name.format(number), self.new_boxes())

    def spare_masks(self, items):
        for number in (8, 9):
            save(self.mask(items[0]._replace(number=number)), labels_of(self.new_boxes()))

    def previews(self, items):
        for item in items:
            self.photo(self.path(item, 'overlays', self.image_name), item.boxes)

    def figure(self, items):
        for name in ('overview.jpg', 'overview.png'):
            self.photo(self.root / 'docs' / name, self.new_boxes())
        write(self.root / 'README.txt', 'See docs/overview.png')

    def second_object(self, items):
        path, boxes = self.mask(items[2]), items[2].boxes
        save(path, labels_of(boxes[:1]))
        save(path.with_name(f'{path.stem}_1.png'), labels_of(boxes[1:]))

    def instances(self, items):
        for item in items:
            save(self.path(item, 'inst_masks', self.mask_name), (3 - labels_of(item.boxes)) % 3)

    def other_labels(self, items):
        word = self.dice.choice(['masks_old', 'second_reader', 'annotations'])
        for item in items:
            save(self.path(item, word, self.mask_name), labels_of(self.new_boxes()))

    def other_images(self, items):
        word = self.dice.choice(['depth', 'inputs', 'before'])
        for item in items:
            self.photo(self.path(item, word, self.image_name), self.new_boxes())

    def shuffled_with_a_list(self, items):
        """Two masks have each other's names, and only a list says so."""
        if self.splits == 'lists' or 'second_object' in self.story:
            return
        mask_of = {item: self.mask(item) for item in items}
        one, other = list(mask_of)[-2:]
        mask_of[one], mask_of[other] = mask_of[other], mask_of[one]
        for item in (one, other):
            save(mask_of[item], labels_of(item.boxes))
        rows = [(self.image(item), mask) for item, mask in mask_of.items()]
        lines = [','.join(path.relative_to(self.root).as_posix() for path in row) for row in rows]
        write(self.root / 'metadata.csv', '\n'.join(['image,mask', *lines]))

    def fault_of(self, loaded):
        """Empty if these are the true pairs, labels, names and splits."""
        true = {os.path.abspath(path): labels for path, labels in self.labels.items()}
        train, val = set(loaded.labels['train']), set(loaded.labels['val'])
        if {image for split in loaded.labels.values() for image in split} != set(true) or train & val:
            return 'other images'
        if any(not np.array_equal(split[image], true[image]) for split in loaded.labels.values() for image in split):
            return 'other labels'
        if loaded.classes != self.classes:
            return 'other names'
        if self.val is not None:
            return '' if val == set(map(os.path.abspath, self.val)) else 'another split'
        shared = set(map(os.path.dirname, train)) & set(map(os.path.dirname, val))
        return 'a leak' if shared and len(self.scenes) > 1 else ''


def answers_needed(dataset, load):
    """How many printed commands must be pasted to get the truth. ``load`` gives the result of the last run.

    Raises AssertionError for a crash, for a wrong result with no answer given, and if no commands lead to the truth.
    """
    first = run_init()
    if first.status == 0:
        assert not dataset.fault_of(load()), (dataset.fault_of(load()), dataset.story, first.text)
        return 0
    refusals, seen = [first], []
    for answers in range(1, MOST_ANSWERS + 1):
        lines, refusals = [line for refusal in refusals for line in refusal.offered], []
        for line in lines:
            run = run_command(shlex.split(line)[1:])
            if run.status:
                refusals.append(run)
            elif not dataset.fault_of(load()):
                return answers
            seen.append(f'{line} -> {run.text if run.status else dataset.fault_of(load())}')
            shutil.rmtree('run', ignore_errors=True)
    raise AssertionError('\n'.join([f'no commands lead to the truth: {dataset.story}', first.text, *seen[:6]]))


def seeds(usual):
    """INIT_SEEDS=START:STOP names others."""
    given = os.environ.get('INIT_SEEDS')
    return range(*map(int, given.split(':'))) if given else usual
