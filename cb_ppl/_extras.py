"""The optional back ends, and what to say when one is missing."""

from importlib.util import find_spec

_MODULES = {"pyro": ("torch", "pyro"), "numpyro": ("jax", "numpyro")}


def installed(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require(extra: str) -> None:
    if not installed(extra):
        raise ModuleNotFoundError(
            f'This needs the {extra} extra. In a clone of cb-ppl, run: pip install ".[{extra}]"',
            name=extra,
        )
