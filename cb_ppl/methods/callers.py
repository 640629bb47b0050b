"""Which inference engine is at work. Neither framework tells a distribution."""

import sys
import traceback
from typing import Any


def caller(kind: type, *methods: str) -> Any:
    """The object of this class that is running one of these methods, if any is."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name in methods and isinstance(frame.f_locals.get("self"), kind):
            return frame.f_locals["self"]
    return None


def needs_score(law: Any, elbo: Any) -> str:
    """The message for an ELBO that has no score term, and so cannot learn this law in a guide."""
    return (
        f"Draws of this {type(law).__name__} have no derivative, so {type(elbo).__name__} would "
        "give its parameters a wrong gradient. Use TraceGraph_ELBO."
    )
