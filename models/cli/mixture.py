"""`cb-ppl mixture`."""

import argparse
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cb_ppl._extras import require

from ..support import choices
from ..support.choices import DATA_OPTIONS, take
from ..support.files import write_figure
from ..support.messages import listing
from .options import Commands, add_inference, add_out, add_reading, command, show
from .outputs import Results

if TYPE_CHECKING:
    import pandas as pd

    from ..data import Items
    from ..mixture import CBMixture
    from ..mixture.rows import Rows

_MAX_VALUES = 2**30
"""The most values that are read into this process's memory, where as float32 they take 4 GiB."""


def _counts(text: str) -> range:
    """Parse a count such as 3, or a range that includes both limits: 2-8, 2:8 or 2..8."""
    if match := re.fullmatch(r"(\d+)(?:(?:-|:|\.\.)(\d+))?", text):
        first = int(match[1])
        last = int(match[2] or first)
        if 1 <= first <= last:
            return range(first, last + 1)
    raise argparse.ArgumentTypeError(f"{text!r} is not a count such as 3, or a range such as 2-8")


def add_parser(commands: Commands) -> None:
    parser = command(commands, "mixture", run)
    parser.add_argument("data", metavar="DATA", help="a table, a NumPy file, images or a named set")
    parser.add_argument(
        "--components", type=_counts, metavar="K", required=True, help="3, or 2-8 to choose by BIC"
    )
    parser.add_argument(
        "--max-logit",
        type=float,
        metavar="A",
        help="cap on |logit| (none, unless a column is all 0 or all 1)",
    )
    families = choices.MIXTURE_FAMILIES
    summaries = (f"{name} {summary}" for name, summary in families.items())
    parser.add_argument(
        "--likelihood",
        type=str.lower,
        choices=["auto", *families],
        help=f"auto takes cb or beta by BIC, inflated if needed; {'; '.join(summaries)} (auto)",
    )
    parser.add_argument("--n-init", type=int, metavar="N", help="starts of EM (10)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, for EM")
    add_out(parser)
    add_inference(parser, choices.MIXTURE_METHODS, "em")
    add_reading(parser)


def run(data: str, out: Path, scheduler: str | None = None, **options: Any) -> None:
    """Cluster rows or images with a mixture of continuous Bernoullis or betas."""
    import pandas as pd

    from ..data import load_data

    results = Results(out, "mixture", [data])
    results.claim(_files(options["components"], options.get("method", "em")))
    items = load_data(data, **take(options, DATA_OPTIONS)).train
    if scheduler is not None:
        require("dask")
        from ..mixture.dask import on_cluster

        with on_cluster(items, scheduler) as rows:
            _fit(rows, items, results, **options)
    elif len(items) * math.prod(items.shape) > _MAX_VALUES:
        raise ValueError(
            f"{data} has over {_MAX_VALUES:,} values: give the --scheduler of a cluster."
        )
    else:
        x = pd.DataFrame(items.read(), items.names, items.columns, copy=False)
        _fit(x, items, results, **options)
    print(f"Wrote the assignments, the parameters and a picture to {out}")


def _files(components: range, method: str) -> list[str]:
    """Name all the files that a run with these options writes."""
    names = ["assignments.csv", "mixture.json", "components.png"]
    if len(components) > 1:
        names.append("bic.csv")
    if method != "em":
        names.append("posterior.nc")
    return names


def _fit(
    x: "pd.DataFrame | Rows",
    items: "Items",
    results: Results,
    components: range,
    method: str = "em",
    seed: int = 0,
    **options: Any,
) -> None:
    """Fit the items, whose values are `x`, and write and print the results."""
    import pandas as pd

    from ..data.tables import write_table
    from ..mixture import CBMixture, plot_components
    from ..mixture.estimator import choose_components

    mixture = CBMixture(components[0], random_state=seed, **options)
    bic = None
    if len(components) > 1:
        bic = choose_components(mixture, x, components)
        mixture.set_params(n_components=components[bic.argmin()])
    mixture.set_params(method=method).fit(x)

    assignments = _assignments(mixture, x, items)
    with results.writing(_files(components, method)):
        write_table(results.out / "assignments.csv", assignments)
        mixture.save(results.out / "mixture.json")
        write_figure(results.out / "components.png", plot_components(mixture, items.shape))
        if method != "em":
            from ..inference import arviz

            arviz.write(mixture.idata_, results.out / "posterior.nc")
        if bic is not None:
            write_table(results.out / "bic.csv", bic.to_frame())
    results.remove_stale()

    if items.columns:
        print(f"Fitted {len(items.columns)} columns: {listing(items.columns)}")
    if bic is not None:
        show(bic.to_frame())
        if mixture.n_components == components[-1]:
            print("The BIC is lowest at the end of the range, so more components may fit better.")
    print(
        f"{mixture.n_components} components; likelihood {mixture.likelihood_}; "
        f"mean log density {assignments.log_density.mean():.5g}"
    )
    sizes = assignments.component.value_counts()
    summary = pd.DataFrame({"weight": mixture.weights_}).assign(rows=sizes)
    show(summary.fillna(0))  # a component may be no row's most probable one


def _assignments(mixture: "CBMixture", x: "pd.DataFrame | Rows", items: "Items") -> "pd.DataFrame":
    """Tabulate each item's most probable component, its log density and its probabilities."""
    import pandas as pd

    probabilities = pd.DataFrame(mixture.predict_proba(x), items.names).rename_axis("name")
    assignments = probabilities.add_prefix("probability_")
    assignments.insert(0, "component", probabilities.idxmax(axis=1))
    assignments.insert(1, "log_density", mixture.score_samples(x))
    return assignments
