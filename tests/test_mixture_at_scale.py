"""Mixtures on a mapped file and on Dask."""

import os
import signal
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from cb_models.cli import main
from cb_models.mixture import CBMixture, em
from cb_ppl import core

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def draw(rows, columns=12):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3, columns))[rng.integers(3, size=rows)]
    return core.icdf(logits, rng.random(logits.shape))


def fit(x, weights=None, **options):
    return CBMixture(3, n_init=1, random_state=0, **options).fit(x, sample_weight=weights)


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=2, **options) as client:
        yield client


@pytest.mark.slow
def test_memory_stays_flat_on_a_mapped_file(tmp_path):
    peaks = []
    for copies in (12, 48):
        np.save(
            file := tmp_path / f"{copies}.npy", np.tile(np.float32(draw(1000, 784)), (copies, 1))
        )
        x = np.load(file, mmap_mode="r")
        tracemalloc.start()
        fit(x, max_iter=3).predict(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] < x.nbytes


@pytest.mark.parametrize("likelihood", ["cb", "cb-inflated", "cobin"])
def test_dask_gives_the_fit_of_one_array(likelihood):
    array = pytest.importorskip("dask.array")
    x, weights = draw(600), np.arange(600) % 3
    x[5, 2] = np.nan
    chunked, options = array.from_array(x, (250, 5)), {"likelihood": likelihood, "max_iter": 8}
    one, other = fit(x, weights, **options), fit(chunked, weights, **options)
    np.testing.assert_allclose(other.logits_, one.logits_, rtol=1e-9)
    np.testing.assert_allclose(other.score_samples(chunked), one.score_samples(x), rtol=1e-9)
    with pytest.raises(ValueError, match=r"starts at row 250.*outside"):
        one.predict(array.from_array(x + (np.arange(600) == 260)[:, None], 250))


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(client, monkeypatch):
    x = draw(4000)
    expected, maximise, calls = fit(x), em.Problem.maximise, []
    chunked = pytest.importorskip("dask.array").from_array(x, (500, -1)).map_blocks(np.copy)
    workers = client.run(os.getpid)

    def killing(*arguments):
        calls.append(1)
        if len(calls) == 3:
            os.kill(min(workers.values()), signal.SIGKILL)
        return maximise(*arguments)

    monkeypatch.setattr(em.Problem, "maximise", killing)
    found = fit(chunked)
    assert len(calls) > 4
    assert client.run(os.getpid) != workers
    np.testing.assert_allclose(found.logits_, expected.logits_, rtol=1e-9)


@pytest.mark.slow
def test_the_command_takes_a_schedulers_address(client, tmp_path):
    np.save(tmp_path / "x.npy", draw(500))
    command = ["mixture", str(tmp_path / "x.npy"), "--components", "3", "--n-init", "1", "--out"]
    assert main([*command, str(tmp_path / "a"), "--scheduler", client.scheduler.address]) == 0
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 5
    assert main([*command, str(tmp_path / "b")]) == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / n / "assignments.csv") for n in "ab"))
