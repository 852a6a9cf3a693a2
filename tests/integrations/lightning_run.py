"""Validates on two processes with unequal batches, and writes what each has logged."""

import json
import sys
from pathlib import Path

import lightning
import torch
import torchmetrics

import runscore as rs

SIZES = [[5, 1, 9], [2, 30, 3]]


def batches(rank):
    generator = torch.Generator().manual_seed(rank)
    return [torch.randn(2, size, 4, generator=generator) + 3 * rank for size in SIZES[rank]]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.rmse = rs.to_torchmetrics(rs.RMSE())
        self.others = torchmetrics.MetricCollection(
            [rs.to_torchmetrics(rs.R2()), rs.to_torchmetrics(rs.MBE())]
        )

    def val_dataloader(self):
        return torch.utils.data.DataLoader(batches(self.global_rank), batch_size=None)

    def validation_step(self, batch):
        preds, target = batch
        self.rmse(preds, target)
        self.others.update(preds, target, mask=target > -1)
        self.log("rmse", self.rmse)
        self.log_dict(self.others)


def resumed_counts(rank):
    """The rows after each process loads its own checkpoint, or the first one's."""
    metric = rs.to_torchmetrics(rs.Count())
    metric.persistent(True)
    metric.update(*torch.ones(2, 10**rank))
    with metric.sync_context():
        shared = {"synced": metric.state_dict()}
    torch.distributed.broadcast_object_list(first := [metric.state_dict()])
    counts = {}
    for name, state in (shared | {"own": metric.state_dict(), "first": first[0]}).items():
        metric.load_state_dict(state)
        counts[name] = metric.compute().item()
    return counts


def loaded_before_the_start():
    saved, loaded = (rs.to_torchmetrics(rs.Count()) for _ in range(2))
    saved.persistent(True)
    saved.update(*torch.ones(2, 5))
    loaded.load_state_dict(saved.state_dict())
    return loaded


if __name__ == "__main__":
    early = [loaded_before_the_start() for _ in range(2)]
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        use_distributed_sampler=False,
        logger=False,
        enable_progress_bar=False,
    )
    model = Model()
    (logged,) = trainer.validate(model, verbose=False)
    logged["left"] = model.rmse.accumulator.count
    logged |= resumed_counts(trainer.global_rank)
    early[1].update(*torch.ones(2, 1))
    logged |= {"early": early[0].compute().item(), "early, updated": early[1].compute().item()}
    Path(sys.argv[1], f"{trainer.global_rank}.json").write_text(json.dumps(logged))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()  # or gloo's threads may abort the exit
