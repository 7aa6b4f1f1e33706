"""Validation or test images are also trained on.

## What goes wrong

The model is scored on images that it has learnt by heart, so its scores are higher than they will be on new ones.

## How it is detected

Every image of validation and test is compared with every image of training: by its path, and by a fingerprint of its
size and 2 kB of its bytes, which a full comparison confirms. Copies that were resized or saved in another format are
found among the decoded images only, by thumbnails. `--deep` decodes all.

Blank tiles are not counted: those whose mask has a single value, and those that training holds more than twice.
A test split that is the validation split is usual in mmseg's configs, and is not reported.

## How to fix it

Take the named images out of one of the splits. If you train on validation on purpose, as before a final submission,
silence the code: `--ignore split-overlap`, or `ignore=['split-overlap']` on the hook.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.dataset import splits_text
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.data.overlap import Overlaps
from mmseg_guard.rules.catalog import check


@check(Overlaps, 'images that several splits share')
def find_shared_images(overlaps: Overlaps) -> Iterator[Finding]:
    for dataset, total, copies in overlaps.found:
        split, first, layout = splits_text([dataset]), copies[0], dataset.layout
        lists_the_files = 'split_file' if layout.split_file else 'image_folder'
        key = layout.keys.get(lists_the_files, dataset.key)
        advice = f'take these images and their masks out of the {split} split, or their copies out of training'
        if first.image == first.training_image:
            example = 'both splits list the same files'
            advice = f'point {key} at images that training does not use, and the masks with them'
        elif first.identical:
            example = f'{first.image} is a copy of {first.training_image}'
        else:
            example = f'{first.image} looks the same as {first.training_image}'
        yield Finding(
            'split-overlap',
            WARNING,
            f'{split} images are also trained on',
            advice,
            tuple(copy.image for copy in copies),
            (key,),
            found=f'{len(copies):,} of {count(total, f"{split} image")}\n{example}',
            effect='the scores are higher than they will be on new images',
            cause=dataset.split,
        )
