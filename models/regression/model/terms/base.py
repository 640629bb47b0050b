"""What a term is."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from cb_ppl.core.arrays import Array, namespace

from ...formula.encoding import Encoding
from ...formula.tree import Call, Node
from ..sites import Site, Values
from .context import Context


class GroupDesign(NamedTuple):
    """The design of a term such as `(1 + x | site)`."""

    x: np.ndarray
    """The covariates of the effects, in the shape (rows, effects)."""
    codes: np.ndarray
    """Each row's level."""


Design = np.ndarray | GroupDesign | None
"""What a term needs of some rows. Every array in it has the rows along its first axis."""
OwnDesign = TypeVar("OwnDesign", bound=Design)

Labels = list[str] | np.ndarray | pd.Index
Axes = dict[str, dict[str, Labels]]
"""For each reported array that has an axis: that axis by its name, with the labels along it."""


@dataclass(frozen=True)
class Term(Generic[OwnDesign]):
    """A part of a predictor that is linear in its sites' free coordinates.

    A sampler works on a copy from `inference.trees`, which has the back end's arrays, and None in
    every field that is marked `compare=False`. So `report`, `value` and `factor` are written for
    any array library, and never read such a field.
    """

    sites: tuple[Site, ...]
    encoding: Encoding | None = field(compare=False)  # None in a sampler's copy

    function: ClassVar[str]
    """The name of the call that asks for this term, unless it has a `claims` of its own."""

    @classmethod
    def claims(cls, node: Node) -> bool:
        """Say whether a summand of a formula asks for this term."""
        return isinstance(node, Call) and node.name == cls.function

    @classmethod
    def parse(cls, node: Any, context: Context) -> list["Term"]:
        """Make the terms of a summand, whose type is whichever `claims` accepts."""
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        """The columns that it reads from a table."""
        return self.encoding.columns if self.encoding else []

    def design(self, table: pd.DataFrame) -> Design:
        """Make the arrays that `value` needs for these rows."""
        return self.encoding.matrix(table) if self.encoding else None

    def report(self, values: Values) -> Values:
        """Turn the sites' values into the parameters in the user's units."""
        return {site.name: values[site.name] for site in self.sites}

    def value(self, reported: Values, design: OwnDesign) -> Array:
        """Compute the term, in the shape (…, rows), or (…, 1) if all rows share it."""
        raise NotImplementedError

    def reaches_beyond(self, design: OwnDesign) -> bool:
        """Tell whether some rows lie beyond the data, where the term's draws vary too little."""
        return False

    def axes(self) -> Axes:
        """Name and label the axes of the reported arrays."""
        vectors = (site for site in self.sites if len(site.shape) == 1)
        return {site.name: {f"{site.name}_part": np.arange(*site.shape)} for site in vectors}


@dataclass(frozen=True)
class RandomTerm(Term[OwnDesign]):
    """Its last site holds standard normal numbers of shape (blocks, size), which `factor` scales.

    Laplace's method integrates that site out.
    """

    @property
    def scale_sites(self) -> tuple[Site, ...]:
        """The sites that `factor` reads, such as sds and correlations."""
        return self.sites[:-1]

    @property
    def effects_site(self) -> Site:
        """The site of the standardised effects."""
        return self.sites[-1]

    def factor(self, values: Values) -> Array:
        """Compute roots of the blocks' covariances, in the shape (…, blocks or 1, size, size)."""
        raise NotImplementedError

    def basis(self, design: OwnDesign) -> np.ndarray | sparse.csr_array:
        """Make the matrix that takes the flattened `effects` to the rows."""
        raise NotImplementedError

    def effects(self, values: Values) -> Array:
        """Scale the standardised effects to the predictor's units."""
        standard = values[self.effects_site.name]
        return namespace(standard).sum(self.factor(values) * standard[..., None, :], axis=-1)


def as_matrix(design: Design) -> np.ndarray:
    """Return a design that is known to be one matrix, as that of coefficients is."""
    assert isinstance(design, np.ndarray)
    return design


def times(coefficients: Array, x: Array) -> Array:
    """Compute x·coefficients, for coefficients with any leading axes."""
    return coefficients @ x.T
