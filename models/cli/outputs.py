"""Where a command writes, and the record of which command wrote each file of a folder.

A command replaces only the file that the user names or its own earlier results, and never an input.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from ..support import choices
from ..support.files import (
    all_or_none,
    check_writable,
    digest,
    protect,
    read_versioned,
    write_json,
)
from ..support.messages import listing, warn_of_data

RECORD = ".cb-ppl-files.json"
_FORMAT = "cb-ppl written files"
_VERSION = 1
FIT_FOLDERS = ("", *(f"{family}/" for family in choices.REGRESSION_FAMILIES))
"""Where `regress` puts a fit: in the folder itself, or in one for each family."""

_OF_A_FIT = (
    *("regression.json", "regression_data.parquet", "posterior.nc"),
    *("report.txt", "summary.csv", "tests.csv", "means.csv", "contrasts.csv", "effects.csv"),
    *("check.png", "residuals.png", "map.png", "effect_[0-9]*_*.png"),
)
_OF_REGRESS = [folder + name for folder in FIT_FOLDERS for name in _OF_A_FIT]
PATTERNS = {
    "estimate": ["posterior.nc", "fit.png"],
    "mixture": ["assignments.csv", "mixture.json", "components.png", "bic.csv", "posterior.nc"],
    "regress": ["comparison.csv", *_OF_REGRESS],
}
"""All that each command may write. A record that names any other file has no effect on it."""


class Entry(NamedTuple):
    """What the record holds of one file."""

    command: str
    sha256: str | None
    """The file's hash. It is None during the writing, and so after a run that was killed there."""
    adopted: bool = False
    """Some stored records have it for a file that may be replaced, but never removed."""


def target(out: Path | None, default: Path, suffixes: Collection[str] = ()) -> Path:
    """Return the file that --out names, and check that it is writable and has one of the suffixes.

    A folder, or a path with no suffix, gets the default name.
    """
    if out is None:
        out = default
    elif out.is_dir() or not out.suffix:
        out = out / default.name
    if suffixes and out.suffix.lower() not in suffixes:
        raise ValueError(f"--out must be a folder, or a {' or '.join(suffixes)} file, not {out}.")
    check_writable(out)
    return out


def warn_of_outdated(out: Path, patterns: Iterable[str], command: str) -> None:
    """Warn of files that another command made from the model that has just been replaced."""
    if names := _matching(out, patterns):
        warn_of_data(
            f"{out} still holds {listing(names)}, from the model that was there before. "
            f"Run `{command}` again, or remove what you no longer need."
        )


class Results:
    """A folder of results, with a record of the files that a command wrote there.

    A run claims its files before it works, writes them, and then removes those of the earlier
    run that it did not write again. Any other file with the name of a result is an error if this
    run would write it, and otherwise stays, with a warning.

    Args:
        out: the folder.
        command: the name of the command.
        inputs: what the command reads.
    """

    def __init__(self, out: Path, command: str, inputs: Iterable[str | Path]) -> None:
        check_writable(out / RECORD)
        self.out = out
        self.command = command
        self.inputs = list(inputs)
        self._claimed: Collection[str] = ()

    def claim(self, names: Collection[str]) -> None:
        """Stop if one of these files cannot be written, or is not ours to replace."""
        self._claimed = names
        stale = self._stale(names)
        protect(self.inputs, [self.out / name for name in (*names, *stale)])
        owners = _owners(self.out)
        for name in names:
            path = self.out / name
            check_writable(path)
            owner = owners.get(name)
            if path.exists() and owner != self.command:
                raise FileExistsError(self._conflict(path, owner))
        alike = _matching(self.out, PATTERNS[self.command])
        if others := [name for name in alike if name not in (*names, *stale)]:
            warn_of_data(
                f"{self.out} also holds {listing(others)}, which this run neither writes nor "
                "removes. To keep its results apart from other files, change --out."
            )

    def _conflict(self, path: Path, owner: str | None) -> str:
        if owner is not None:
            return f"{path} belongs to a run of `{owner}`, and would be lost. Change --out."
        return (
            f"{path} was not written by `{self.command}`, or has been changed since, and would be "
            "lost. Move it, or change --out."
        )

    @contextmanager
    def writing(self, names: Collection[str]) -> Iterator[None]:
        """Replace these claimed files together. They are ours even if the run is stopped here."""
        for name in names:
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
        has_earlier = any((self.out / name).exists() for name in names)
        entries = read_record(self.out)
        unfinished = dict.fromkeys(names, Entry(self.command, sha256=None))
        with suppress(OSError):  # the next write reports a full disk, by a name that the user knows
            write_record(self.out, entries | unfinished)
        try:
            # With no earlier result to keep, a failed plot must not cost the fit before it.
            with all_or_none() if has_earlier else nullcontext():
                yield
        except BaseException:
            with suppress(OSError):
                self._record(names)
            raise
        self._record(names)

    def _record(self, names: Collection[str]) -> None:
        """Record these files as they are now. A name with no file stays free for the user."""
        entries = self._entries_without(names)
        for name in names:
            if (self.out / name).is_file():
                entries[name] = Entry(self.command, digest(self.out / name))
        write_record(self.out, entries)

    def _entries_without(self, names: Collection[str]) -> dict[str, Entry]:
        return {name: entry for name, entry in read_record(self.out).items() if name not in names}

    def _stale(self, kept: Collection[str]) -> list[str]:
        """List this command's other files that are unchanged, and not behind a symbolic link."""
        entries = read_record(self.out)
        return [
            name
            for name in _matching(self.out, PATTERNS[self.command])
            if name not in kept
            and _is_unchanged(self.out / name, entries.get(name))
            and entries[name].command == self.command
            and not entries[name].adopted
            and (self.out / name).resolve() == self.out.resolve() / name
        ]

    def remove_stale(self) -> None:
        """Remove what an earlier run wrote and this one did not, so the folder holds one run."""
        stale = self._stale(self._claimed)
        for name in stale:
            (self.out / name).unlink()
        for folder in {(self.out / name).parent for name in stale} - {self.out}:
            if not any(folder.iterdir()):
                folder.rmdir()
        if stale:
            write_record(self.out, self._entries_without(stale))


def _matching(out: Path, patterns: Iterable[str]) -> list[str]:
    """List the names of the folder's files that match these patterns."""
    paths = {path for pattern in patterns for path in out.glob(pattern) if path.is_file()}
    return sorted(path.relative_to(out).as_posix() for path in paths)


def read_record(out: Path) -> dict[str, Entry]:
    """Read the folder's record, which is empty if it has none."""
    if not (out / RECORD).exists():
        return {}
    remedy = "Change --out, or delete it and the earlier results."
    try:
        files = read_versioned(out / RECORD, _FORMAT, _VERSION)["files"]
        return {name: Entry(**entry) for name, entry in files.items()}
    except ValueError as error:
        raise ValueError(f"{error} {remedy}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{out / RECORD} is damaged. {remedy}") from error


def write_record(out: Path, entries: dict[str, Entry]) -> None:
    files = {name: entry._asdict() for name, entry in sorted(entries.items())}
    write_json(out / RECORD, {"format": _FORMAT, "version": _VERSION, "files": files})


def _is_unchanged(path: Path, entry: Entry | None) -> bool:
    """True if a file is still the one that was recorded."""
    return entry is not None and path.is_file() and entry.sha256 == digest(path)


def _owners(out: Path) -> dict[str, str]:
    """Return the command that each file belongs to. A file that is not listed is the user's."""
    entries = read_record(out)
    every_pattern = {pattern for patterns in PATTERNS.values() for pattern in patterns}
    return {
        name: entry.command
        for name in _matching(out, every_pattern)
        if (entry := entries.get(name))
        and (entry.sha256 is None or _is_unchanged(out / name, entry))
    }
