"""Install each extra in an environment of its own, from the wheel and from a git URL, and use it.

Both are built from the last commit. An environment is kept for the next run, unless the
dependencies have changed. pip reads its usual variables, such as PIP_CONSTRAINT.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USES = Path(__file__).with_name("uses.py")
FEATURES = {
    "none": [],
    "torch": ["torch"],
    "jax": ["jax"],
    "pyro": ["torch", "pyro"],
    "numpyro": ["jax", "numpyro"],
    "models": ["models"],
    "pyro,models": ["torch", "pyro", "models"],
    "numpyro,models": ["jax", "numpyro", "models"],
    "fast": ["torch", "fast"],
    "dask": ["models", "dask"],
    "lightning": ["torch", "pyro", "models", "lightning"],
    "all": ["torch", "jax", "pyro", "numpyro", "models", "fast", "lightning"],
}
"""What must work after installing these extras. All else must fail in one line."""


def run(*command):
    # A checkout on PYTHONPATH would hide the installed package.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{result.stdout}{result.stderr}")
    return result.stdout


def pip(*arguments):
    return run(sys.executable, "-m", "pip", *arguments)


def environment(folder):
    """Return the folder's Python. It has no pip, so it holds only what was asked for."""
    project = tomllib.loads(run("git", "-C", ROOT, "show", "HEAD:pyproject.toml"))["project"]
    dependencies = json.dumps([project["dependencies"], project["optional-dependencies"]])
    stamp = folder / "dependencies.json"
    if not stamp.exists() or stamp.read_text() != dependencies:
        venv.create(folder, clear=True, symlinks=os.name != "nt")
        stamp.write_text(dependencies)
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def check(extras, python, source):
    """Install the extras, use them, and return the number of packages, cb-ppl included."""
    name = "cb-ppl" if extras == "none" else f"cb-ppl[{extras}]"
    pip("--python", python, "uninstall", "--yes", "cb-ppl")
    pip("--python", python, "install", "--no-compile", f"{name} @ {source}")
    run(python, USES, *FEATURES[extras])
    return len(json.loads(pip("--python", python, "list", "--format", "json")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the environments")
    parser.add_argument("extras", nargs="*", help=f"any of {' '.join(FEATURES)}; by default each")
    options = parser.parse_args()
    if unknown := set(options.extras) - set(FEATURES):
        parser.error(f"unknown extras: {' '.join(sorted(unknown))}")
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    address = ROOT.as_uri().replace("file://", "file://localhost")  # an older pip needs a host
    url = f"git+{address}@{commit}"
    with tempfile.TemporaryDirectory() as built:
        pip("wheel", "--no-deps", "--wheel-dir", built, url)
        (wheel,) = Path(built).glob("*.whl")
        for extras in options.extras or FEATURES:
            python = environment(options.folder.resolve() / extras.replace(",", "-"))
            for kind, source in (("wheel", wheel.as_uri()), ("git", url)):
                count = check(extras, python, source)
                print(f"{extras:15} {kind:6} {count:3} packages  ok", flush=True)


if __name__ == "__main__":
    main()
