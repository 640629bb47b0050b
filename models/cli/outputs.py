"""Where a command writes. It replaces the named output or our documented files, and no input."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..files import protect


def target(out: Path | None, default: Path) -> Path:
    """The file that --out names. A folder, or a path with no suffix, gets the default name."""
    out = default if out is None else out / default.name if out.is_dir() or not out.suffix else out
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


class Results:
    """A folder that describes one run: what an earlier run left and this one does not write, goes.

    Args:
        out: the folder.
        names: patterns of all the files that the command may write there.
        sign: the patterns that together show an earlier run of this command.
        inputs: what the command reads.
    """

    def __init__(
        self, out: Path, names: Iterable[str], sign: Iterable[str], inputs: Iterable[Any]
    ) -> None:
        found = {path for name in names for path in out.glob(name)}
        protect(inputs, found)
        self.out, self.stale = out, found if all(any(out.glob(name)) for name in sign) else set()

    def __truediv__(self, name: str | Path) -> Path:
        path = self.out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.stale.discard(path)
        return path

    def remove_stale(self) -> None:
        for path in self.stale:
            path.unlink()
        for parent in {path.parent for path in self.stale} - {self.out}:
            if not any(parent.iterdir()):
                parent.rmdir()
