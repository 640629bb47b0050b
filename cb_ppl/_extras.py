"""The optional back ends, and what to say when one is missing."""

import sys
from importlib import import_module
from importlib.util import find_spec

_MODULES = {
    "torch": ("torch",),
    "jax": ("jax",),
    "dask": ("dask", "distributed"),
    "pyro": ("torch", "pyro"),
    "numpyro": ("jax", "numpyro"),
}


def installed(extra: str, *more: str) -> bool:
    return all(find_spec(module) for module in (*_MODULES[extra], *more))


def require(extra: str, *more: str) -> None:
    """Raise if an extra is missing. Call it before the extra's first import.

    `more` names its modules that are needed beside the framework.
    """
    if not installed(extra, *more):
        raise ModuleNotFoundError(
            f'This needs the {extra} extra. In a clone of cb-ppl, run: pip install ".[{extra}]"',
            name=extra,
        )
    if extra == "pyro" and "torch" in sys.modules and "pyro" not in sys.modules:
        _import_pyro()


def _import_pyro() -> None:
    """Pyro's import turns torch's validation on, where the user may have turned it off."""
    distribution = import_module("torch.distributions").Distribution
    validates = distribution._validate_args  # torch has a setter, but no getter
    import_module("pyro")
    distribution.set_default_validate_args(validates)
