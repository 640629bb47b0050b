"""Writing files so that a crash loses nothing, and reading back our versioned JSON."""

import json
import os
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash at any moment, the file is either wholly old or wholly new."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        message = f"Could not write {path}: {error.strerror}. Any earlier version of it is intact."
        raise OSError(error.errno, message) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    """A JSON file whose `format` is `kind`, in this version or an older one."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}.") from error
    if (
        not isinstance(content, dict)
        or content.get("format") != kind
        or not isinstance(content.get("version"), int)
    ):
        raise ValueError(f"{path} is not a {kind} file.")
    if content["version"] > version:
        raise ValueError(
            f"{path} comes from a newer version of cb-ppl: its format is {content['version']}, "
            f"and this release reads up to {version}. Upgrade cb-ppl."
        )
    return content
