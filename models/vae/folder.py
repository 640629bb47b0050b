"""The files of a run folder; see docs/formats.md. None holds pickled code."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import pandas as pd
import safetensors
import safetensors.torch
from torch import Tensor

from ..data.tables import write_table
from ..support.files import all_or_none, read_json, remove_partials, write_atomically
from ..support.messages import listing, warn_of_data
from . import description

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

METRICS = "metrics.json"
LOG = "logs/csv/metrics.csv"
EVENTS = "logs/tensorboard"
EVENTS_SUFFIX = ".cb-ppl"
"""It distinguishes our event files from the user's."""
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
_NEXT_CHECKPOINT = f".next.{CHECKPOINT}"
PICTURES = "samples.png", "reconstructions.png", "learning_curve.png", "latents.png"
_EVALUATIONS = "evaluation.json", "evaluation_corrected.json"
_VIEWS = (LOG, *_EVALUATIONS, *PICTURES)
"""The files that people open to look at, and that no run depends on."""
_RESULTS = (WEIGHTS, METRICS, *_VIEWS)
FILES = (CHECKPOINT, *_RESULTS, description.FILE)


@dataclass
class Checkpoint:
    """The state after a whole epoch. Random numbers follow from the seed and the epoch."""

    weights: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights of the best epoch, which only a run with `patience` keeps."""
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    """Each epoch's metrics."""
    precision: dict[str, Any] = field(default_factory=dict)
    """The state of the gradient scaler, in 16-bit training."""


def holds_run(folder: Path) -> bool:
    """True if the folder has a run's settings, which are written before any other file."""
    try:
        content = read_json(folder / description.FILE)
    except (FileNotFoundError, ValueError):
        return False
    return isinstance(content, dict) and content.get("format") == description.FORMAT


def check_free(folder: Path) -> None:
    """Raise if a run would overwrite files in a folder that holds no run."""
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        raise FileExistsError(
            f"{folder} holds {listing(taken)}, which a run would replace, but no readable "
            f"{description.FILE} of an earlier run. Move them away, or choose another --out."
        )


@contextmanager
def unless_held_open(path: Path) -> Iterator[None]:
    """Warn, and go on, if a log or a picture cannot be replaced or removed.

    Windows refuses both while another program, such as a spreadsheet, has the file open.
    """
    try:
        yield
    except PermissionError:
        warn_of_data(
            f"{path} is out of date: it cannot be changed, perhaps since another program has it "
            "open. Training goes on. Close the file; if the run has ended by then, --resume "
            "writes its log and its pictures again."
        )


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Lock the folder. The system releases the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise FileExistsError(
            f"Another training is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with held:
        for name in (CHECKPOINT, _NEXT_CHECKPOINT, WEIGHTS):  # the large ones of a training
            remove_partials(folder / name)
        _take_over(folder)
        yield


def replace_run(folder: Path, described: description.Description, first: Checkpoint) -> None:
    """Replace the folder's run, which stays intact until the new one is stored."""
    with all_or_none():
        write_checkpoint(folder, first, _NEXT_CHECKPOINT)
        description.write(folder / description.NEXT_FILE, described)
    _take_over(folder)


def recover(folder: Path) -> None:
    """Finish a `replace_run` that was killed after it had stored the new run."""
    if (folder / description.NEXT_FILE).exists():
        with sole_writer(folder):
            pass


def _take_over(folder: Path) -> None:
    """Move any stored new run into place. It is safe to repeat after an interruption."""
    if not (folder / description.NEXT_FILE).exists():
        (folder / _NEXT_CHECKPOINT).unlink(missing_ok=True)
        return
    for name in _RESULTS:
        with unless_held_open(folder / name) if name in _VIEWS else nullcontext():
            (folder / name).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        (folder / _NEXT_CHECKPOINT).replace(folder / CHECKPOINT)
    (folder / description.NEXT_FILE).replace(folder / description.FILE)


def clear_events(folder: Path) -> None:
    for path in (folder / EVENTS).glob(f"events.*{EVENTS_SUFFIX}"):
        with unless_held_open(path):
            path.unlink()


def write_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    """Store copies, since safetensors refuses tensors that share memory, as tied weights do."""
    plain = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    write_atomically(path, safetensors.torch.save(plain, metadata or None))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return a file's tensors and its metadata."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error


def write_checkpoint(folder: Path, checkpoint: Checkpoint, file: str = CHECKPOINT) -> None:
    tensors = {
        f"{part}/{name}": tensor
        for part in ("weights", "best", "optimizer")
        for name, tensor in getattr(checkpoint, part).items()
    }
    progress = {"history": checkpoint.history, "precision": checkpoint.precision}
    write_tensors(folder / file, tensors, progress=json.dumps(progress))


def read_checkpoint(folder: Path) -> Checkpoint | None:
    if not (folder / CHECKPOINT).exists():
        return None
    tensors, metadata = read_tensors(folder / CHECKPOINT)
    checkpoint = Checkpoint(**json.loads(metadata["progress"]))
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        getattr(checkpoint, part)[name] = tensor
    return checkpoint


class Logs:
    """The CSV and TensorBoard logs. After a crash they are rebuilt from the checkpoint."""

    def __init__(self, out: Path, tensorboard: bool) -> None:
        self.out = out
        self.tensorboard = tensorboard
        self.written = 0
        self.board: SummaryWriter | None = None

    def _begin(self) -> None:
        (self.out / LOG).parent.mkdir(parents=True, exist_ok=True)
        clear_events(self.out)
        if self.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(str(self.out / EVENTS), filename_suffix=EVENTS_SUFFIX)

    def update(self, history: list[dict[str, float]]) -> None:
        """Write the epochs so far. Until there is one, an earlier run's logs are left alone."""
        if not history:
            return
        if not self.written:
            self._begin()
        table = pd.DataFrame(history).assign(step=lambda table: table.epoch)
        with unless_held_open(self.out / LOG):
            write_table(self.out / LOG, table.set_index("epoch"))
        if self.board is not None:
            for record in history[self.written :]:
                for name, value in record.items():
                    self.board.add_scalar(name, value, int(record["epoch"]))
            self.board.flush()
        self.written = len(history)

    def close(self) -> None:
        if self.board is not None:
            self.board.close()
