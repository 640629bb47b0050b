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
    digest,
    protect,
    user_path,
    write_figure,
    write_json,
    write_with,
)
from ..support.messages import warn_of_data
from ..vae.settings import PRECISIONS, RECIPE, ModelSettings, Settings, kind_of
from .options import Commands, add_out, add_reading, command
from .outputs import target, warn_of_outdated

if TYPE_CHECKING:
    import numpy as np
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
_SAMPLE_SUFFIXES = ".png", ".npy", ".csv"
_HASH_KEYS = {".npy": "cb-ppl samples", ".csv": "cb-ppl table"}
"""The samples' picture stores the hashes of their other files under these keys."""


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
    on_run[sample].epilog = (
        "The other files with the stem of --out never replace a file of yours, unless it has a "
        "default name such as samples_seed1.npy."
    )
    on_run[evaluate].epilog = "With --corrected it writes evaluation_corrected.json."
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
        if_stopped="To continue from the last epoch, repeat the command with --resume."
    )
    parser.add_argument("data", nargs="?", metavar="DATA", help=f"{_DATA} (digits)")
    add_out(parser)
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace a run in DIR")
    parser.add_argument(
        "--init-from", type=user_path, metavar="DIR", help="a finished run to start from"
    )
    parser.add_argument(
        "--condition", nargs="+", metavar="NAME", help="columns, or 'labels', for both networks"
    )
    parser.add_argument("--factors", nargs="+", metavar="NAME", help="conditions that are labels")
    parser.add_argument("--amounts", nargs="+", metavar="NAME", help="conditions that are numeric")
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
    """Return the keywords of `add_argument` for one field of `Settings`."""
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
    continues = "resume" in options or "init_from" in options
    if data is None and not continues:
        data = "digits"
    check_writable(out / "settings.json")
    metrics = vae.train(data, out, **options).metrics
    if options.get("devices", 1) * options.get("nodes", 1) > 1:
        from ..vae.hardware import is_first_process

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
    named = target(out, folder / f"samples_seed{seed}.png", _SAMPLE_SUFFIXES)
    run = vae.load_run(folder, corrected=corrected)
    columns = run._description["columns"]
    paths = _sample_files(named, seed, is_table=columns is not None)
    protect(_inputs(run), paths.values())
    _write_samples(paths, run.sample(seed=seed, **options), columns)
    print(f"Wrote {' and '.join(map(str, paths.values()))}")


def _inputs(run: "Run", data: str | None = None) -> list[str | Path | None]:
    """List what no output may replace: the data, the training data and the run's own files."""
    from ..vae.folder import FILES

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
    """Call this method of the run, and write the table that it returns."""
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
        bounds = {"lower": lower, "upper": upper}
    else:
        table = getattr(run, method)(**options)
        bounds = {}

    out.parent.mkdir(parents=True, exist_ok=True)
    message = f"Wrote {len(table)} items to {out}"
    with all_or_none():
        if out.suffix.lower() == ".npz":
            row_shape = run.vae.shape if method in ("reconstruct", "impute") else (-1,)
            _write_npz(out, table, bounds, row_shape)
        else:
            _write_csv(out, table, bounds)
        if plot:
            write_figure(picture, run.plot_latents(**options))
            message += f", and {picture}"
    print(message)


def _write_npz(
    out: Path, table: "pd.DataFrame", bounds: dict[str, "pd.DataFrame"], row_shape: tuple[int, ...]
) -> None:
    """Write the table as `data`, beside its rows' `names` and any bounds of its intervals."""
    import numpy as np

    parts = {"data": table, **bounds}
    arrays: dict[str, Any] = {"names": table.index.to_numpy(str)}
    for key, part in parts.items():
        arrays[key] = part.to_numpy().reshape(len(table), *row_shape)
    write_with(out, lambda file: np.savez(file, **arrays))


def _write_csv(out: Path, table: "pd.DataFrame", bounds: dict[str, "pd.DataFrame"]) -> None:
    """Write the table, with any bounds of its intervals in further columns."""
    import pandas as pd

    from ..data.tables import write_table

    beside = (part.add_suffix(f"_{name}") for name, part in bounds.items())
    write_table(out, pd.concat([table, *beside], axis=1))


def _sample_files(named: Path, seed: int, is_table: bool) -> dict[str, Path]:
    """Return the named file and the others of its stem, by suffix. Skip any of the user's own."""
    suffixes = _SAMPLE_SUFFIXES if is_table else (".png", ".npy")
    paths = {suffix: named.with_suffix(suffix) for suffix in suffixes}
    ours = _written_together(named)
    if named.stem == f"samples_seed{seed}":
        ours |= {".png", ".npy"}  # the default names are always ours
    for suffix, path in list(paths.items()):
        if suffix != named.suffix.lower() and suffix not in ours and path.exists():
            warn_of_data(f"{path} exists and was not named, so it is left as it is.")
            del paths[suffix]
    paths[named.suffix.lower()] = named
    for path in paths.values():
        check_writable(path)
    return paths


def _written_together(named: Path) -> set[str]:
    """Return the suffixes of our picture of this stem, and of the files whose hashes it holds."""
    picture = named.with_suffix(".png")
    content = picture.read_bytes() if picture.is_file() else b""
    suffixes = set()
    for suffix, key in _HASH_KEYS.items():
        path = named.with_suffix(suffix)
        # A PNG stores a text as its key, a zero byte and its value.
        if path.is_file() and f"{key}\0{digest(path)}".encode() in content:
            suffixes |= {".png", suffix}
    return suffixes


def _write_samples(
    paths: dict[str, Path], samples: "np.ndarray", columns: list[str] | None
) -> None:
    """Write the files, and the picture last, since it holds the hashes of the others."""
    import numpy as np
    import pandas as pd

    from ..data.tables import write_table
    from ..vae.pictures import samples_figure

    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    if ".npy" in paths:
        write_with(paths[".npy"], lambda buffer: np.save(buffer, samples))
    if ".csv" in paths:
        table = pd.DataFrame(samples.reshape(len(samples), -1), columns=columns)
        write_table(paths[".csv"], table, index=False)
    if ".png" in paths:
        hashes = {
            key: digest(paths[suffix]) for suffix, key in _HASH_KEYS.items() if suffix in paths
        }
        write_figure(paths[".png"], samples_figure(samples, columns), metadata=hashes)
