"""Each epoch's metrics, as a CSV file and for TensorBoard."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ...data.tables import write_table
from . import folder

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class Logs:
    """The checkpoint is the truth: logs that a crash left may have lost or gained an epoch."""

    def __init__(self, out: Path, tensorboard: bool) -> None:
        self.out = out
        self.tensorboard = tensorboard
        self.written = 0
        self.board: SummaryWriter | None = None

    def _begin(self) -> None:
        (self.out / folder.LOG).parent.mkdir(parents=True, exist_ok=True)
        folder.clear_events(self.out)
        if self.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(
                str(self.out / folder.EVENTS), filename_suffix=folder.EVENTS_SUFFIX
            )

    def update(self, history: list[dict[str, float]]) -> None:
        """Write the epochs so far. Until there is one, an earlier run's logs are left alone."""
        if not history:
            return
        if not self.written:
            self._begin()
        table = pd.DataFrame(history).assign(step=lambda table: table.epoch)
        with folder.unless_held_open(self.out / folder.LOG):
            write_table(self.out / folder.LOG, table.set_index("epoch"))
        if self.board is not None:
            for record in history[self.written :]:
                for name, value in record.items():
                    self.board.add_scalar(name, value, int(record["epoch"]))
            self.board.flush()
        self.written = len(history)

    def close(self) -> None:
        if self.board is not None:
            self.board.close()
