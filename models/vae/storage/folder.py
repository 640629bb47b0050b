"""The files of a run folder, as docs/commands.md describes them. None holds pickled code."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
from torch import Tensor

from ...support.files import all_or_none, read_json, remove_partials, write_atomically
from ...support.messages import listing, warn_of_data
from . import description

METRICS = "metrics.json"
LOG = "logs/csv/metrics.csv"
EVENTS = "logs/tensorboard"
EVENTS_SUFFIX = ".cb-ppl"
"""It tells our event files from the user's."""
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
    """The state of the gradients' scaler, in 16-bit training."""


def holds_run(folder: Path) -> bool:
    """Say whether the folder has a run's settings, which are written before any other file."""
    try:
        content = read_json(folder / description.FILE)
    except (FileNotFoundError, ValueError):
        return False
    return isinstance(content, dict) and content.get("format") == description.FORMAT


def check_free(folder: Path) -> None:
    """Raise if a folder that holds no run has files under the names of a run's."""
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        raise FileExistsError(
            f"{folder} holds {listing(taken)}, which a run would replace, but no readable "
            f"{description.FILE} of an earlier run. Move them away, or choose another --out."
        )


@contextmanager
def unless_held_open(path: Path) -> Iterator[None]:
    """Go on if a file that is only for looking at cannot be replaced or removed.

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
    """The system holds the lock for the process, so a killed run leaves none behind."""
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
    """Put a new run in the place of the folder's, which is whole until the new one is stored."""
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
    """Move any stored new run into place. It can be repeated from wherever it was stopped."""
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
    """Give a file's tensors and its metadata."""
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
