"""Which inference engine is at work. Neither framework tells a distribution."""

import inspect
import traceback
from typing import TypeVar

Caller = TypeVar("Caller")


def caller(kind: type[Caller], *methods: str) -> Caller | None:
    """Find the object of this class that is running one of these methods, if any is."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name in methods and isinstance(frame.f_locals.get("self"), kind):
            return frame.f_locals["self"]
    return None


def needs_score(law: object, elbo: object) -> str:
    """Word the error for an ELBO that has no score term, and so cannot learn this guide."""
    return (
        f"Draws of this {type(law).__name__} have no derivative, so {type(elbo).__name__} would "
        "give its parameters a wrong gradient. Use TraceGraph_ELBO."
    )
