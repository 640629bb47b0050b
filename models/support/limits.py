"""How much may be asked for. More is refused before any work, as docs/commands.md lists."""

from numbers import Integral

MOST_NUMBERS = 2**30
"""So many take 4 GiB in float32."""
MOST_DRAWS_FOR_AN_ITEM = 100_000
MOST_PROCESSES = 1024


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value}.")
    if int(value) > most:
        raise ValueError(f"{name} can be at most {most:,}, not {int(value):,}.")


def check_held(what: str, numbers: int, remedy: str, most: int = MOST_NUMBERS) -> None:
    """Refuse to make something of so many numbers."""
    if numbers > most:
        raise ValueError(
            f"{what} would hold {numbers:,} numbers, over the limit of {most:,}. {remedy}"
        )
