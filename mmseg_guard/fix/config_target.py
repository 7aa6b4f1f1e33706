"""Repairing a config: edit a plain copy of it, and write the difference as a child config."""

from __future__ import annotations

import copy
import dataclasses
import os
import tempfile
from typing import Any, Mapping, Sequence

from mmseg_guard.check import judge_config, rehearse_config
from mmseg_guard.checks.options import Options
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.core.edits import Edit, SetValue, WriteSplit
from mmseg_guard.core.pipeline import LabelOp
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix.config_text import config_text, overrides
from mmseg_guard.fix.masks import Rewrite
from mmseg_guard.fix.output import UNFINISHED_CONFIG, OutputFolder
from mmseg_guard.fix.portable import Project, is_in_an_environment, without_lock_in
from mmseg_guard.fix.settings import unshared, value_at, with_value
from mmseg_guard.fix.target import Loader, Target
from mmseg_guard.fix.version import config_editor
from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component, is_list
from mmseg_guard.openmmlab.read.datasets import takes_argument
from mmseg_guard.openmmlab.read.walk import BUILT_IN_BASES
from mmseg_guard.rehearsal.budget import Budget
from mmseg_guard.rehearsal.trials import read_with_trials
from mmseg_guard.relabel.dataset import names_for
from mmseg_guard.relabel.guesses import voc_color
from mmseg_guard.relabel.steps import NO_CHANGE, step_config
from mmseg_guard.relabel.zero import flags_of
from mmseg_guard.rules.shared.custom_imports import PLUGIN, imported_modules, imports_plugin, our_parts

# A new class gets a dimmed VOC colour that starts from this level, which no labelling tool draws with.
_MUTED_BLACK = 31
# A dataset class that defines one of these cannot be replaced with mmseg's base class.
_WAYS_TO_LOAD = ('load_data_list', 'load_annotations', 'get_data_info', 'get_ann_info', '__getitem__')


def is_lazy(config: Any) -> bool:
    """Whether this is one of mmengine's pure-Python configs."""
    is_lazy_import = getattr(type(config), '_is_lazy_import', None)
    return bool(is_lazy_import and is_lazy_import(config.filename))


def plain_settings(config: Any) -> dict[str, Any]:
    """A loaded config as plain dicts and lists."""
    return unshared(config.to_dict() if is_lazy(config) else config._cfg_dict)


def _palette_for(names: Sequence[str], dataset: DatasetSpec) -> list[list[int]]:
    """A class keeps its colour. A new one gets a colour that is unlikely to be in a mask."""
    listed = dict(zip(dataset.class_names or (), dataset.palette))
    palette = []
    for index, name in enumerate(names):
        muted = [level // 2 + _MUTED_BLACK for level in voc_color(index)]
        palette.append(list(listed.get(name) or muted))
    return palette


class SettingsTarget(Target):
    """A config that is held as a plain dict. A subclass may word its text in another way."""

    def __init__(self, name: str, settings: Mapping[str, Any], command: str) -> None:
        super().__init__()
        self.name, self._command = name, command
        self.settings, self._original = unshared(settings), unshared(settings)
        self._version = config_editor()
        self._scratch = tempfile.TemporaryDirectory(prefix='mmseg_guard_')
        # By config key: the name and the text of each split file to write.
        self._splits: dict[str, tuple[str, str]] = {}
        self._written: Any = None

    def diagnose(self, options: Options) -> tuple[RunSpec, Report]:
        config = installed().config_module().Config(copy.deepcopy(self.settings))
        report = Report()
        spec = dataclasses.replace(read_with_trials(config, report), fix_command=self._command)
        return spec, judge_config(config, *self.as_copied(spec, options), report)

    def set(self, key: str, value: Any) -> None:
        """Edit the config at a dotted key."""
        holder = key.rpartition('.')[0]
        if holder.endswith('loss_decode') and value_at(self.settings, holder) is None:
            # The head's default loss, which the config never spelt.
            self.settings = with_value(self.settings, holder, {'type': 'CrossEntropyLoss'})
        self.settings = with_value(self.settings, key, value)

    def apply(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            if isinstance(edit, SetValue):
                self.set(edit.key, edit.value)
            elif isinstance(edit, WriteSplit) and not is_list(value_at(self.settings, edit.key)):
                self._add_split_file(edit)
        self._import_plugin()

    def _add_split_file(self, edit: WriteSplit) -> None:
        """It lies in a temporary folder until the result is written."""
        name = edit.file_name or f'split_{len(self._splits) + 1}.txt'
        text = '\n'.join(edit.names) + '\n'
        path = os.path.join(self._scratch.name, name.replace('/', '_'))
        with open(path, 'w', encoding='utf-8') as stream:
            stream.write(text)
        self._splits[edit.key] = name, text
        self.set(edit.key, path)

    def _import_plugin(self) -> None:
        added = len(our_parts(self.settings)) > len(our_parts(self._original))
        if added and not imports_plugin(self.settings):
            self.set('custom_imports.imports', [*imported_modules(self.settings), PLUGIN])

    def _list_classes(self, dataset: DatasetSpec, names: Sequence[str]) -> None:
        arguments = value_at(self.settings, dataset.key)
        for name, value in self._version.class_arguments(arguments, names, _palette_for(names, dataset)).items():
            self.set(f'{dataset.key}.{name}', value)

    def _use_plain_class(self, dataset: DatasetSpec, flag: str) -> None:
        """A dataset's class may fix its class list and its flags. mmseg's base class takes them from the config."""
        built = dataset.tracer.dataset
        built_in = tuple(self._version.built_in_classes(type(built)))
        is_subset = dataset.class_names != (built_in or dataset.class_names or ())
        loads_like_the_base = Component('', built=built).definers(*_WAYS_TO_LOAD) <= BUILT_IN_BASES
        if is_subset or not loads_like_the_base:
            raise CannotRun(f'{flag} cannot be applied: the class {dataset.name} sets that itself. Change it there.')
        arguments = {
            **value_at(self.settings, dataset.key),
            'img_suffix': dataset.layout.image_suffix,
            'seg_map_suffix': dataset.layout.mask_suffix,
            'type': self._version.PLAIN_DATASET,
            'reduce_zero_label': dataset.reduces_zero,
        }
        self.set(dataset.key, arguments)
        self._list_classes(dataset, dataset.class_names or ())

    def _prepare_dataset(self, dataset: DatasetSpec, answers: Answers) -> None:
        """Give it as many class names as ``answers`` ask for, and a class that takes their flag."""
        dataset_class, names = type(dataset.tracer.dataset), dataset.class_names or ()
        count = answers.num_classes or len(names)
        changes_count = bool(names) and count != len(names)
        changes_flag = answers.reduce_zero not in (None, dataset.reduces_zero)
        if changes_count and self._version.built_in_classes(dataset_class):
            self._use_plain_class(dataset, '--num-classes')
        elif changes_flag and not takes_argument(dataset_class, 'reduce_zero_label'):
            self._use_plain_class(dataset, 'reduce_zero_label')
        if changes_count:
            self._list_classes(dataset, names_for(names, count, answers))

    def take_settings(self, answers: Answers, spec: RunSpec) -> None:
        count, reduces = answers.num_classes, answers.reduce_zero
        for dataset in spec.datasets:
            if dataset.tracer:
                self._prepare_dataset(dataset, answers)
        for key, flag in flags_of(spec.datasets).items():
            if reduces not in (None, flag):
                self.set(key, reduces)
        for head in spec.heads:
            if count and head.num_labels != count:
                self.set(f'{head.key}.num_classes', count)
                if head.spells_out_channels:
                    self.set(f'{head.key}.out_channels', count)

    def set_steps(self, steps: Mapping[str, LabelOp], spec: RunSpec) -> None:
        decoders = {dataset.key: dataset.path.decoder for dataset in spec.datasets}
        configs = {}
        for key, op in steps.items():
            configs[key] = [] if op == NO_CHANGE else [step_config(op, decoders[key])]
        self.settings = self._version.with_steps(self.settings, configs)
        self._import_plugin()

    def left_out_classes(self, spec: RunSpec) -> list[str]:
        left_out = []
        for dataset in spec.datasets:
            if dataset.tracer:
                built_in = self._version.built_in_classes(type(dataset.tracer.dataset))
                left_out += [name for name in built_in if name not in (dataset.class_names or ())]
        return left_out

    def original_folders(self, spec: RunSpec) -> list[str]:
        layouts = (dataset.layout for dataset in spec.datasets)
        return [path for layout in layouts for path in (layout.image_folder, layout.mask_folder) if path]

    def extra_files(self) -> list[str]:
        return [name for name, _ in self._splits.values()]

    def write_files(self, out: OutputFolder, rewrites: Sequence[Rewrite]) -> None:
        """Write the ``extra_files``, and point the config at them and at the new masks."""
        for key, (name, text) in self._splits.items():
            out.write(name, text)
            self.set(key, os.path.abspath(out / name))
        for rewrite in rewrites:
            dataset, layout = rewrite.dataset, rewrite.dataset.layout
            folders = [os.path.abspath(out / item.folder) for item in rewrites if item.dataset.key == dataset.key]
            self.set(layout.keys['mask_folder'], folders if len(folders) > 1 else folders[0])
            if rewrite.suffix not in ('', layout.mask_suffix):
                self.set(layout.keys['mask_suffix'], rewrite.suffix)
            if dataset.path.decoder == 'tifffile':
                self.set(dataset.decoder_key, 'pillow')

    def portable_settings(self, project: Project) -> dict[str, Any]:
        """As they are written."""
        return project.anchored(without_lock_in(self._version.for_inference_alone(self.settings)))

    def config_source(self, out: OutputFolder, notes: Sequence[str]) -> str:
        """The text of the config to write."""
        project = Project(out.path, [self.name])
        return config_text(None, self.portable_settings(project), notes, project.preamble)

    def write_and_check(
        self, out: OutputFolder, rewrites: Sequence[Rewrite], notes: Sequence[str], options: Options
    ) -> Report:
        if self._written is None:
            self.write_files(out, rewrites)
            # Only paths that exist are written from the config's place.
            out.publish_masks()
        self.settings = self._version.with_other_pipelines(self.settings, self._original)
        out.write(UNFINISHED_CONFIG, self.config_source(out, notes))
        self._written, report = load_config(out / UNFINISHED_CONFIG), Report()
        spec = dataclasses.replace(read_with_trials(self._written, report), fix_command=self._command)
        return judge_config(self._written, spec, options, report)

    def other_loaders(self, dataset: DatasetSpec) -> dict[str, Loader]:
        return self._version.other_loaders(self._written, dataset)

    def rehearse(self, report: Report, options: Options) -> None:
        rehearse_config(self._written, report, options, Budget())


class ConfigTarget(SettingsTarget):
    """The user's config file. The result inherits from it."""

    def __init__(self, path: str, cfg_options: Sequence[str], command: str) -> None:
        self._config = load_config(path)
        self._base = plain_settings(self._config)
        overridden = plain_settings(load_config(path, cfg_options)) if cfg_options else self._base
        super().__init__(path, config_editor().as_edited(overridden), command)

    def original_files(self) -> list[str]:
        # A config's text names each file that it inherits from, on a line of its own.
        return [self.name, *(line for line in (self._config.text or '').splitlines() if os.path.isfile(line))]

    def config_source(self, out: OutputFolder, notes: Sequence[str]) -> str:
        if our_parts(self.settings) and not imports_plugin(self.settings):
            self.set('custom_imports.imports', [*imported_modules(self.settings), PLUGIN])
        why_copied = ''
        if is_lazy(self._config):
            why_copied = 'A text config cannot inherit from a pure-Python one'
        elif is_in_an_environment(self.name):
            why_copied = 'A Python environment is somewhere else on every machine'
        if why_copied:
            note = f'{why_copied}, so this is a full copy of {os.path.basename(self.name)}.'
            return super().config_source(out, [*notes, note])
        project = Project(out.path, [self.name])
        settings = self.portable_settings(project)
        base = project.path_from_the_config(self.name) if project.holds(self.name) else os.path.abspath(self.name)
        changes = overrides(project.inherited(self._base), settings)
        return config_text(base, changes, notes or ['Nothing needed fixing.'], project.preamble)
