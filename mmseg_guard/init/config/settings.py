"""The settings of a new config: a base or a small model, made to agree with the data."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TEST, TRAIN, VAL
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.config import model
from mmseg_guard.init.config.writer import config_writer
from mmseg_guard.init.images import Loading, choose_loading
from mmseg_guard.init.prepare import Prepared
from mmseg_guard.init.recipe import Recipe, choose_sizes
from mmseg_guard.openmmlab.framework import installed

# Upstream's usual crop, which fits a small GPU.
_LARGEST_CROP = (512, 512)
# A run takes this many iterations per training image, which is 40 passes with batches of 4, within these limits.
_ITERATIONS_PER_IMAGE, _FEWEST_ITERATIONS, _MOST_ITERATIONS = 10, 500, 40_000
# Variables of mmseg's own configs, whose values already stand wherever they are used.
_LEFTOVERS = (
    *('dataset_type', 'dataset_train', 'dataset_aug', 'img_scale', 'img_ratios', 'img_norm_cfg', 'data_preprocessor'),
    *('norm_cfg', 'backbone_norm_cfg', 'checkpoint', 'checkpoint_file', 'pretrained', 'num_classes', 'vis_backends'),
)


def _normalization(loading: Loading, settings: dict[str, Any]) -> tuple[Sequence[float], Sequence[float], bool]:
    """Pretrained weights expect the mean and std that they were trained with, where the images are ordinary."""
    mean, std, is_rgb = config_writer().normalization_of(settings)
    is_ordinary = not loading.loader
    if is_ordinary and model.has_pretrained_weights(settings) and mean and std and len(mean) == len(std) == 3:
        return mean, std, is_rgb
    return loading.mean, loading.std, is_ordinary


def _recipe(prepared: Prepared, root: str, settings: dict[str, Any], reduce_zero: bool) -> Recipe:
    images = [sample.image for sample in prepared.samples[TRAIN]]
    loading = choose_loading(images)
    crop = config_writer().crop_of(settings) or _LARGEST_CROP
    if isinstance(crop, int):
        crop = (crop, crop)
    sizes = choose_sizes(
        list(prepared.stored.shapes.elements()) or [_LARGEST_CROP],
        (crop[0], crop[1]),
        model.stride_of(settings['model']),
        fixed_crop=model.has_fixed_input(settings['model']),
        are_jpeg=images[0].lower().endswith(('.jpg', '.jpeg')),
    )
    folders = {TEST: prepared.folders[VAL], **prepared.folders}
    names, palette = prepared.classes.names, prepared.classes.palette
    mean, std, rgb = _normalization(loading, settings)
    return Recipe(os.path.abspath(root), folders, names, palette, reduce_zero, sizes, loading.loader, mean, std, rgb)


def _add_guard(settings: dict[str, Any]) -> None:
    imports = settings.get('custom_imports') or {}
    names = imports.get('imports') or []
    if isinstance(names, str):
        names = [names]
    settings['custom_imports'] = {**imports, 'imports': list(dict.fromkeys([*names, 'mmseg_guard']))}
    hooks = list(settings.get('custom_hooks') or ())
    if 'SegGuardHook' not in map(type_name, hooks):
        settings['custom_hooks'] = [*hooks, {'type': 'SegGuardHook'}]


def without_leftovers(settings: Mapping[str, Any]) -> dict[str, Any]:
    """For a base that is copied in full. An edit of such a variable would do nothing."""
    unread = (*_LEFTOVERS, 'optimizer') if 'optim_wrapper' in settings else _LEFTOVERS
    return {name: value for name, value in settings.items() if name not in unread}


def new_settings(
    prepared: Prepared, root: str, base: Mapping[str, Any] | None, reduce_zero: bool, iterations: int | None
) -> tuple[dict[str, Any], Recipe]:
    """``base`` is changed in place."""
    writer = config_writer()
    settings = writer.default_settings(model.small_model()) if base is None else dict(base)
    if not isinstance(settings.get('model'), dict):
        raise CannotRun('the config of --base has no model; choose a whole config, and not one of its parts')
    if installed().dataset_configs(settings).get(TRAIN) is None:
        # A file that holds only a model gets our schedule.
        settings = {**writer.default_settings(settings['model']), **settings}
    recipe = _recipe(prepared, root, settings, reduce_zero)
    if not iterations and writer.iterations_of(settings):
        wanted = round(_ITERATIONS_PER_IMAGE * recipe.train_images, -2)
        # A base's own schedule is only ever shortened.
        longest = writer.iterations_of(dict(base or {})) or _MOST_ITERATIONS
        iterations = min(max(wanted, _FEWEST_ITERATIONS), _MOST_ITERATIONS, longest)
    if iterations and writer.iterations_of(settings) is None:
        raise CannotRun('the config of --base counts in epochs, so leave out --iterations')
    if iterations:
        writer.set_iterations(settings, iterations)
    model.fit_model(settings['model'], recipe)
    writer.set_data(settings, recipe)
    _add_guard(settings)
    return settings, recipe
