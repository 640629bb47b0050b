"""The optional back ends, and what to say when one is missing."""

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
    """Raise if an extra is missing.

    `more` names its modules that are needed beside the framework.
    """
    if not installed(extra, *more):
        raise ModuleNotFoundError(
            f'This needs the {extra} extra. In a clone of cb-ppl, run: pip install ".[{extra}]"',
            name=extra,
        )
