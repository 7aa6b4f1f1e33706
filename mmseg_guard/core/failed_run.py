"""A failure, together with what is known of the run's config."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator, Mapping

from mmseg_guard.common.wording import command_line
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.dataset import Split
from mmseg_guard.core.failure import Failure, Stage
from mmseg_guard.core.framework import Framework, Spelling

_SPLITS = (Split.TRAIN, Split.VAL, Split.TEST)
# Without a live model, the frames still show which of its parts was running. The last match wins.
_MODEL_PARTS = (
    ('model.data_preprocessor', r'data_preprocessor\.py '),
    ('model.backbone', r'self\.backbone\('),
    ('model.neck', r'self\.neck\('),
    ('model.decode_head', r'self\.decode_head[.(\[]| _(?:init_decode_head|decode_head_forward\w+) '),
    ('model.auxiliary_head', r' _(?:init_auxiliary_head|auxiliary_head_forward_train) '),
)


@dataclass(frozen=True)
class FailedRun:
    """A pasted traceback has no config. Every lookup in it is then empty."""

    failure: Failure
    config: ConfigTree
    framework: Framework
    # Empty where it is not known.
    config_path: str = ''

    @property
    def config_word(self) -> str:
        """The config as a word of a command: its path, or else a placeholder."""
        return command_line(self.config_path or 'CONFIG')

    @property
    def check_command(self) -> str:
        return f'mmseg-guard check {self.config_word}'

    @property
    def names(self) -> Spelling:
        """How the mmseg that ran spells its settings."""
        return self.framework.spelling

    def passes(self, pattern: str) -> bool:
        """Whether any frame matches."""
        return any(frame.matches(pattern) for frame in self.failure.frames)

    @property
    def evaluating(self) -> bool:
        return self.failure.stage in (Stage.VAL, Stage.TEST)

    @property
    def split(self) -> Split:
        """The split that was in use. Training, where nothing shows another."""
        if self.failure.stage is Stage.VAL:
            return Split.VAL
        if self.failure.stage is Stage.TEST:
            return Split.TEST
        for split in _SPLITS:
            if f'{self.failure.key}.'.startswith(f'{self.dataset(split)}.'):
                return split
        return Split.TRAIN

    @property
    def like_splits(self) -> list[Split]:
        """The split in use. With validation comes the test split, or the reverse, if both have the same steps."""
        if not (self.evaluating and self.config):
            return [self.split]
        in_use = self._step_arguments(self.split)
        return [split for split in (Split.VAL, Split.TEST) if self._step_arguments(split) == in_use]

    def _step_arguments(self, split: Split) -> list[Mapping[str, Any]]:
        return [step.arguments for step in self.steps(split)]

    def dataset(self, split: Split | None = None) -> str:
        """The key of a split's dataset. Here and below, the default is the split in use."""
        return self.framework.dataset_key(split or self.split)

    def loader(self, split: Split | None = None) -> str:
        """The key of a split's loader."""
        return self.names.loader.format(split=split or self.split)

    def datasets(self, *splits: Split) -> list[ConfigPart]:
        """The datasets and wrappers that have a pipeline: of these splits, or of all."""
        parts = (part for split in splits or _SPLITS for part in self.config.parts(self.dataset(split)))
        return [part for part in parts if part.arguments.get('pipeline') is not None]

    def pipelines(self, split: Split | None = None) -> list[str]:
        """The keys of a split's pipelines, inner ones first."""
        keys = [f'{part.key}.pipeline' for part in self.datasets(split or self.split)]
        return sorted(keys, key=lambda key: -key.count('.')) or [f'{self.dataset(split)}.pipeline']

    def like_pipelines(self) -> list[str]:
        """The keys of the pipelines of ``like_splits``."""
        return [key for split in self.like_splits for key in self.pipelines(split)]

    def is_of_a_wrapper(self, pipeline: str) -> bool:
        """Whether the pipeline with this key belongs to a dataset that holds another."""
        dataset = pipeline.rpartition('.')[0]
        return bool(self.config.get(f'{dataset}.dataset'))

    def steps(self, split: Split | None = None) -> list[ConfigPart]:
        """A split's transforms in order, with those inside other transforms."""
        return [step for key in self.pipelines(split) for step in self.config.parts(key)]

    def step(self, *names: str) -> ConfigPart | None:
        """The first step in use that has one of these names."""
        return next((step for step in self.steps() if step.name in names), None)

    def parts(self) -> Iterator[ConfigPart]:
        """All that the run builds from its config."""
        for root in self.names.roots:
            yield from self.config.parts(root)

    @property
    def preprocessor(self) -> str:
        """The key of the data preprocessor, or the usual place for one. Empty for an mmseg that has none."""
        if not self.framework.has_preprocessor:
            return ''
        keys = self.names.preprocessor
        return next((key for key in keys if self.config.get(key)), keys[0])

    @property
    def batch_size_key(self) -> str:
        """The setting that gives the loader in use its batch size."""
        of_loader = f'{self.loader()}.{self.names.batch_size_argument}'
        if self.evaluating or self.config.get(of_loader):
            return of_loader
        return self.names.batch_size

    @property
    def key(self) -> str:
        """The config key of the object that raised, as exactly as it is known."""
        place = self._place_that_raised()
        part = self._part_being_built(place) or self._step_that_raised() or self.config.part(place)
        # The whole model says less than the name of one of its parts, even of one that the config lacks.
        if part and (part.key != 'model' or place == 'model'):
            return part.key
        if not place and self.passes(r' __getitem__ |/collate\.py '):
            return self.dataset()
        if place.startswith('model.'):
            return f'model.{place.split(".")[1]}'
        return place

    def _place_that_raised(self) -> str:
        """The failure's own key if that is below the top level, or else the part of the model that was running."""
        if '.' in self.failure.key:
            return self.failure.key
        for frame in reversed(self.failure.frames):
            for key, mark in reversed(_MODEL_PARTS):
                if frame.matches(mark):
                    return key
        return self.failure.key

    def _step_that_raised(self) -> ConfigPart | None:
        steps = self.steps()
        for frame in reversed(self.failure.frames):
            for step in steps:
                if step.name == frame.owner:
                    return step
        return None

    def _part_being_built(self, near: str) -> ConfigPart | None:
        building = self.failure.building
        if building is None:
            return None
        named = [part for part in self.parts() if part.name == building.class_name]
        candidates = [part for part in named if part.key.startswith(near)] or named
        return candidates[0] if candidates else None
