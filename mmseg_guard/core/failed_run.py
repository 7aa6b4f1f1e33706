"""A failure, together with what is known of the run's config."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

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
        named = (split for split in _SPLITS if f'{self.failure.key}.'.startswith(f'{self.dataset(split)}.'))
        return {Stage.VAL: Split.VAL, Stage.TEST: Split.TEST}.get(self.failure.stage) or next(named, Split.TRAIN)

    @property
    def like_splits(self) -> list[Split]:
        """The split in use. With validation comes the test split, or the reverse, if both have the same steps."""
        if not (self.evaluating and self.config):
            return [self.split]
        own = [step.arguments for step in self.steps()]
        return [split for split in _SPLITS[1:] if [step.arguments for step in self.steps(split)] == own]

    def dataset(self, split: Split | None = None) -> str:
        return self.framework.dataset_key(split or self.split)

    def loader(self, split: Split | None = None) -> str:
        return self.names.loader.format(split=split or self.split)

    def datasets(self, *splits: Split) -> list[ConfigPart]:
        """The datasets and wrappers that have a pipeline: of these splits, or of all."""
        parts = (part for split in splits or _SPLITS for part in self.config.parts(self.dataset(split)))
        return [part for part in parts if part.arguments.get('pipeline') is not None]

    def pipelines(self, split: Split | None = None) -> list[str]:
        """The keys of a split's pipelines, inner ones first."""
        keys = [f'{part.key}.pipeline' for part in self.datasets(split or self.split)]
        return sorted(keys, key=lambda key: -key.count('.')) or [f'{self.dataset(split)}.pipeline']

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
        """The key of the data preprocessor. Empty for an mmseg that has none."""
        keys = self.names.preprocessor
        return next((key for key in (*keys, *keys[:1]) if self.config.get(key)), keys[0] if keys else '')

    @property
    def batch_size_key(self) -> str:
        own = f'{self.loader()}.{self.names.batch_size_argument}'
        return own if self.evaluating or self.config.get(own) else self.names.batch_size

    @property
    def key(self) -> str:
        """The config key of the object that raised, as exactly as it is known."""
        failure = self.failure
        running = [key for frame in failure.frames for key, mark in _MODEL_PARTS if frame.matches(mark)]
        known = failure.key if failure.key.count('.') or not running else running[-1]
        owners = [frame.owner for frame in reversed(failure.frames)]
        step = next((step for owner in owners for step in self.steps() if step.name == owner), None)
        part = self._built(known) or step or self.config.part(known)
        if part and (part.key != 'model' or known == 'model'):
            return part.key
        if not known and self.passes(r' __getitem__ |/collate\.py '):
            return self.dataset()
        return '.'.join(known.split('.')[:2]) if known.startswith('model.') else known

    def _built(self, near: str) -> ConfigPart | None:
        building = self.failure.building
        named = [part for part in self.parts() if building and part.name == building.type_name.rpartition('.')[2]]
        return next((part for part in named if part.key.startswith(near)), named[0] if named else None)
