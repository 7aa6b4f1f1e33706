"""A plain PyTorch loop with an OHEM loss, guarded. With --stray, one mask holds a label that is no class."""

from __future__ import annotations

import sys

import torch

from mmseg_guard import GuardedDataset, check_environment, explain_cuda_errors

NUM_CLASSES, IGNORE_INDEX = 2, 255


def ohem_loss(scores: torch.Tensor, labels: torch.Tensor, threshold: float = 0.35) -> torch.Tensor:
    """With a bad label, the traceback would point at the comparison below."""
    losses = torch.nn.functional.cross_entropy(scores, labels, ignore_index=IGNORE_INDEX, reduction='none').flatten()
    hard = losses[losses > threshold]
    return (hard if len(hard) > len(losses) // 16 else losses.topk(len(losses) // 16).values).mean()


def main() -> None:
    torch.manual_seed(0)
    images = torch.randn(16, 1, 16, 16)
    masks = (images[:, 0] > 0).long()
    if '--stray' in sys.argv:
        masks[11, 3, 4] = 38
    dataset = GuardedDataset(
        torch.utils.data.TensorDataset(images, masks),
        get_label=lambda sample: sample[1],
        num_classes=NUM_CLASSES,
        ignore_index=IGNORE_INDEX,
    )
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    model = torch.nn.Conv2d(1, NUM_CLASSES, 1).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    check_environment(model)
    with explain_cuda_errors(model):
        for batch, labels in torch.utils.data.DataLoader(dataset, batch_size=4):
            loss = ohem_loss(model(batch.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    print(f'finished with loss {loss.item():.3f}')


if __name__ == '__main__':
    main()
