"""Each epoch's metrics, as a CSV file and for TensorBoard."""

from pathlib import Path

import pandas as pd
from lightning_fabric.loggers import TensorBoardLogger

from ...data.tables import write_table
from . import folder


class Logs:
    """The checkpoint is the truth: logs that a crash left may have lost or gained an epoch."""

    def __init__(self, out: Path, tensorboard: bool) -> None:
        self.path = out / folder.LOG
        self.written = 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        folder.clear_events(out)
        self.board = None
        if tensorboard:
            self.board = TensorBoardLogger(
                out / folder.EVENTS, name="", version="", filename_suffix=folder.EVENTS_SUFFIX
            )

    def update(self, history: list[dict[str, float]]) -> None:
        if history:
            table = pd.DataFrame(history).assign(step=lambda table: table.epoch)
            with folder.unless_held_open(self.path):
                write_table(self.path, table.set_index("epoch"))
        if self.board is not None:
            for record in history[self.written :]:
                self.board.log_metrics(record, step=int(record["epoch"]))
            self.board.experiment.flush()
        self.written = len(history)

    def close(self) -> None:
        if self.board is not None:
            self.board.finalize("success")
