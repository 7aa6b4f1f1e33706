"""The table's entries for faults that other rules find in the config or the files.

Those rules can name every file and value. These entries serve where they did not run: in a log, or in a run that
failed before they could.
"""

from __future__ import annotations

import re
from typing import Match

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.failures.head_input_mismatch import CHANNELS_DIFFER
from mmseg_guard.rules.failures.validation_labels_resized import SHAPES_DIFFER
from mmseg_guard.rules.shared.batch_sizes import USUAL_DIVISOR, training_size
from mmseg_guard.rules.shared.remedies import remove_steps, set_value

_NO_FILE = r"No such file or directory: ['\"](.+?)['\"]"
_LISTS_FILES = ' (?:load_data_list|load_annotations) '
# Ordinary images have up to four channels. A layer deep in the backbone has more on both sides of a mismatch.
_MOST_IMAGE_CHANNELS = 4


def _find_all(run: FailedRun) -> str:
    return f'to find every such file and the reason:\n  {run.check_command}'


def _dataset_keys(run: FailedRun, argument: str, path: str = '') -> list[str]:
    """This argument in the datasets where it is a part of ``path``, or else in the first dataset of the split."""
    keys = [f'{part.key}.{argument}' for part in run.datasets()]
    in_path = [key for key in keys if _is_part_of(path, run.config.get(key))]
    return in_path or [f'{part.key}.{argument}' for part in run.datasets(run.split)[:1]]


def _is_part_of(path: str, setting: object) -> bool:
    return isinstance(setting, str) and setting in path


@explains('only one of size and size_divisor should be valid', code='pad-size-missing')
def no_pad_size(run: FailedRun, match: Match[str]) -> Cause:
    key = f'{run.preprocessor}.test_cfg' if run.evaluating else run.preprocessor
    message = 'the data preprocessor needs exactly one of size and size_divisor'
    if run.config.get(f'{key}.size'):
        return Cause(message, [set_value(f'{key}.size_divisor', None)], safe=True)
    crop = None if run.evaluating else training_size(run)
    if crop:
        return Cause(message, [set_value(f'{key}.size', crop)], safe=True)
    return Cause(message, [set_value(f'{key}.size_divisor', USUAL_DIVISOR)], safe=True)


@explains('need at least one array to concatenate', ' _serialize_data ', needs_frames=False, code='empty-dataset')
@explains('num_samples should be a positive integer value, but got num_samples=0', code='empty-dataset')
def no_samples(run: FailedRun, match: Match[str]) -> Cause:
    split = Split.VAL if run.passes(' build_val_loop ') else run.split
    keys = [f'{run.dataset(split)}.{name}' for name in (run.names.image_folder, 'img_suffix')]
    advice = f"check {listing(keys)}; the suffix is '.jpg' by default, and its case matters"
    advice += f'\nto find the reason:\n  {run.check_command}'
    return Cause('a dataset finds no sample', advice=advice, keys=keys)


@explains(_NO_FILE, r' load_annotations (?:with open|lines = )|list_from_file', rank=40, code='empty-dataset')
@explains(r'Failed to load `ann_file` (\S+)', code='empty-dataset')
def no_split_file(run: FailedRun, match: Match[str]) -> Cause:
    keys = _dataset_keys(run, run.names.split_file, match[1])
    advice = f'correct {listing(keys) or run.names.split_file}; the path starts at data_root'
    return Cause('the split file does not exist', advice=advice, keys=keys, files=[match[1]])


@explains('^UnicodeDecodeError', _LISTS_FILES, code='empty-dataset')
def split_file_is_not_utf8(run: FailedRun, match: Match[str]) -> Cause:
    keys = _dataset_keys(run, run.names.split_file)
    return Cause('mmseg cannot read the encoding of the split file', advice='save the file as UTF-8', keys=keys)


@explains(_NO_FILE, _LISTS_FILES, rank=45, code='empty-dataset')
def no_image_folder(run: FailedRun, match: Match[str]) -> Cause:
    keys = _dataset_keys(run, run.names.image_folder, match[1])
    advice = f'correct {listing(keys) or run.names.image_folder}; the path starts at data_root'
    return Cause('the image folder does not exist', advice=advice, keys=keys, files=[match[1]])


@explains(
    r"No such file or directory: ['\"](.+?\.(?i:png|jpe?g|tiff?|bmp|gif))['\"]",
    r'/loading\.py ',
    needs_frames=False,
    code='missing-mask',
)
def no_such_picture(run: FailedRun, match: Match[str]) -> Cause:
    path = match[1].replace('\\', '/')
    advice = f'add the file, or correct the folder and the suffix in the config\n{_find_all(run)}'
    if not _is_a_mask(run, path):
        keys = _dataset_keys(run, run.names.image_folder, path)
        return Cause('an image is missing', advice=advice, keys=keys, files=[path])
    keys = _dataset_keys(run, run.names.mask_folder, path)
    reason = ''
    twice = re.search(r'(\.\w+)\1$', path)
    if twice:
        advice = f'rename the files, so that the suffix is in each name once\n{_find_all(run)}'
        reason = "mmseg replaces the image's suffix wherever it is in the name"
        reason += f', so x.jpg.jpg needs the mask x{twice[0]}'
    return Cause('a mask is missing', advice=advice, keys=keys, reason=reason, files=[path])


def _is_a_mask(run: FailedRun, path: str) -> bool:
    folders = [run.config.get(f'{part.key}.{run.names.mask_folder}') for part in run.datasets()]
    if any(_is_part_of(path, folder) for folder in folders) or run.passes(' _load_seg_map | get_gt_seg_map'):
        return True
    # mmseg finds the images by listing them. So with nothing else to go by, a missing file is a mask.
    return not run.config and not run.passes(r'/mmcv/transforms/')


@explains(r'failed to load image: (\S+)', code='unreadable-file', in_sample=True)
@explains(
    r"cannot identify image file|image file is truncated|!buf\.empty|'NoneType' object has no attribute '(?:sha|squ)",
    r'/loading\.py ',
    code='unreadable-file',
    in_sample=True,
)
def cannot_decode(run: FailedRun, match: Match[str]) -> Cause:
    advice = f'replace or remove the file\n{_find_all(run)}'
    return Cause('an image or a mask cannot be read', advice=advice, files=match.groups())


@explains(SHAPES_DIFFER, ' intersect_and_union ', code='size-mismatch', in_sample=True)
@explains(
    r'stack expects each tensor to be equal size, but got \[1, \d+, \d+\] at entry \d+ and \[1, \d+, \d+\]',
    ' _stack_batch_gt ',
    needs_frames=False,
    rank=45,
    code='size-mismatch',
    in_sample=True,
)
def labels_have_another_size(run: FailedRun, match: Match[str]) -> Cause | None:
    # Where the step that is at fault may be the user's own, the files are not to blame without the config.
    if not run.config and run.failure.frames and not run.passes(' _stack_batch_gt '):
        return None
    advice = f'give each mask the size of its image, and resize both in the same steps\n{_find_all(run)}'
    return Cause('the labels of a sample differ in size from its image', advice=advice, keys=[run.dataset()])


@explains("^KeyError: 'classes'", r'/metrics/|dataset_meta', needs_frames=False, code='num-classes-mismatch')
@explains('`cls.CLASSES` or `classes` should be specified', code='num-classes-mismatch')
def no_class_list(run: FailedRun, match: Match[str]) -> Cause:
    keys = [f'{part.key}.{run.names.classes}' for part in run.datasets() if 'dataset' not in part.arguments]
    keys = keys or [f'{run.dataset(Split.VAL)}.{run.names.classes}']
    advice = f'set {listing(keys)} to the names of your classes, the background too'
    advice += f'\nor give your dataset class {run.names.subclass_classes}'
    return Cause('the dataset has no class list, and the metric needs one', advice=advice, keys=keys)


@explains(r"palette does not match classes as metainfo is .*'classes': '([^']*)'", code='num-classes-mismatch')
def class_list_is_a_string(run: FailedRun, match: Match[str]) -> Cause:
    advice = f"list the background too: classes=('background', {match[1]!r}), with one colour for each"
    reason = f'({match[1]!r}) without a comma is a string, so each letter counts as a class'
    return Cause('the class list is a string', advice=advice, keys=_dataset_keys(run, run.names.classes), reason=reason)


@explains('out_channels should be equal to num_classes', code='binary-head-misconfigured')
def other_out_channels(run: FailedRun, match: Match[str]) -> Cause:
    change = set_value(f'{run.key or "model.decode_head"}.out_channels', None)
    return Cause('out_channels must be num_classes, or 1 for two classes', [change])


def _weighted(run: FailedRun) -> list[str]:
    """The keys of the losses that have class weights."""
    return [part.key for part in run.config.parts('model') if part.arguments.get('class_weight') is not None]


@explains('weight tensor should be defined either for all', code='class-weight-length')
def too_few_weights(run: FailedRun, match: Match[str]) -> Cause:
    keys = [f'{key}.class_weight' for key in _weighted(run)]
    advice = f'give {listing(keys) or "class_weight"} one weight for each class, the background too'
    return Cause('class_weight does not have one weight per class', advice=advice, keys=keys)


@explains(
    r'must match the size of tensor b \(\d+\) at non-singleton dimension 3',
    ' binary_cross_entropy .*_with_logits',
    code='class-weight-length',
)
def weights_lie_along_the_width(run: FailedRun, match: Match[str]) -> Cause | None:
    changes = []
    for loss in _weighted(run):
        weights = run.config.get(f'{loss}.class_weight')
        if run.config.get(f'{loss}.use_sigmoid') and all(isinstance(weight, (int, float)) for weight in weights):
            changes.append(set_value(f'{loss}.class_weight', [[[weight]] for weight in weights]))
    if not changes:
        return None
    return Cause('with use_sigmoid=True, a plain list of weights is laid along the width of the image', changes)


@explains('index 255 is out of bounds for dimension 0', r'class_weight\[', code='class-weight-with-ignore')
@explains('too many indices for tensor of dimension 1', r'label_weights\[', code='class-weight-with-ignore')
def weight_of_ignored(run: FailedRun, match: Match[str]) -> Cause:
    keys = _weighted(run) or ['model.decode_head.loss_decode']
    changes = [set_value(f'{key}.type', 'IgnoreAwareCrossEntropyLoss') for key in keys]
    advice = "and add 'mmseg_guard' to custom_imports['imports'], if it is not there"
    return Cause("this mmseg's weighted cross-entropy crashes on ignored pixels", changes, advice, safe=True)


@explains('Initialize dataset with `reduce_zero_label` as', code='reduce-zero-label-mismatch')
def two_reduce_flags(run: FailedRun, match: Match[str]) -> Cause:
    keys = [f'{step.key}.reduce_zero_label' for step in run.steps() if step.name == 'LoadAnnotations']
    advice = f'remove reduce_zero_label from LoadAnnotations, and set it in {run.dataset()} only'
    advice += '\nit is True only if 0 in your masks means "not labelled"'
    return Cause('the dataset and LoadAnnotations disagree on reduce_zero_label', advice=advice, keys=keys)


@explains(
    CHANNELS_DIFFER, r'self\.backbone\(|/backbones/', needs_frames=False, rank=55, code='image-channels', in_sample=True
)
def backbone_wants_other_channels(run: FailedRun, match: Match[str]) -> Cause | None:
    expected, got = int(match[1]), int(match[2])
    key = 'model.backbone.in_channels'
    fits_the_config = not run.config or expected == run.config.get(key, 3)
    if not fits_the_config or min(expected, got) > _MOST_IMAGE_CHANNELS:
        return None
    advice = f'if the files have {count(expected, "channel")}, {_keep_bands(expected)}\nif not, set {key} to {got}'
    return Cause(
        f'the backbone takes {count(expected, "channel")}, and the images have {got}', advice=advice, keys=[key]
    )


def _keep_bands(channels: int) -> str:
    if channels == 1:
        return "give LoadImageFromFile color_type='grayscale'"
    return "keep them all: give LoadImageFromFile color_type='unchanged' (and imdecode_backend='tifffile' for TIFF)"


@explains(
    r'size of tensor a \(\d+\) must match the size of tensor b \(\d+\) at non-singleton dimension 0',
    r'self\.mean\)',
    code='image-channels',
    in_sample=True,
)
@explains(
    'Sizes of input arguments do not match|operands could not be broadcast',
    ' imnormalize_ ',
    code='image-channels',
    in_sample=True,
)
def mean_has_another_length(run: FailedRun, match: Match[str]) -> Cause:
    step = run.step('Normalize')
    holder = step.key if step else run.preprocessor
    key = f'{holder or "Normalize"}.mean'
    advice = f'give {key} and std one value for each channel; by default an image is loaded with 3'
    advice += f'\nif the files have more, {_keep_bands(_MOST_IMAGE_CHANNELS)}'
    message = 'mean and std do not have one value per channel of the image'
    return Cause(message, advice=advice, keys=[key] if holder else ())


@explains('`(?:mean|std)` should have 1 or 3 values', code='image-channels', in_sample=True)
def preprocessor_takes_one_mean_or_three(run: FailedRun, match: Match[str]) -> Cause:
    key = f'{run.preprocessor or "data_preprocessor"}.mean'
    return Cause(
        "this mmseg's data preprocessor takes only 1 or 3 values for mean and std",
        advice=f'give {key} and std 3 values for colour images, or 1 value, which is used for every band',
        keys=[key] if run.preprocessor else (),
    )


@explains('CvtHelper|number of channels', r' (?:saturation|hue) ', code='image-channels')
def colour_step_on_other_images(run: FailedRun, match: Match[str]) -> Cause:
    changes = remove_steps(run.config, [step for step in run.steps() if step.name == 'PhotoMetricDistortion'])
    advice = '' if changes else f'remove PhotoMetricDistortion from {run.pipelines()[0]}'
    return Cause('PhotoMetricDistortion needs an image with 3 channels', changes, advice)


@explains(r'Target (-?\d+) is out of bounds', rank=70, code='label-out-of-range', in_sample=True)
def label_reached_the_loss(run: FailedRun, match: Match[str]) -> Cause | None:
    # Only a live run names its objects. A log is left to labels-suspected, which also weighs its CUDA errors.
    if not any(frame.owner for frame in run.failure.frames):
        return None
    advice = f'to find the file or the step that gives this label:\n  {run.check_command}'
    return Cause(f'the label {match[1]} reached the loss, and is neither a class nor its ignore value', advice=advice)


@explains('Torch not compiled with CUDA enabled', code='broken-install')
def torch_is_for_the_cpu(run: FailedRun, match: Match[str]) -> Cause:
    advice = 'install a build of torch for CUDA, and then mmcv for that torch'
    advice += '\nto see what is installed:\n  mmseg-guard doctor'
    return Cause('the run needs a GPU, and this torch is for the CPU only', advice=advice)
