"""A project that a tiny model learns in a few dozen steps, and reading what the hook and `doctor` say of its run."""

import json
import re

import numpy as np

from tests.harness.guarded import load_in_the_training_process
from tests.harness.project import FILES, MAJOR, SIDE

RATE = 'optim_wrapper.optimizer.lr' if MAJOR else 'optimizer.lr'
INTERVAL = 'train_cfg.val_interval' if MAJOR else 'evaluation.interval'
SAVER = 'default_hooks.checkpoint' if MAJOR else 'checkpoint_config'
_COLOURS = np.array([(40, 40, 200), (200, 40, 40), (40, 200, 40), (200, 200, 40)])


def blocks(index, classes=3):
    """Squares of 8 pixels, of every class."""
    chosen = np.random.RandomState(index).permutation(np.arange(16) % classes).reshape(4, 4)
    return chosen.repeat(8, axis=0).repeat(8, axis=1).astype(np.uint8)


def paint(project, labels=blocks, contrast=1.0, files=FILES):
    """Each class has its colour, under some noise."""
    noise = np.random.RandomState(0)
    for split, number in files.items():
        for index in range(number):
            mask = labels(index + 100 * (split == 'val'))
            colours = 120 + contrast * (_COLOURS[mask] - 120) + noise.normal(0, 12, (SIDE, SIDE, 3))
            project.save(f'img/{split}/{index}.jpg', colours.clip(0, 255).astype(np.uint8), quality=95, subsampling=0)
            project.save(f'ann/{split}/{index}.png', mask)


def run_for(project, iterations, validations=3):
    project.iterations(iterations)
    project.set(INTERVAL, iterations // validations)
    project.set(f'{SAVER}.interval', iterations // validations)


def learnable(project, iterations=60):
    paint(project)
    run_for(project, iterations)
    load_in_the_training_process(project)
    project.heads(dropout_ratio=0, channels=8, norm_cfg=dict(type='BN'))
    project.get(RATE[: -len('.lr')]).update(type='Adam', lr=0.01)
    if not MAJOR:
        project.set('evaluation.pre_eval', True)


def renumber(project, new_labels, split='val'):
    for index in range(FILES[split]):
        project.save(f'ann/{split}/{index}.png', np.array(new_labels, np.uint8)[blocks(index + 100 * (split == 'val'))])


def codes(report):
    # The mmcv beside the simulated GPU was built without CUDA.
    return [finding['code'] for finding in report['findings'] if finding['code'] != 'mmcv-cuda-mismatch']


def finished_report(project, finished):
    assert finished.status == 0, finished.output
    assert project.saved_skips('crashed') == [], project.saved_report()['skipped']
    report = project.saved_report()
    assert report['history']['state'] == 'finished'
    last_line = finished.output.strip().splitlines()[-1]
    assert 'mmseg_guard result: finished' in last_line, finished.output
    assert all(code in last_line for code in codes(report))
    return report


def told(output, code):
    """The one time that the log tells this finding."""
    (text,) = re.findall(rf'(?:warning|error)\[{code}\]: .*(?:\n  .*)*', output)
    return text


def doctors_report(project, output):
    """Of the log as it would be with no word of ours in it."""
    ours = r'(?m)^.*mmseg_guard.*\n(?:(?:warning\[|error\[|  ).*\n)*'
    start = max(0, output.find('Config:'))
    (project.root / 'run.log').write_text(
        output[:start] + re.sub(ours, '', output[start:].replace("'mmseg_guard'", "'os'"))
    )
    report = json.loads(project.command('doctor', 'run.log', '--format', 'json').output)
    assert [skip for skip in report['skips'] if skip['kind'] == 'crashed'] == []
    return report


def logged_ious(output):
    rows = re.findall(r'^\| +(?:background|road|tree) +\| +([\d.]+) +\|', output, re.MULTILINE)
    return [float(iou) for iou in rows]
