"""How large a formula may be, and how much work it may ask for."""

from enum import IntEnum

MAX_LENGTH = 100_000
"""So many characters leave room for the most terms, with a hundred each."""
MAX_BRACKETS, MAX_DEPTH = 30, 200
"""The depths of brackets and of the tree. Both keep recursion within Python's own limit."""
MAX_TERMS = 1000
"""A fit factorises dense matrices of this side many times."""


def needs_trust(cause: str) -> ValueError:
    """Make the error for something that only a trusted formula may do."""
    return ValueError(
        f"The stored formula {cause}, and a formula is code. "
        "If you trust the file, pass trust=True (--trust)."
    )


class Cost(IntEnum):
    """Roughly the microseconds that each step takes on a small table."""

    PRODUCT = 3
    """Two terms are multiplied, or one way to code a term is tried."""
    RESULT = 150
    """A function computes one column."""
    READING = 500
    """A column of the table is read and checked."""
    ENCODING = 5000
    """A matrix, or a factor's levels, is set up."""


class Budget:
    """The work that is left to one model's formulas.

    Limits on single steps do not bound their number. Steps are counted, not timed, so that a
    formula is accepted or refused alike on every machine.
    """

    UNTRUSTED = 1_000_000
    """That is about a second, and enough for the most terms, each a function of its own column."""
    TRUSTED = 30 * UNTRUSTED

    def __init__(self, trusted: bool) -> None:
        self.trusted = trusted
        self.left = self.TRUSTED if trusted else self.UNTRUSTED

    def spend(self, cost: Cost, count: int = 1) -> None:
        self.left -= cost * count
        if self.left >= 0:
            return
        if not self.trusted:
            raise needs_trust("takes very many steps")
        raise ValueError("The formula takes too many steps. Write fewer terms, or lower powers.")
