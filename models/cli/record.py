"""Which command wrote each file of an output folder."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..support import choices
from ..support.files import digest, read_json, read_versioned, write_json

FILE = ".cb-ppl-files.json"
FORMAT = "cb-ppl written files"
VERSION = 1
FIT_FOLDERS = ("", *(f"{family}/" for family in choices.REGRESSION_FAMILIES))
"""Where `regress` puts a fit: in the folder itself, or in one for each family."""

_SAVED_FIT = "regression.json", "regression_data.parquet", "posterior.nc"
_REPORT = "summary.csv", "check.png", "residuals.png", "effects.csv", "map.png"
_OF_A_FIT = *_SAVED_FIT, *_REPORT, "effect_[0-9]*_*.png"
_ALWAYS_RECORDED = "report.txt", "tests.csv", "means.csv", "contrasts.csv"
"""No release wrote these without a record, so one that has none is the user's."""
_OF_REGRESS = [folder + name for folder in FIT_FOLDERS for name in (*_OF_A_FIT, *_ALWAYS_RECORDED)]
PATTERNS = {
    "estimate": ["posterior.nc", "fit.png"],
    "mixture": ["assignments.csv", "mixture.json", "components.png", "bic.csv", "posterior.nc"],
    "regress": ["comparison.csv", *_OF_REGRESS],
}
"""All that each command may write. No other name is looked up, so a record cannot lead astray."""


class Entry(NamedTuple):
    """What the record holds of one file."""

    command: str
    sha256: str | None
    """The file's hash. It is None during the writing, and so after a run that was killed there."""
    adopted: bool = False
    """Whether it is only known by its name, from a run with no record. It is then never removed."""


def present(out: Path, patterns: Iterable[str]) -> list[str]:
    """List the names of the folder's files that match these patterns."""
    paths = {path for pattern in patterns for path in out.glob(pattern) if path.is_file()}
    return sorted(path.relative_to(out).as_posix() for path in paths)


def read(out: Path) -> dict[str, Entry]:
    """Read the folder's record, which is empty if it has none."""
    if not (out / FILE).exists():
        return {}
    remedy = "Without that file no earlier result is removed: delete it, or change --out."
    try:
        files = read_versioned(out / FILE, FORMAT, VERSION)["files"]
        return {name: Entry(**entry) for name, entry in files.items()}
    except ValueError as error:
        raise ValueError(f"{error} {remedy}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{out / FILE} is damaged. {remedy}") from error


def write(out: Path, entries: dict[str, Entry]) -> None:
    files = {name: entry._asdict() for name, entry in sorted(entries.items())}
    write_json(out / FILE, {"format": FORMAT, "version": VERSION, "files": files})


def is_unchanged(path: Path, entry: Entry | None) -> bool:
    """Tell whether a file is still the one that was recorded."""
    return entry is not None and path.is_file() and entry.sha256 == digest(path)


def authors(out: Path) -> dict[str, str]:
    """Give the command that each file belongs to. A file that is not listed is the user's."""
    entries = read(out)
    recorded = {}
    every_pattern = {pattern for patterns in PATTERNS.values() for pattern in patterns}
    for name in present(out, every_pattern):
        entry = entries.get(name)
        if entry and (entry.sha256 is None or is_unchanged(out / name, entry)):
            recorded[name] = entry.command
    by_signs = _by_signs(out, entries)
    in_python = _saved_in_python(out, known=by_signs | recorded)
    return by_signs | in_python | recorded


def with_adopted(out: Path) -> dict[str, Entry]:
    """Give the record, with the files of unrecorded runs, whose signs a new one would hide."""
    entries = read(out)
    unrecorded = {name: command for name, command in authors(out).items() if name not in entries}
    return entries | {
        name: Entry(command, digest(out / name), adopted=True)
        for name, command in unrecorded.items()
        if command in PATTERNS and (out / name).is_file()
    }


def _by_signs(out: Path, entries: dict[str, Entry]) -> dict[str, str]:
    """Find the authors of runs with no record, by the files that each command always writes."""

    def has(*names: str) -> bool:
        return all(name not in entries and (out / name).is_file() for name in names)

    found: dict[str, str] = {}
    if has(*PATTERNS["estimate"]):
        found |= dict.fromkeys(PATTERNS["estimate"], "estimate")
    if has("mixture.json", "assignments.csv"):
        names = list(PATTERNS["mixture"])
        if not _was_sampled(out):
            names.remove("posterior.nc")
        found |= dict.fromkeys(names, "mixture")
    for folder in FIT_FOLDERS:
        if has(folder + "regression.json", folder + "summary.csv", folder + "check.png"):
            names = present(out, [folder + name for name in _OF_A_FIT])
            if folder:  # a family has its own folder only where several were compared
                names.append("comparison.csv")
            found |= dict.fromkeys(names, "regress")
    return {name: command for name, command in found.items() if name not in entries}


def _was_sampled(out: Path) -> bool:
    """Tell whether the folder's mixture has a posterior, which one by EM has not."""
    with suppress(ValueError, KeyError, TypeError):
        return read_json(out / "mixture.json")["options"]["method"] != "em"
    return False


def _saved_in_python(out: Path, known: dict[str, str]) -> dict[str, str]:
    """Find the files of `Regression.save`, which writes no record. No command replaces them."""
    models = present(out, [folder + "regression.json" for folder in FIT_FOLDERS])
    folders = [name.removesuffix("regression.json") for name in models if name not in known]
    return {folder + name: "Regression.save" for folder in folders for name in _SAVED_FIT}
