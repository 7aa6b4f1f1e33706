"""The dataset silently leaves out files that lie in its folders.

## What goes wrong

mmseg lists only the images whose names end in `img_suffix`, in the same letter case. With `.jpg`, every `.JPG`, `.jpeg`
and `.png` is passed over with no word, and so is every mask whose image is missing. The run uses a part of your data.

## How it is detected

The folder of the masks is listed, and compared with the files that the run's datasets use. For each mask that is left,
an image of its name is looked for, with any extension. A dataset that has a split file, or that takes only some
`indices`, chooses its files on purpose and is not reported.

## How to fix it

Rename the images so that all have one ending. mmseg reads an image by its content, so there is no need to convert it.
For masks with no image, add the images or move the masks away.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import splits_text
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.data.unused import UnusedFiles
from mmseg_guard.rules.catalog import check

_CAUSES = ['empty-dataset', 'missing-mask', 'unreadable-file']


@check(UnusedFiles, 'files that a dataset leaves out', symptom_of=_CAUSES)
def find_unused_files(unused: UnusedFiles) -> Iterator[Finding]:
    for dataset, images, endings, masks in unused.found:
        layout = dataset.layout
        used = f'{splits_text([dataset])} uses {count(len(dataset.pairs or ()), "image")}'
        if images:
            yield Finding(
                'unused-files',
                WARNING,
                'images are left out, because their names have another ending',
                f'rename them to end in {layout.image_suffix}; there is no need to convert them',
                images,
                (layout.keys.get('image_suffix', dataset.key),),
                found=f'{used}, and leaves out {len(images):,} that end in {listing(endings)}',
                expected=f'{layout.image_suffix}, in this letter case',
                effect='the run uses only a part of the data',
                cause='images',
            )
        if masks:
            yield Finding(
                'unused-files',
                WARNING,
                'masks are left out, because they have no image',
                f'add their images to {layout.image_folder}, or move these masks away',
                masks,
                found=f'{used}, and leaves out {count(len(masks), "mask")}',
                effect='the run uses only a part of the data',
                cause='masks',
            )
