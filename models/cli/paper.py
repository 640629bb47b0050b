"""`cb-ppl paper`."""

from pathlib import Path
from typing import Any

from ..support.files import check_writable, user_path
from .options import Commands, add_out, command


def add_parser(commands: Commands) -> None:
    parser = command(commands, "paper", run)
    parser.epilog = "Finished trials in DIR are reused, if their preset and images match."
    parser.set_defaults(if_stopped="To resume, repeat the command.")
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help="figure1 to figure5, em (or figure6), table1, long, beta, flows, beyond (all)",
    )
    parser.add_argument("--preset", choices=["smoke", "laptop", "full"], help="default: laptop")
    add_out(parser)
    parser.add_argument("--data-dir", type=user_path, metavar="DIR", help="of MNIST and CIFAR-10")
    parser.add_argument(
        "--cifar-dir",
        type=user_path,
        metavar="DIR",
        help="train*.npz and test*.npz, in CIFAR-10's place",
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="trials at once (1)")
    parser.add_argument("--report-only", action="store_true", help="run no trials")


def run(out: Path, **options: Any) -> None:
    """Reproduce the experiments of the continuous Bernoulli paper."""
    check_writable(out / "report.md")
    from ..paper import reproduce

    print(f"Wrote {reproduce(out, **options)}")
