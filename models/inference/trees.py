"""Pytrees for both back ends: a model's arguments as arrays and a hashable skeleton.

One compiled fit then serves any data with the same shapes.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def _is_distribution(node: object) -> bool:
    return hasattr(node, "batch_shape")


def split(tree: Any) -> tuple[list[Any], Hashable]:
    """Separate the arrays and floats in dataclasses, tuples and dicts from a skeleton of the rest.

    A dataclass's fields with `compare=False` are not for the model, and are left out.
    """
    leaves: list[Any] = []

    def walk(node: Any) -> Any:
        if isinstance(node, np.ndarray | np.floating | float) or _is_distribution(node):
            leaves.append(node)
            return ("leaf",)
        if is_dataclass(node):
            parts = {f.name: getattr(node, f.name) if f.compare else None for f in fields(node)}
            return "named", type(node), tuple((k, walk(v)) for k, v in parts.items())
        if isinstance(node, dict) or hasattr(node, "_fields"):
            parts = node if isinstance(node, dict) else node._asdict()
            return "named", type(node), tuple((k, walk(v)) for k, v in parts.items())
        if isinstance(node, tuple | list):
            return "sequence", tuple(map(walk, node))
        return "constant", node

    return leaves, walk(tree)


def join(skeleton: Any, leaves: Iterator[Any]) -> Any:
    """Undo `split`, with other leaves."""
    match skeleton:
        case ("leaf",):
            return next(leaves)
        case ("named", kind, parts):
            return kind(**{name: join(part, leaves) for name, part in parts})
        case ("sequence", parts):
            return tuple(join(part, leaves) for part in parts)
    return skeleton[1]


def convert(tree: Any, array: Callable[[np.ndarray], Any]) -> Any:
    """Put a back end's arrays in place of NumPy's. Distributions stay as they are."""
    leaves, skeleton = split(tree)
    converted = (x if _is_distribution(x) else array(np.asarray(x)) for x in leaves)
    return join(skeleton, converted)
