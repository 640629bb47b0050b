"""`train`: from data to a finished run folder, with a checkpoint after each epoch."""

import math
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..data import Items
from ..support.choices import MOST_PROCESSES, check_count
from ..support.files import check_writable, protect, user_path, write_json
from ..support.isolation import seeded
from ..support.messages import warn_of_fit
from . import description, folder, planning
from .autoencoder import OwnDecoder
from .batches import any_weight, batch_size, conditions, hold_out, prepare, survey
from .conditions import stated_kinds
from .description import Description
from .evaluation import bits_per_dim, bounds, warn_if_unlearned
from .folder import Logs
from .hardware import connect
from .pictures import draw_run
from .pyro import VAE
from .run import Run, build, load_run
from .starting import start
from .trainer import Trainer

_ITEMS_FOR_THE_PRIOR = 60_000
"""That is all of MNIST, and 1,500 items for each of the prior's 40 components."""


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
    encoder: nn.Module | None = None,
    decoder: OwnDecoder | None = None,
    condition: Any = None,
    init_from: str | Path | None = None,
    factors: Sequence[str] = (),
    amounts: Sequence[str] = (),
    **options: Any,
) -> Run:
    """Train a VAE, with a checkpoint after every epoch, and return the finished run.

    The optimiser is AdamW, with Muon for the hierarchy's matrices. The learning rate warms up and
    then falls as a cosine, and gradients are clipped to a norm of 1. The same seed gives the same
    weights on the same machine, with the same numbers of threads and processes.

    Args:
        data: anything that `cb_models.data.load_data` takes.
        out: the run folder.
        resume: go on from the folder's checkpoint, with its settings, to the weights of an unbroken
            run. The data must be unchanged. A `Dataset`'s random transforms must draw from torch's
            generator, as torchvision's do.
        overwrite: replace the folder's run. That stays intact until the new one has a checkpoint,
            so the disk needs room for both. If you stop before then, repeat `overwrite`.
        devices, nodes, accelerator, precision: the hardware. By default CUDA is used if present,
            and Apple's GPU only if named. Several processes, or a precision other than `32-true`,
            need the extra `lightning`, which starts your script again for each process. In a SLURM
            job on one node, `srun`'s tasks are the processes only if `devices` is their number.
        compile: use `torch.compile` on the networks. It does not pay on a CPU.
        tensorboard: log for TensorBoard, which you install yourself, as well as to a CSV file.
        encoder, decoder: your own networks, as for `VAE`. They are trained in place; pass them
            again to resume. Items of any shape are allowed. Images reach the networks as
            (height, width) or (height, width, 3), unless the encoder runs only on the data's own
            shape, or `keep_shape=True`. Your encoder's input is not centred unless you ask. A
            decoder module returns a CB's plain logits, unless you name a likelihood. A function
            from the number of outputs to a module also works with `auto`, and a CB's outputs then
            pass through `sinh_link`, unless `link="identity"`.
        condition: an extra input of both networks: `"labels"`, the names of a table's columns, or
            an array or a data frame with a row for each item.
        init_from: a finished run's folder, whose weights, data and settings are the start. With
            another likelihood, the encoder and the decoder's hidden layers are kept. So are the
            outputs that mean the same, such as the logit from `cb` to `cobin`, and within one
            family the learned bins and orders. A layer of your own decoder is kept if it has its
            old shape, and a last layer only if all outputs mean the same.
        factors, amounts: the conditions to encode one-hot, and those to standardise. An array's
            columns are named "0", "1" and so on. By default text, dates, booleans, digits with
            leading zeros and integers with at most 32 distinct values are factors, with at most
            1,000 labels. To use a date as a number, give it as a count of days.
        **options: fields of `Settings`, and the options of `load_data`. A new run defaults to
            `likelihood="auto"`, `prior="mixture"`, `centre=True` and `learning_rate=0.004`. It has
            30 epochs, or on small data enough for 1,000 steps, up to 300. A table with missing
            cells gets `dropout=0.1`, unless you give the epochs.

    Returns:
        The `Run`, as `load_run` would open it.

    Raises:
        FileExistsError: if `out` holds a run and you neither resume nor overwrite; if another
            training is writing to it; or if it holds other files with the names of a run's.
        OSError: if `out` cannot be written.
        ValueError: if the data or an option is bad, or differs from that of the run to resume.
        FloatingPointError: if the loss is not finite. The last checkpoint is kept.

    >>> run = train("digits", "runs/digits", epochs=2, hidden_dim=32, progress=False)
    >>> sorted(run.metrics)
    ['bits_per_dim', 'elbo', 'epochs', 'items']
    """
    out = user_path(out)
    own = {"encoder": encoder, "decoder": decoder}
    earlier = None if init_from is None else user_path(init_from)
    kinds = stated_kinds(factors, amounts)
    for name in (description.FILE, folder.LOG):  # one file of each folder
        check_writable(out / name)
    folder.recover(out)
    stored = _run_to_resume(out, resume, overwrite)
    if resume and not stored and data is None and init_from is None:
        raise FileNotFoundError(f"{out} holds no run to resume. Check --out, or give the data.")
    inputs = [data, earlier and earlier / description.FILE]
    protect(inputs, [] if stored else [out / name for name in folder.FILES])
    check_count("devices", devices, 1, MOST_PROCESSES)
    if tensorboard and not find_spec("tensorboard"):
        raise ModuleNotFoundError("To log for TensorBoard, run: pip install tensorboard")
    fabric = connect(accelerator, devices, nodes, precision)

    with seeded(0):  # a dataset's random transforms must not advance the caller's generator
        if stored:
            plan = planning.describe_resumed(stored, data, condition, kinds, options)
        elif earlier is not None:
            plan = planning.describe_continued(earlier, data, condition, kinds, options)
        else:
            given = {name: module for name, module in own.items() if module is not None}
            plan = planning.describe_new(data, condition, kinds, given, options)
    dataset, described, tally = plan
    described["hardware"] = {"processes": devices * nodes, "precision": precision}
    if stored and stored["hardware"] != described["hardware"]:
        warn_of_fit(
            f"The run began with {stored['hardware']}, so it will not end exactly as it would have."
        )

    vae = build(described, own)
    if compile and vae.is_hierarchical:
        raise ValueError("The hierarchical network takes no `compile`. Use --network dense.")
    is_first = fabric.is_global_zero
    training, validation = hold_out(dataset, vae.settings)
    if not (stored and (out / folder.CHECKPOINT).exists()):
        tally = tally or survey(training, vae.settings, vae.likelihood.discrete)
        remarks = start(vae, dataset, training, tally, described)
        if remarks and progress and is_first and not stored:
            print(*remarks, sep="\n", file=sys.stderr)

    with ExitStack() as held:
        if is_first:
            held.enter_context(folder.sole_writer(out))
            if _run_to_resume(out, resume, overwrite) != stored:  # while the data was checked
                raise FileExistsError(f"Another training has written to {out} meanwhile.")
        held.enter_context(seeded(0))
        if devices * nodes > 1:  # DDP compares even the meaningless strides of axes of size 1
            held.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", r"(?s)Grad strides.*grad\.sizes\(\) = [^\]]*\b1\b")
        checkpoint = folder.read_checkpoint(out) if stored else None
        fabric.launch()

        continued = described["init_from"] is not None
        writes = fabric.is_global_zero  # only the launch settles each process's rank
        if accelerator == "auto" and progress and writes:
            print(f"Training on {fabric.device}; --accelerator chooses another.", file=sys.stderr)
        trainer = Trainer(vae, fabric, compile, continued)
        if compile and fabric.device.type == "cpu":
            warn_of_fit(
                "compile will not pay on a CPU: it takes a minute, and steps get no faster."
            )
        if checkpoint is not None:
            trainer.restore(checkpoint)
        checkpoint = checkpoint or folder.Checkpoint()
        successor = described if not stored and folder.holds_run(out) else None
        if writes and not stored and not successor:
            description.write(out / description.FILE, described)
        logs = held.enter_context(closing(Logs(out, tensorboard))) if writes else None
        _run_epochs(
            trainer, checkpoint, training, validation, out, successor, logs, progress and writes
        )
        if writes:
            _finish(vae, checkpoint, training, dataset.test or validation, out)
            if not continued:
                warn_if_unlearned(
                    vae, dataset.test or validation, len(checkpoint.history), len(training)
                )
        fabric.barrier()
        return load_run(out, encoder=encoder, decoder=decoder)


def _run_to_resume(out: Path, resume: bool, overwrite: bool) -> Description | None:
    """Return the description of the run to resume, or check that a new one may be written."""
    if resume and overwrite:
        raise ValueError("Choose either to resume or to overwrite.")
    if resume and (out / description.FILE).exists():
        return description.read(out)
    if not folder.holds_run(out):
        folder.check_free(out)
    elif not overwrite:
        raise FileExistsError(f"{out} already holds a run. Add --resume or --overwrite.")
    return None


def _run_epochs(
    trainer: Trainer,
    checkpoint: folder.Checkpoint,
    training: Items,
    validation: Items,
    out: Path,
    successor: Description | None,
    logs: Logs | None,
    progress: bool,
) -> None:
    """Train the epochs that the checkpoint lacks. Only a process that has `logs` writes.

    If this run replaces another, `successor` describes it, and is stored after the first epoch.
    """
    settings = trainer.settings
    history = checkpoint.history

    def since_best() -> int:
        best = int(np.argmax([record["elbo"] for record in history]))
        return len(history) - 1 - best

    if logs is not None:
        logs.update(history)
    for epoch in range(len(history), settings.epochs):
        if history and since_best() == settings.patience:
            break
        began = time.perf_counter()
        loss = trainer.epoch(training, epoch, progress)
        held_out = trainer.held_out(validation)
        elbo = held_out["elbo"]
        if not math.isfinite(loss + elbo):
            kept = "The earlier run is kept. " if successor else ""
            if epoch:
                kept = f"The checkpoint of epoch {epoch} is kept. "
            raise FloatingPointError(
                f"The loss is not finite in epoch {epoch + 1}. {kept}"
                "Try a lower --learning-rate, or --max-logit."
            )
        seconds = time.perf_counter() - began
        history.append({"epoch": epoch + 1, "loss": loss, **held_out, "seconds": seconds})
        if settings.patience and since_best() == 0:
            checkpoint.best = {k: v.clone() for k, v in trainer.vae.state_dict().items()}
        if logs is not None:
            trainer.store(checkpoint)
            if successor and not epoch:
                folder.replace_run(out, successor, checkpoint)
            else:
                folder.write_checkpoint(out, checkpoint)
            logs.update(history)
        if progress:
            label = f"epoch {epoch + 1}/{settings.epochs}"
            print(f"{label}: held-out ELBO {elbo:.2f} ({seconds:.1f} s)", file=sys.stderr)


def _finish(
    vae: VAE, checkpoint: folder.Checkpoint, training: Items, held_out: Items, out: Path
) -> None:
    """Fit the prior, and write the weights, the pictures, and last of all the metrics."""
    if checkpoint.best:
        vae.load_state_dict(checkpoint.best)
    vae.eval()
    if vae.mixture_prior is not None:
        # A separate key: evaluating the prior on the noise it was fitted to would flatter it.
        with seeded(vae.settings.seed, 0, 0, 2, device=any_weight(vae).device) as rng:
            batches = training.at_most(_ITEMS_FOR_THE_PRIOR).batches(batch_size(vae))
            vae.fit_prior((prepare(vae, batch, rng), conditions(vae, batch)) for batch in batches)
    folder.write_tensors(out / folder.WEIGHTS, vae.state_dict())
    draw_run(vae, held_out, checkpoint.history, out)
    table = bounds(vae, held_out, seed=vae.settings.seed)
    metrics = {"elbo": table.elbo.mean(), "bits_per_dim": bits_per_dim(vae, table)}
    sizes = {"items": len(held_out), "epochs": len(checkpoint.history)}
    write_json(out / folder.METRICS, metrics | sizes)
