import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cb_models.inference.engines import load

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
LOOPBACK = {
    **os.environ,
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs {name}, which is not distributed with the project")
    return path


def python(*arguments, **options):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def joint_densities(package, bind, at):
    """A model's log density in NumPyro and in Pyro. `bind(module, engine)` gives it its data."""
    pyro, numpyro = pytest.importorskip("pyro"), pytest.importorskip("numpyro")
    engine, module = load("numpyro", package)
    with engine.isolated(float, 0):
        values = {name: engine.array(np.asarray(value)) for name, value in at.items()}
        one = float(numpyro.infer.util.log_density(bind(module, engine), (), {}, values)[0])
    engine, module = load("pyro", package)
    values = {name: engine.array(np.asarray(value)) for name, value in at.items()}
    trace = pyro.poutine.trace(pyro.condition(bind(module, engine), values)).get_trace()
    return one, trace.log_prob_sum().item()
