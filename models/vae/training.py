"""From data to a finished run folder, by way of checkpoints."""

import math
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.loggers import CSVLogger, Logger, TensorBoardLogger

from ..data import Dataset, Items, load_data
from ..data.named import NAMES
from ..files import write_json
from ..isolation import seeded
from ..messages import one_of, warn_of_fit
from . import folder
from .batches import hold_out, moments
from .bounds import bits_per_dim, bounds
from .model import VAE
from .pictures import draw_run
from .run import Run, load_run
from .settings import PRECISIONS, Settings
from .trainer import Trainer


def train(
    data: Any,
    out: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    devices: int = 1,
    nodes: int = 1,
    accelerator: str = "auto",
    precision: str = "32-true",
    compile: bool = False,
    tensorboard: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a VAE, with a checkpoint after every epoch, and return the finished run.

    Args:
        data: anything that `cb_models.data.load_data` takes.
        out: the run folder.
        resume: go on from the folder's checkpoint, with its settings.
        overwrite: replace a run that the folder holds.
        devices, nodes, accelerator, precision: for Lightning Fabric.
        compile: use `torch.compile` on the networks.
        tensorboard: log for TensorBoard as well as to a CSV file.
        **options: fields of `Settings`, and the options of `load_data`.

    >>> run = train("digits", "runs/digits", epochs=2, hidden_dim=32, progress=False)
    >>> sorted(run.metrics)
    ['bits_per_dim', 'elbo', 'epochs', 'items']
    """
    out = Path(out)
    one_of("precision", precision, PRECISIONS)
    if resume and overwrite:
        raise ValueError("Choose either to resume or to overwrite.")
    if folder.holds_run(out) and not (resume or overwrite):
        raise FileExistsError(f"{out} already holds a run. Add --resume or --overwrite.")
    stored = folder.read_description(out) if resume and folder.holds_run(out) else None
    dataset, description = _describe(data, options, stored)
    description["hardware"] = {"processes": devices * nodes, "precision": precision}
    if stored and stored["hardware"] != description["hardware"]:
        warn_of_fit(
            f"The run began with {stored['hardware']}, so it will not end exactly as it would have."
        )
    checkpoint = folder.read_checkpoint(out) if stored else None
    settings = Settings(**description["settings"])
    training, watched = hold_out(dataset, settings)
    vae = _initial_model(description, training)

    strategy = "ddp" if devices * nodes > 1 else "auto"
    fabric = Fabric(
        accelerator=accelerator,
        strategy=strategy,
        devices=devices,
        num_nodes=nodes,
        precision=precision,  # type: ignore[arg-type]
    )
    fabric.launch()
    trainer = Trainer(vae, fabric, compile)
    if checkpoint is not None:
        trainer.restore(checkpoint)
    checkpoint = checkpoint or folder.Checkpoint()
    writes = fabric.is_global_zero
    if writes and not stored:
        folder.start(out, description)

    loggers = _loggers(out, tensorboard) if writes else []
    _run_epochs(trainer, checkpoint, training, watched, out, loggers, progress and writes)
    if writes:
        _finish(vae, checkpoint, dataset.test or watched, out)
    fabric.barrier()
    return load_run(out)


def _describe(
    data: Any, options: dict[str, Any], stored: dict[str, Any] | None
) -> tuple[Dataset, dict[str, Any]]:
    """The data, and all that a later call needs to rebuild the model and find the data again."""
    reading = dict(stored["reading"]) if stored else {}
    for name in ("data_dir", "resize", "levels", "name_column"):
        reading[name] = options.pop(name, None) or reading.get(name)
    settings = asdict(Settings(**{**(stored["settings"] if stored else {}), **options}))
    if stored and (changed := [k for k, v in stored["settings"].items() if settings[k] != v]):
        was = ", ".join(f"{name}={stored['settings'][name]}" for name in changed)
        raise ValueError(f"The run was started with {was}, and can only be resumed so.")
    if data is None and stored:
        data = stored["source"]
    if data is None:
        raise ValueError("Give the data to train on: this run was not started from a file.")
    dataset = load_data(data, **reading)

    items = dataset.train
    fingerprint = items.fingerprint()
    if stored and fingerprint != stored["fingerprint"]:
        raise ValueError("This is not the data that the run was started with.")
    if reading["data_dir"]:
        reading["data_dir"] = str(Path(reading["data_dir"]).expanduser().resolve())
    source = None
    if isinstance(data, str | Path):
        source = (
            data
            if isinstance(data, str) and data.lower() in NAMES
            else str(Path(data).expanduser().resolve())
        )
    return dataset, {
        "settings": settings,
        "shape": list(items.shape),
        "levels": int(items.levels.max() if items.levels.all() else 0),
        "columns": items.columns,
        "source": source,
        "reading": reading,
        "fingerprint": fingerprint,
    }


def _initial_model(description: dict[str, Any], items: Items) -> VAE:
    settings = description["settings"]
    with seeded(settings["seed"]):
        vae = VAE(tuple(description["shape"]), levels=description["levels"], **settings)
    if settings["likelihood"] == "categorical" and (settings["warp"] or settings["clip_data"]):
        raise ValueError("The categorical likelihood needs the data on its levels: do not warp it.")
    mean, variance = moments(vae, items)
    if settings["mean_bias"]:
        with torch.no_grad():
            vae.get_parameter("decoder.bias").copy_(vae.likelihood.bias(mean, variance))
    return vae


def _loggers(out: Path, tensorboard: bool) -> list[Logger]:
    folder.clear_logs(out)
    loggers: list[Logger] = [CSVLogger(out / folder.LOGS, name="", version="csv")]
    if tensorboard:
        loggers.append(TensorBoardLogger(out / folder.LOGS, name="", version="tensorboard"))
    return loggers


def _run_epochs(
    trainer: Trainer,
    checkpoint: folder.Checkpoint,
    training: Items,
    watched: Items,
    out: Path,
    loggers: list[Logger],
    progress: bool,
) -> None:
    settings, history = trainer.settings, checkpoint.history

    def log(record: dict[str, float]) -> None:
        for logger in loggers:
            logger.log_metrics(record, step=int(record["epoch"]))
            logger.save()

    def since_best() -> int:
        return len(history) - 1 - int(np.argmax([record["elbo"] for record in history]))

    for record in history:  # the checkpoint is the truth; logs may have lost or gained an epoch
        log(record)
    for epoch in range(len(history), settings.epochs):
        if history and since_best() == settings.patience:
            break
        start = time.perf_counter()
        loss = trainer.epoch(training, epoch, progress)
        elbo = trainer.held_out_elbo(watched)
        if not math.isfinite(loss + elbo):
            kept = f"The checkpoint of epoch {epoch} is kept. " if epoch else ""
            raise FloatingPointError(
                f"The loss is not finite in epoch {epoch + 1}. {kept}"
                "Try a lower --learning-rate, or --max-logit."
            )
        seconds = time.perf_counter() - start
        history.append({"epoch": epoch + 1, "loss": loss, "elbo": elbo, "seconds": seconds})
        if settings.patience and since_best() == 0:
            checkpoint.best = {k: v.clone() for k, v in trainer.vae.state_dict().items()}
        if trainer.fabric.is_global_zero:
            trainer.store(checkpoint)
            folder.write_checkpoint(out, checkpoint)
        log(history[-1])
        if progress:
            line = (
                f"epoch {epoch + 1}/{settings.epochs}: held-out ELBO {elbo:.2f} ({seconds:.1f} s)"
            )
            print(line, file=sys.stderr)
    for logger in loggers:
        logger.finalize("success")


def _finish(vae: VAE, checkpoint: folder.Checkpoint, held_out: Items, out: Path) -> None:
    if checkpoint.best:
        vae.load_state_dict(checkpoint.best)
    folder.write_tensors(out / folder.WEIGHTS, vae.eval().state_dict())
    draw_run(vae, held_out, checkpoint.history, out)
    table = bounds(vae, held_out, seed=vae.settings.seed)
    metrics = {"elbo": table.elbo.mean(), "bits_per_dim": bits_per_dim(vae, table)}
    sizes = {"items": len(held_out), "epochs": len(checkpoint.history)}
    write_json(out / folder.METRICS, metrics | sizes)
