"""Fits under Lightning, once whole and then again from each checkpoint, noting the batches seen.

Its arguments are the number of ranks and the checkpoints to resume. The data lies in `imgs`.
"""

import json
import sys
import zlib
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy

from colout_cli import BatchLoader


class Model(lightning.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.name, self.layer, self.seen = name, torch.nn.Linear(1, 1), {}

    def training_step(self, batch):
        pixels = zlib.crc32(batch["images"].numpy().tobytes())
        self.seen[self.global_step] = [self.current_epoch, batch["keys"], pixels]
        return self.layer(batch["images"].float().mean()[None]).sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)

    def on_fit_end(self):
        Path(f"{self.name}-{self.global_rank}.json").write_text(json.dumps(self.seen))


class MeetingInAFile(DDPStrategy):
    """The usual meeting point listens on every interface, whatever `MASTER_ADDR` says."""

    def __init__(self, name):
        super().__init__(start_method="fork")
        self.meeting = Path(f"{name}.meeting").absolute().as_uri()

    def setup_distributed(self):
        torch.distributed.init_process_group(
            "gloo", self.meeting, rank=self.local_rank, world_size=self.num_processes
        )
        super().setup_distributed()


def fit(name, devices, callbacks=(), checkpoint=None, steps=None):
    train = BatchLoader("imgs", 4 // devices, p_row=0.2, pad=True, workers=3)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=devices,
        strategy=MeetingInAFile(name) if devices > 1 else "auto",
        max_epochs=None if steps else 3,
        max_steps=steps or -1,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Model(name), train, BatchLoader("imgs", 6, pad=True), ckpt_path=checkpoint)


if __name__ == "__main__":
    devices = int(sys.argv[1])
    at_steps = ModelCheckpoint("saved", "{step}", every_n_train_steps=2, save_top_k=-1)
    at_epochs = ModelCheckpoint("saved", "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)
    # Lightning refuses two callbacks with equal settings, so this one has another mode.
    validated = ModelCheckpoint(
        "saved", "val-{epoch}", save_top_k=-1, mode="max", save_on_train_epoch_end=False
    )
    fit("whole", devices, [at_steps, at_epochs, validated])
    for name in sys.argv[2:]:
        fit(name, devices, checkpoint=f"saved/{name}.ckpt")
    fit("short", devices, [ModelCheckpoint("saved", "short")], steps=4)
    fit("longer", devices, checkpoint="saved/short.ckpt", steps=9)
    fit("by-steps", devices, checkpoint="saved/epoch=0.ckpt", steps=9)
