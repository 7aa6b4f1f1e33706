"""The bounds of each indexing operation, against what torch itself refuses on the CPU."""

import ctypes
import random

import pytest
import torch
from torch.nn import functional

from mmseg_guard.guard import index_watch

pytestmark = pytest.mark.every_stack

CLASSES = 3
SCORES = torch.zeros(2, CLASSES, 4, 5)


def assigned(labels):
    torch.zeros(CLASSES)[labels] = 1


OPERATIONS = {
    'cross_entropy': lambda labels: functional.cross_entropy(SCORES, labels),
    'positional ignore': lambda labels: functional.cross_entropy(SCORES, labels, None, None, 255),
    'a module': lambda labels: torch.nn.CrossEntropyLoss(ignore_index=255)(SCORES, labels),
    'nll_loss': lambda labels: functional.nll_loss(SCORES, target=labels, ignore_index=4),
    'one_hot': lambda labels: functional.one_hot(labels, num_classes=CLASSES),
    'one_hot of any size': lambda labels: functional.one_hot(labels),
    'gather': lambda labels: torch.gather(SCORES, 1, labels[:, None]),
    'gather as a method': lambda labels: SCORES.gather(dim=-3, index=labels[:, None]),
    'scatter': lambda labels: SCORES.clone().scatter_(1, labels[:, None], 1),
    'scatter_add': lambda labels: SCORES.scatter_add(1, labels[:, None], SCORES),
    'index_select': lambda labels: SCORES.index_select(1, labels.flatten()),
    'embedding': lambda labels: functional.embedding(labels, torch.zeros(CLASSES, 9)),
    'indexing': lambda labels: torch.zeros(CLASSES)[labels],
    'indexing a later axis': lambda labels: SCORES[None, 0, labels],
    'indexing after an ellipsis': lambda labels: SCORES[..., labels, :, 0],
    'indexing after a mask': lambda labels: torch.zeros(2, 9, CLASSES)[torch.ones(2, 9).bool(), labels.reshape(-1, 1)],
    'indexing with a list': lambda labels: SCORES[:, labels.flatten().tolist()],
    'assignment': assigned,
}


def torch_refuses(operation, labels):
    try:
        operation(labels)
    except (IndexError, RuntimeError):
        return True
    return False


class Halt(Exception):
    pass


def halt_on_illegal(seen):
    if seen.illegal:
        raise Halt


def we_refuse(operation, labels):
    try:
        with index_watch.watching_indexes(torch.nn.Module(), halt_on_illegal):
            operation(labels)
    except Halt:
        return True
    return False


@pytest.mark.parametrize('has_modes', [True, False], ids=['modes', 'old torch'])
@pytest.mark.parametrize('name', OPERATIONS)
def test_we_halt_exactly_where_torch_would_refuse(name, has_modes, monkeypatch):
    if not has_modes:
        monkeypatch.setattr(index_watch, '_MODES_SINCE', (99,))
    draw, outcomes = random.Random(name), set()
    for stray in (-100, -4, -3, -1, 0, 2, 3, 4, 255):
        labels = torch.tensor(draw.choices(range(CLASSES), k=40))
        labels[draw.randrange(40)] = stray
        labels = labels.reshape(2, 4, 5)
        refused = torch_refuses(OPERATIONS[name], labels)
        assert we_refuse(OPERATIONS[name], labels) == refused, stray
        outcomes.add(refused)
    assert outcomes == {True, False}


def test_tensors_are_as_they_were_afterwards():
    def ways():
        is_sequence = ctypes.pythonapi.PySequence_Check(ctypes.py_object(SCORES))
        return dict(vars(torch.Tensor)), dict(vars(functional)), is_sequence

    before = ways()
    assert we_refuse(OPERATIONS['indexing'], torch.tensor([9]))
    assert ways() == before


@pytest.mark.parametrize(
    ('target', 'options', 'illegal'),
    [(77, {}, [77]), (0.9, {}, []), (255, {'reduction': 'none'}, []), (255, {'weight': torch.tensor([1.0, 0])}, [])],
)
def test_a_binary_target_is_wrong_only_where_it_must_enter_the_loss(target, options, illegal):
    heard = []
    with index_watch.watching_indexes(torch.nn.Identity(), heard.append):
        torch.nn.functional.binary_cross_entropy_with_logits(torch.zeros(2), torch.tensor([1.0, target]), **options)
    assert [value for seen in heard for value in seen.illegal] == illegal
