"""Which inference engine is at work. Neither framework tells a distribution."""

import inspect
import traceback
from collections.abc import Callable
from typing import TypeVar

Caller = TypeVar("Caller")


def caller(kind: type[Caller], *methods: str) -> Caller | None:
    """Find the object of this class that is running one of these methods, if any is."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name in methods and isinstance(frame.f_locals.get("self"), kind):
            return frame.f_locals["self"]
    return None


def is_running(function: Callable[..., object]) -> bool:
    """True if this function is among the callers."""
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code is function.__code__ for frame, _ in frames)


def needs_score(distribution: object, elbo: object) -> str:
    """Return the error for an engine that has no score term, and so cannot learn this guide."""
    engine = "this engine" if elbo is None else type(elbo).__name__
    elsewhere = ", outside funsor" if "funsor" in type(elbo).__module__ else ""
    return (
        f"Draws of this {type(distribution).__name__} have no derivative, so {engine} would give "
        f"its parameters a wrong gradient. Use TraceGraph_ELBO{elsewhere}."
    )
