"""From data to a finished run folder, by way of checkpoints."""

import math
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric.utilities import rank_zero_only

from ..data import Items
from ..files import protect, write_json
from ..isolation import seeded, validation
from ..messages import progress_bar, warn_of_fit
from ..threads import in_turn
from . import folder, hardware
from .batches import batch_size, hold_out, prepare
from .bounds import bits_per_dim, bounds
from .description import Description, describe
from .logs import Logs
from .model import VAE
from .pictures import draw_run
from .run import Run, load_run
from .settings import Settings
from .survey import advice, survey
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
    stored = _run_to_resume(out, resume, overwrite)
    if resume and not stored and data is None:
        raise FileNotFoundError(f"{out} holds no run to resume. Check --out, or give the data.")
    protect([data], [out / name for name in folder.FILES] if not stored else [])
    fabric = hardware.connect(accelerator, devices, nodes, precision)
    dataset, description = describe(data, options, stored)
    description["hardware"] = {"processes": devices * nodes, "precision": precision}
    if stored and stored["hardware"] != description["hardware"]:
        warn_of_fit(
            f"The run began with {stored['hardware']}, so it will not end exactly as it would have."
        )
    training, watched = hold_out(dataset, Settings(**description["settings"]))
    is_first = rank_zero_only.rank == 0  # type: ignore[attr-defined]
    vae = _initial_model(description, training, advise=progress and is_first and not stored)

    with ExitStack() as held:
        if is_first:
            held.enter_context(folder.sole_writer(out))
            if _run_to_resume(out, resume, overwrite) != stored:  # while the data was checked
                raise FileExistsError(f"Another training has written to {out} meanwhile.")
        held.enter_context(in_turn())
        held.enter_context(validation(False))
        checkpoint = folder.read_checkpoint(out) if stored else None
        fabric.launch()
        trainer, writes = Trainer(vae, fabric, compile), fabric.is_global_zero
        if checkpoint is not None:
            trainer.restore(checkpoint)
        checkpoint = checkpoint or folder.Checkpoint()
        if writes and not stored:
            folder.start(out, description)
        logs = held.enter_context(closing(Logs(out, tensorboard))) if writes else None
        _run_epochs(trainer, checkpoint, training, watched, out, logs, progress and writes)
        if writes:
            _finish(vae, checkpoint, training, dataset.test or watched, out)
        fabric.barrier()
        return load_run(out)


def _run_to_resume(out: Path, resume: bool, overwrite: bool) -> Description | None:
    if resume and overwrite:
        raise ValueError("Choose either to resume or to overwrite.")
    if folder.holds_run(out) and not (resume or overwrite):
        raise FileExistsError(f"{out} already holds a run. Add --resume or --overwrite.")
    return folder.read_description(out) if resume and folder.holds_run(out) else None


@torch.no_grad()
def _initial_model(description: Description, items: Items, advise: bool) -> VAE:
    with seeded(description["settings"]["seed"]):
        vae = VAE(
            tuple(description["shape"]), levels=description["levels"], **description["settings"]
        )
    moments = survey(vae, items)
    if advise and (line := advice(vae, moments)):
        print(line, file=sys.stderr)
    if vae.centre is not None:
        vae.centre.copy_(moments.mean)
    if vae.settings.mean_bias:
        vae.get_parameter("decoder.bias").copy_(vae.likelihood.bias(moments))
        for name, start in vae.likelihood.weights_for(moments).items():
            vae.likelihood_weights[name].copy_(start)
    return vae


def _run_epochs(
    trainer: Trainer,
    checkpoint: folder.Checkpoint,
    training: Items,
    watched: Items,
    out: Path,
    logs: Logs | None,
    progress: bool,
) -> None:
    settings, history = trainer.settings, checkpoint.history

    def since_best() -> int:
        return len(history) - 1 - int(np.argmax([record["elbo"] for record in history]))

    if logs is not None:
        logs.update(history)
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
        if logs is not None:
            trainer.store(checkpoint)
            folder.write_checkpoint(out, checkpoint)
            logs.update(history)
        if progress:
            line = (
                f"epoch {epoch + 1}/{settings.epochs}: held-out ELBO {elbo:.2f} ({seconds:.1f} s)"
            )
            print(line, file=sys.stderr)


def _finish(
    vae: VAE, checkpoint: folder.Checkpoint, training: Items, held_out: Items, out: Path
) -> None:
    if checkpoint.best:
        vae.load_state_dict(checkpoint.best)
    vae.eval()
    if vae.mixture_prior is not None:
        with seeded(vae.settings.seed, device=next(vae.parameters()).device) as rng:
            batches = training.at_most(60_000).batches(batch_size(vae))
            vae.fit_prior(prepare(vae, b, rng) for b in progress_bar(list(batches), "prior"))
    folder.write_tensors(out / folder.WEIGHTS, vae.state_dict())
    draw_run(vae, held_out, checkpoint.history, out)
    table = bounds(vae, held_out, seed=vae.settings.seed)
    metrics = {"elbo": table.elbo.mean(), "bits_per_dim": bits_per_dim(vae, table)}
    sizes = {"items": len(held_out), "epochs": len(checkpoint.history)}
    write_json(out / folder.METRICS, metrics | sizes)
