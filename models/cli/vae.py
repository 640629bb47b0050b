"""`cb-ppl vae`."""

import argparse
import json
from dataclasses import Field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import vae
from ..support.files import (
    all_or_none,
    check_writable,
    protect,
    user_path,
    write_figure,
    write_json,
    write_with,
)
from ..vae.settings import PRECISIONS, RECIPE, ModelSettings, Settings, kind_of
from . import samples
from .options import Commands, add_out, add_reading, command
from .outputs import target, warn_of_outdated

if TYPE_CHECKING:
    import pandas as pd

    from ..vae import Run

_DATA = (
    "digits, mnist, fashion-mnist or cifar10; a folder of images, or of train*.npz and test*.npz; "
    "a .npy or .npz file; or a table"
)
_DEFAULT_FILES = {
    "encode": "latents.csv",
    "reconstruct": "reconstructions.npz",
    "impute": "imputed.csv",
    "score": "scores.csv",
}


class _Values(argparse.Action):
    """Parses `--condition`: one bare value, or NAME=VALUE for each condition."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if len(values) > 1 and not all("=" in value for value in values):
            parser.error("several conditions must each be NAME=VALUE")
        named = dict(value.split("=", 1) for value in values if "=" in value)
        setattr(namespace, self.dest, named or values[0])


def add_parser(commands: Commands) -> None:
    text = "Train and use a variational autoencoder."
    parser = commands.add_parser("vae", help=text, description=text)
    parser.set_defaults(extras=["pyro", "models"])
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    _add_train(command(actions, "train", train))

    on_run = {}
    for run in (sample, evaluate, encode, reconstruct, impute, score):
        parser = command(actions, run.__name__, run)
        on_run[run] = parser
        parser.add_argument("folder", type=user_path, metavar="DIR", help="a run folder")
        parser.add_argument("--corrected", action="store_true", help="apply μ⁻¹ to a Bernoulli run")
        parser.add_argument(
            "--condition", nargs="+", action=_Values, metavar="[NAME=]VALUE", help="for every item"
        )
        if run is not sample:
            count = "?" if run is evaluate else None
            parser.add_argument("data", nargs=count, metavar="DATA", help=_DATA)
            add_reading(parser)
        if run is not evaluate:
            parser.add_argument("--out", type=user_path, metavar="FILE", help="default: inside DIR")
        if run in (evaluate, score):
            parser.add_argument("--draws", type=int, metavar="K", help="importance samples (100)")
    on_run[evaluate].add_argument(
        "--weighted-items", type=int, metavar="N", help="items for the importance-weighted estimate"
    )
    on_run[impute].add_argument("--prob", type=float, metavar="P", help="of the intervals (0.9)")
    on_run[impute].add_argument("--draws", type=int, metavar="N", help="for each item (200)")
    on_run[encode].add_argument("--plot", action="store_true", help="draw the latents as well")
    on_run[sample].add_argument("--count", type=int, metavar="N", help="default: 64")
    on_run[sample].add_argument("--kind", choices=["mean", "parameter", "sample"], help="(mean)")
    on_run[sample].add_argument("--seed", type=int, metavar="N", help="default: 1")


def _add_train(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(
        if_stopped="To go on from the last epoch, repeat the command with --resume."
    )
    parser.add_argument("data", nargs="?", metavar="DATA", help=f"{_DATA} (digits)")
    add_out(parser)
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace a run in DIR")
    parser.add_argument(
        "--init-from", type=user_path, metavar="DIR", help="a finished run to go on from"
    )
    parser.add_argument(
        "--condition", nargs="+", metavar="NAME", help="columns, or 'labels', for both networks"
    )
    parser.add_argument("--factors", nargs="+", metavar="NAME", help="conditions that are labels")
    parser.add_argument("--amounts", nargs="+", metavar="NAME", help="conditions that are amounts")
    add_reading(parser)

    of_model = parser.add_argument_group("the model")
    of_training = parser.add_argument_group("training")
    for option in fields(Settings):
        group = of_model if hasattr(ModelSettings, option.name) else of_training
        flag = "--" + option.name.replace("_", "-")
        group.add_argument(flag, **_flag_options(option))

    group = parser.add_argument_group("hardware and logs")
    group.add_argument("--devices", type=int, metavar="N", help="processes on each node (1)")
    group.add_argument("--nodes", type=int, metavar="N", help="machines (1)")
    group.add_argument("--accelerator", metavar="NAME", help="cpu, cuda or mps (cuda if present)")
    group.add_argument("--precision", choices=PRECISIONS, help="default: 32-true")
    group.add_argument("--compile", action="store_true", help="use torch.compile on the networks")
    group.add_argument("--tensorboard", action="store_true", help="log for TensorBoard too")


def _flag_options(setting: Field) -> dict[str, Any]:
    """Give the keywords of `add_argument` for one field of `Settings`."""
    text = setting.metadata["help"]
    if (default := RECIPE.get(setting.name, setting.default)) is not None:
        text += f" ({default})"
    kind = kind_of(setting)
    valid = setting.metadata["valid"]
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction, "help": text}
    if isinstance(valid, tuple):
        return {"choices": valid, "type": str.lower, "help": text}
    parse = str.lower if kind is str else kind
    metavar = {int: "N", float: "X"}.get(kind, "NAME")
    return {"type": parse, "metavar": metavar, "help": text}


def train(out: Path, data: str | None = None, **options: Any) -> None:
    """Train a VAE."""
    goes_on = "resume" in options or "init_from" in options
    if data is None and not goes_on:
        data = "digits"
    check_writable(out / "settings.json")
    metrics = vae.train(data, out, **options).metrics
    if options.get("devices", 1) * options.get("nodes", 1) > 1:
        from ..vae.training.hardware import is_first_process

        if not is_first_process():
            return
    if "overwrite" in options:
        made_from_it = [*_DEFAULT_FILES.values(), "latents_plot.png", "samples_seed*"]
        warn_of_outdated(out, made_from_it, "cb-ppl vae ACTION")
    bits = f", {metrics['bits_per_dim']:.3f} bits per dimension" if metrics["bits_per_dim"] else ""
    print(f"Held-out ELBO {metrics['elbo']:.2f} nats{bits}. See the pictures in {out}")


def sample(
    folder: Path, out: Path | None = None, corrected: bool = False, seed: int = 1, **options: Any
) -> None:
    """Draw new items, as a picture, as a .npy file and, for a table, as a CSV file."""
    named = target(out, folder / f"samples_seed{seed}.png", samples.SUFFIXES)
    run = vae.load_run(folder, corrected=corrected)
    columns = run._description["columns"]
    paths = samples.files(named, seed, is_table=columns is not None)
    protect(_inputs(run), paths.values())
    samples.write(paths, run.sample(seed=seed, **options), columns)
    print(f"Wrote {' and '.join(map(str, paths.values()))}")


def _inputs(run: "Run", data: str | None = None) -> list[str | Path | None]:
    """List what no output may replace: the data, the training data and the run's own files."""
    from ..vae.storage.folder import FILES

    return [data, run._description["source"], *(run.path / name for name in FILES)]


def evaluate(folder: Path, corrected: bool = False, **options: Any) -> None:
    """Report the normalised ELBO and the paper's other measures."""
    name = "evaluation_corrected.json" if corrected else "evaluation.json"
    out = folder / name
    check_writable(out)
    results = vae.load_run(folder, corrected=corrected).evaluate(**options)
    write_json(out, results)
    print(json.dumps(results, indent=2))


def encode(**options: Any) -> None:
    """Write each item's latent mean to a CSV file."""
    _write_rows("encode", **options)


def reconstruct(**options: Any) -> None:
    """Write each item's reconstruction to a CSV or .npz file."""
    _write_rows("reconstruct", **options)


def impute(**options: Any) -> None:
    """Fill the missing cells, and write the table with an interval for each to a CSV file."""
    _write_rows("impute", **options)


def score(**options: Any) -> None:
    """Write each item's log likelihood to a CSV file; anomalies tend to score low."""
    _write_rows("score", **options)


def _write_rows(
    method: str,
    folder: Path,
    out: Path | None = None,
    corrected: bool = False,
    plot: bool = False,
    **options: Any,
) -> None:
    """Call this method of the run, and write the table that it gives."""
    name = _DEFAULT_FILES[method]
    out = target(out, folder / name, (".csv", ".npz"))
    run = vae.load_run(folder, corrected=corrected)
    protect(_inputs(run, options["data"]), [out])
    picture = out.with_name(f"{out.stem}_plot.png")
    # Only the picture of the default name is taken to be ours.
    if plot and picture.exists() and out.name != name:
        raise FileExistsError(f"{picture} exists. Remove it, or change --out.")

    if method == "impute":
        table, lower, upper = run.impute(**options)
        ends = {"lower": lower, "upper": upper}
    else:
        table = getattr(run, method)(**options)
        ends = {}

    out.parent.mkdir(parents=True, exist_ok=True)
    message = f"Wrote {len(table)} items to {out}"
    with all_or_none():
        if out.suffix.lower() == ".npz":
            row_shape = run.vae.shape if method in ("reconstruct", "impute") else (-1,)
            _write_npz(out, table, ends, row_shape)
        else:
            _write_csv(out, table, ends)
        if plot:
            write_figure(picture, run.plot_latents(**options))
            message += f", and {picture}"
    print(message)


def _write_npz(
    out: Path, table: "pd.DataFrame", ends: dict[str, "pd.DataFrame"], row_shape: tuple[int, ...]
) -> None:
    """Write the table as `data`, beside its rows' `names` and any ends of its intervals."""
    import numpy as np

    parts = {"data": table, **ends}
    arrays: dict[str, Any] = {"names": table.index.to_numpy(str)}
    for key, part in parts.items():
        arrays[key] = part.to_numpy().reshape(len(table), *row_shape)
    write_with(out, lambda file: np.savez(file, **arrays))


def _write_csv(out: Path, table: "pd.DataFrame", ends: dict[str, "pd.DataFrame"]) -> None:
    """Write the table, with any ends of its intervals in further columns."""
    import pandas as pd

    from ..data.tables import write_table

    beside = (part.add_suffix(f"_{end}") for end, part in ends.items())
    write_table(out, pd.concat([table, *beside], axis=1))
