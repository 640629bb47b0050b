"""Where a command writes. It replaces the named file or its own earlier ones, and no input."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from ..support.files import all_or_none, check_writable, digest, protect
from ..support.messages import listing, warn_of_data
from . import record


def target(out: Path | None, default: Path, suffixes: Collection[str] = ()) -> Path:
    """Give the file that --out names, and check that it is writable and has one of the suffixes.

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
    """Tell of what another command made from the model that this one has replaced."""
    if names := record.present(out, patterns):
        warn_of_data(
            f"{out} still holds {listing(names)}, from the model that was there before. "
            f"Run `{command}` again, or remove what you no longer need."
        )


class Results:
    """A folder of results, with a record of the files that a command wrote there.

    A run claims its files before it works, writes them, and then removes those of the earlier
    run that it did not write again.

    Args:
        out: the folder.
        command: the name of the command.
        inputs: what the command reads.
    """

    def __init__(self, out: Path, command: str, inputs: Iterable[str | Path]) -> None:
        check_writable(out / record.FILE)
        self.out = out
        self.command = command
        self.inputs = list(inputs)
        self._claimed: Collection[str] = ()

    def claim(self, names: Collection[str]) -> None:
        """Refuse to go on if one of these files cannot be written, or is not ours to replace."""
        self._claimed = names
        stale = self._stale(names)
        protect(self.inputs, [self.out / name for name in (*names, *stale)])
        authors = record.authors(self.out)
        for name in names:
            path = self.out / name
            check_writable(path)
            author = authors.get(name)
            if path.exists() and author != self.command:
                raise FileExistsError(self._why_not(path, author))
        alike = record.present(self.out, record.PATTERNS[self.command])
        if others := [name for name in alike if name not in (*names, *stale)]:
            warn_of_data(
                f"{self.out} also holds {listing(others)}, which this run neither writes nor "
                "removes. To keep its results apart from other files, change --out."
            )

    def _why_not(self, path: Path, author: str | None) -> str:
        if author is not None:
            return f"{path} belongs to a run of `{author}`, and would be lost. Change --out."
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
        entries = record.with_adopted(self.out)
        unfinished = dict.fromkeys(names, record.Entry(self.command, sha256=None))
        with suppress(OSError):  # the next write reports a full disk, by a name that the user knows
            record.write(self.out, entries | unfinished)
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
        """Enter these files as they are now. A name with no file stays free for the user."""
        entries = self._entries_without(names)
        for name in names:
            if (self.out / name).is_file():
                entries[name] = record.Entry(self.command, digest(self.out / name))
        record.write(self.out, entries)

    def _entries_without(self, names: Collection[str]) -> dict[str, record.Entry]:
        return {name: entry for name, entry in record.read(self.out).items() if name not in names}

    def _stale(self, kept: Collection[str]) -> list[str]:
        """List the other files that are as an earlier run wrote them, and lie behind no link."""
        entries = record.read(self.out)
        return [
            name
            for name in record.present(self.out, record.PATTERNS[self.command])
            if name not in kept
            and record.is_unchanged(self.out / name, entries.get(name))
            and entries[name].command == self.command
            and not entries[name].adopted
            and (self.out / name).resolve() == self.out.resolve() / name
        ]

    def remove_stale(self) -> None:
        """Remove what an earlier run wrote and this one did not, so that one run is described."""
        stale = self._stale(self._claimed)
        for name in stale:
            (self.out / name).unlink()
        for folder in {(self.out / name).parent for name in stale} - {self.out}:
            if not any(folder.iterdir()):
                folder.rmdir()
        if stale:
            record.write(self.out, self._entries_without(stale))
