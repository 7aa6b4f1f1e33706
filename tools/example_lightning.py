"""Per-point labels in Lightning, guarded. With --stray, one scan holds a label that is no class."""

from __future__ import annotations

import sys
from typing import Any

import lightning
import torch

from mmseg_guard import check_labels, explain_cuda_errors

NUM_CLASSES, IGNORE_INDEX = 4, 0


class PointClassifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(3, NUM_CLASSES)

    def on_before_batch_transfer(self, batch: dict[str, Any], dataloader_idx: int) -> dict[str, Any]:
        # The last moment at which the labels are on the CPU.
        for labels, name in zip(batch['labels'], batch['name']):
            check_labels(labels, NUM_CLASSES, IGNORE_INDEX, source=name)
        return batch

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> torch.Tensor:
        scores = self.layer(batch['points']).transpose(1, 2)
        return torch.nn.functional.cross_entropy(scores, batch['labels'], ignore_index=IGNORE_INDEX)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main() -> None:
    torch.manual_seed(0)
    scans = [
        {'name': f'{index:06}.label', 'points': torch.randn(100, 3), 'labels': torch.randint(NUM_CLASSES, (100,))}
        for index in range(8)
    ]
    if '--stray' in sys.argv:
        scans[5]['labels'][17] = 252
    trainer = lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False)
    with explain_cuda_errors():
        trainer.fit(PointClassifier(), torch.utils.data.DataLoader(scans, batch_size=2))
    print('finished')


if __name__ == '__main__':
    main()
