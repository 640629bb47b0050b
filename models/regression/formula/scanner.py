"""A cursor that passes over a formula's text once, from left to right."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .limits import MAX_BRACKETS, MAX_LENGTH

QUOTED = r"`[^`]*`"
LETTER = r"(?>\w|[^\x00-\x7f\s])"
"""A character of a name. `\\w` alone would miss accents, and the vowels of many scripts."""

_SPACE = re.compile(r"\s*")
_SHOWN = 30
"""How many characters a message shows on each side of a fault."""
_ADVICE = "A name with spaces or signs goes in `backticks`, and arithmetic in I(...)."


class Scanner:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ValueError(f"A formula must be text, such as 'y ~ x', not {text!r}.")
        if len(text) > MAX_LENGTH:
            raise ValueError(
                f"The formula has over {MAX_LENGTH:,} characters. For all columns, write a dot."
            )
        self.text = text
        self.position = 0
        self._brackets = 0
        self._skip_space()

    def _skip_space(self) -> None:
        space = _SPACE.match(self.text, self.position)
        assert space is not None
        self.position = space.end()

    def sees(self, pattern: str) -> str:
        """Return the text ahead that matches the pattern, or an empty string."""
        match = re.compile(pattern).match(self.text, self.position)
        return match[0] if match else ""

    def take(self, pattern: str) -> str:
        """Return what `sees` does, and move past it."""
        found = self.sees(pattern)
        self.position += len(found)
        self._skip_space()
        return found

    def expect(self, pattern: str, what: str) -> str:
        if not (found := self.take(pattern)):
            raise self.fault(f"{what} is missing")
        return found

    @property
    def ended(self) -> bool:
        return self.position == len(self.text)

    def since(self, start: int) -> str:
        return self.text[start : self.position].rstrip()

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count the block as one more level of brackets."""
        self._brackets += 1
        if self._brackets > MAX_BRACKETS:
            raise self.fault(f"it is nested over {MAX_BRACKETS} deep", "Write it more simply.")
        yield
        self._brackets -= 1

    def fault(self, cause: str, advice: str = _ADVICE) -> ValueError:
        """Make the error for a fault at the cursor."""
        before = self.text[: self.position].rstrip()[-_SHOWN:]
        after = self.text[self.position :][:_SHOWN]
        place = f"between {before!r} and {after!r}" if after else f"at its end, after {before!r}"
        return ValueError(f"The formula cannot be read: {cause}, {place}. {advice}")
