"""The `cb-ppl` command. Each module adds its parser, and loads a framework only when it runs."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

import cb_ppl
from cb_ppl._extras import require

from . import estimate, mixture, paper, predict, regress, vae

__all__ = ["main"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cb-ppl",
        description="Models for data in [0, 1], built on the continuous Bernoulli.",
        epilog="A fit's files replace the earlier ones only once all are written. They keep their "
        "permissions and symbolic links. A killed run may leave a hidden *.partial file, which you "
        "can delete.",
    )
    parser.add_argument("--version", action="version", version=cb_ppl.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (vae, estimate, mixture, regress, predict, paper):
        command.add_parser(commands)
    return parser


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning without the file and the line of code that Python would add."""
    print(f"warning: {message}", file=sys.stderr)


def _in_words(error: OSError) -> str:
    """Return the message without the errno. A library's subclass may have no `strerror`."""
    if not isinstance(error.strerror, str):
        return str(error)
    return f"{error.strerror}: {error.filename}" if error.filename else error.strerror


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    Args:
        argv: the words after `cb-ppl`; by default, those that started this process.

    Returns:
        0, or 1 after bad input, or 130 after Ctrl-C.
    """
    for stream in (sys.stdout, sys.stderr):  # a console in cp1252 has no λ
        if isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape"):
            stream.reconfigure(errors="backslashreplace")
    options = vars(_parser().parse_args(argv))
    run = options.pop("run")
    advice = options.pop("if_stopped", "")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            require(*options.pop("extras", ["models"]))
            run(**options)
        except (ValueError, FloatingPointError, ImportError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        except OSError as error:
            print(f"error: {_in_words(error)}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print(f"\nStopped. {advice}".rstrip(), file=sys.stderr)
            return 130  # 128 + SIGINT, as shells report it
    return 0
