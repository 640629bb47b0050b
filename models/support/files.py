"""Atomic writes that never lose an earlier file or an input, and reading our versioned JSON."""

import glob
import hashlib
import io
import json
import os
import secrets
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ONE_SET_AT_A_TIME = threading.RLock()
_MARK = 16
"""The number of hex digits that make a temporary file's name unique."""


def user_path(path: str | Path) -> Path:
    """Expand a leading `~`."""
    # Path.expanduser raises for a name such as ~draft.csv, which is no user's home.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _real_file(path: Path) -> Path:
    """Resolve symbolic links, so that a write replaces the target and keeps the link."""
    real = Path(os.path.realpath(user_path(path)))
    if real.exists() and not real.is_file():
        raise FileExistsError(None, "A folder or a device has that name")
    return real


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Could not write {path}: {error.strerror}. Any earlier version of it is intact."
        raise OSError(error.errno, message) from error


class _Batch(ExitStack):
    """Files written under temporary names. Closing it removes any that are still there."""

    def __init__(self) -> None:
        super().__init__()
        self.moves: list[tuple[Path, Path]] = []

    def add(self, path: Path, content: bytes | memoryview, like: Path) -> None:
        """Write a temporary file for `path`, with the permissions of `like`."""
        partial = _partial(like)
        with partial.open("xb") as file:
            self.callback(partial.unlink, missing_ok=True)
            # First, so that private content is never open to others. A new file has no mode to
            # keep, and some shared disks allow none to be set.
            with suppress(OSError):
                shutil.copymode(like, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self.moves.append((partial, path))

    def finish(self) -> None:
        for partial, path in self.moves:
            with _explained(path):
                partial.replace(path)


_BATCH: ContextVar[_Batch | None] = ContextVar("batch", default=None)


@contextmanager
def all_or_none() -> Iterator[_Batch]:
    """Put the files that this block writes in place only once all of them are on the disk."""
    if (outer := _BATCH.get()) is not None:
        yield outer
        return
    with _Batch() as batch:
        batch.callback(_BATCH.reset, _BATCH.set(batch))
        yield batch
        batch.finish()


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """After a crash at any moment, the file is either wholly old or wholly new.

    A file that is replaced keeps its permissions, and the symbolic links to it.
    """
    with all_or_none() as batch, _explained(path):
        real = _real_file(path)
        batch.add(real, content, real)


def write_together(index: Path, content: dict[str, Any], members: dict[str, memoryview]) -> None:
    """Write a JSON file and the files beside it. After a crash, all are old or all are new.

    The members are first staged under hidden names. The index then takes their digests, as
    `sha256`, and from that moment `find_member` finds them under either name.
    """
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    text = _json_bytes(content | {"sha256": digests})
    with all_or_none() as batch:
        batch.enter_context(_ONE_SET_AT_A_TIME)
        batch.callback(_settle, index, list(members))
        for name, data in members.items():
            with _explained(index.parent / name):
                real = _real_file(index.parent / name)
                batch.add(_staged(real, digests[name]), data, real)
        write_atomically(index, text)


def _staged(real: Path, sha256: str) -> Path:
    return real.with_name(f"{_partial_stem(real)}{sha256[:_MARK]}.staged")


def _settle(index: Path, names: Iterable[str]) -> None:
    """Put in place the staged files that the index lists, and remove all other leftovers."""
    try:
        listed = dict(read_json(index)["sha256"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        listed = {}
    for name in names:
        real = Path(os.path.realpath(index.parent / name))
        leftovers = glob.escape(_partial_stem(real)) + "?" * _MARK + ".staged"
        for staged in real.parent.glob(leftovers):
            if staged == _staged(real, str(listed.get(name))):
                staged.replace(real)
            else:
                staged.unlink()
        remove_partials(real)
    remove_partials(index)


def find_member(path: Path, sha256: str) -> Path:
    """Find the file with this digest that `write_together` wrote, even if it was stopped."""
    for candidate in (path, _staged(Path(os.path.realpath(path)), sha256)):
        if candidate.is_file() and digest(candidate) == sha256:
            return candidate
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing.")
    raise ValueError(f"{path} is damaged, or belongs to another fit.")


def remove_partials(path: Path) -> None:
    """Remove the temporary files that killed writers left. The caller must be the only writer."""
    leftovers = glob.escape(_partial_stem(path)) + "?" * _MARK + ".partial"
    for partial in path.parent.glob(leftovers):
        partial.unlink()


def _partial_stem(path: Path) -> str:
    """Truncate the name, so that the temporary one stays within the system's limit."""
    return f".{path.name[:40]}."


def _partial(path: Path) -> Path:
    """Return a unique hidden name beside the file."""
    return path.with_name(f"{_partial_stem(path)}{secrets.token_hex(_MARK // 2)}.partial")


def check_writable(path: Path) -> None:
    """Raise before any work if the file or its folders cannot be written."""
    try:
        folder = next(filter(Path.exists, _real_file(path).parents))
        # On Windows, tempfile takes a refusal for a clash of names, and tries billions more.
        probe = _partial(folder / "probe")
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        message = f"{path} cannot be written: {error.strerror}. Choose another place."
        raise OSError(error.errno, message) from error


def digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_with(path: Path, save: Callable[[io.BytesIO], Any]) -> None:
    """Write atomically what another library saves into a buffer."""
    buffer = io.BytesIO()
    save(buffer)
    write_atomically(path, buffer.getbuffer())


def write_figure(path: Path, figure: "Figure", **options: Any) -> None:
    write_with(path, lambda buffer: figure.savefig(buffer, format="png", **options))


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, _json_bytes(content))


def _json_bytes(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False, default=_plain) + "\n").encode()


def _plain(value: Any) -> Any:
    """Turn NumPy's numbers and arrays into Python's."""
    return value.tolist()


def protect(inputs: Iterable[Any], outputs: Iterable[Path]) -> None:
    """Refuse outputs that are an input under any name, or that lie in an input folder."""
    sources = [user_path(one) for one in inputs if isinstance(one, str | Path)]
    for output in filter(Path.exists, map(user_path, outputs)):
        for source in filter(Path.exists, sources):
            in_folder = output.suffix in (".png", ".npy", ".npz") and source.samefile(output.parent)
            if in_folder or source.samefile(output):
                raise FileExistsError(f"{output} is an input, and would be lost. Change --out.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(user_path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}.") from error


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read a JSON file whose `format` is `kind`, in this version or an older one."""
    content = read_json(path)
    is_ours = isinstance(content, dict) and content.get("format") == kind
    if not (is_ours and isinstance(content.get("version"), int)):
        raise ValueError(f"{path} is not a {kind} file.")
    if content["version"] > version:
        raise ValueError(
            f"{path} comes from a newer version of cb-ppl: its format is {content['version']}, "
            f"and this release reads up to {version}. Upgrade cb-ppl."
        )
    return content
