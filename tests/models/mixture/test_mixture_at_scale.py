"""Mixtures on a mapped file and on Dask."""

import os
import signal
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from cb_models.cli import main
from cb_models.mixture import CBMixture, em, rows, survey
from cb_ppl import core

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def draw(count, columns=12):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3, columns))[rng.integers(3, size=count)]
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


@pytest.mark.parametrize("likelihood", ["auto", "cb-inflated", "cobin", "beta-inflated"])
def test_dask_gives_the_fit_of_one_array(likelihood):
    array = pytest.importorskip("dask.array")
    x, weights = draw(600), np.arange(600) % 3
    x[5, 2] = np.nan
    if likelihood != "cobin":
        x[300::7, 1] = 0  # the first chunk has none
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


@pytest.mark.slow
@pytest.mark.parametrize("lost", [1, 2])
def test_the_command_sends_again_what_lost_workers_held(client, tmp_path, monkeypatch, lost):
    np.save(tmp_path / "x.npy", x := draw(4000))
    expected, maximise, calls = fit(x), em.Problem.maximise, []
    monkeypatch.setattr("cb_models.mixture.cluster._CHUNK", 500 * 12)

    def killing(*arguments):
        calls.append(1)
        if len(calls) == 3:
            client.amm.run_once()  # which drops any spare copies, as it does every two seconds
            for pid in sorted(client.run(os.getpid).values())[:lost]:
                os.kill(pid, signal.SIGKILL)
        return maximise(*arguments)

    monkeypatch.setattr(em.Problem, "maximise", killing)
    options = ["--components=3", "--n-init=1", f"--scheduler={client.scheduler.address}"]
    assert main(["mixture", str(tmp_path / "x.npy"), f"--out={tmp_path / 'out'}", *options]) == 0
    assert len(calls) > 4
    found = CBMixture.load(tmp_path / "out/mixture.json")
    np.testing.assert_allclose(found.logits_, expected.logits_, rtol=1e-9)


@pytest.mark.slow
def test_a_cluster_with_no_worker_is_named(client, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("cb_models.mixture.cluster._SECONDS_FOR_A_WORKER", 1)
    client.retire_workers(list(client.run(os.getpid)))
    np.save(tmp_path / "x.npy", draw(100))
    options = ["--components=3", f"--scheduler={client.scheduler.address}"]
    assert main(["mixture", str(tmp_path / "x.npy"), f"--out={tmp_path / 'out'}", *options]) == 1
    assert "no worker for 1 seconds" in capsys.readouterr().err


def mapped(path, x):
    np.save(path, x)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("dtype", ["float16", "uint8", "bool", "float32"])
def test_a_mapped_file_of_any_type_is_read_in_blocks(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(rows, "_BLOCK", 2**12)
    monkeypatch.setattr(em, "_KMEANS_VALUES", 2**12)
    monkeypatch.setattr(survey, "_SAMPLED_VALUES", 2**12)
    values = draw(20_000, 64)
    values = (values if dtype.startswith("float") else values.round()).astype(dtype)
    values[7, 7] = 1 + 1e-7  # in float32, past the end by rounding alone
    expected = fit(values.astype(float).clip(0, 1), max_iter=2)
    x = mapped(tmp_path / "x.npy", values)
    tracemalloc.start()
    found = fit(x, max_iter=2)
    scores = found.score_samples(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.size  # a byte for each value
    np.testing.assert_allclose(found.logits_, expected.logits_, rtol=1e-9)
    np.testing.assert_allclose(scores, expected.score_samples(values), rtol=1e-9)


def test_mapped_integers_are_not_rescaled(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK", 1)
    values = np.zeros((300, 2), np.uint8)
    values[130, 1] = 255
    with pytest.raises(
        ValueError, match=r"starts at row 128: Column 1, row 2: 255\S* lies outside"
    ):
        fit(mapped(tmp_path / "x.npy", values))


def test_a_dask_frame_is_read_a_partition_at_a_time(monkeypatch):
    frames = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table = pd.DataFrame(draw(600, 3), columns=list("abc")).astype({"b": "Float64"})
    table.loc[5, "b"] = pd.NA
    parts = frames.from_pandas(table, npartitions=4)
    parts = parts.map_partitions(lambda part: part[part.index // 150 != 1])  # one is left empty
    whole = parts.compute()
    for name in ("compute", "__array__"):
        monkeypatch.setattr(type(parts), name, None)
    expected, found = fit(whole, max_iter=2), fit(parts, max_iter=2)
    np.testing.assert_allclose(found.logits_, expected.logits_, rtol=1e-9)
    np.testing.assert_array_equal(found.predict(parts), expected.predict(whole))
    assert list(found.feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match=r"Column 'c', row \d+: .* lies outside"):
        found.predict(parts.assign(c=parts.c + 1))


def test_columns_chosen_from_parquet_files_are_fitted(tmp_path):
    """Dask joins such partitions, but not for a query of their lengths alone."""
    frames = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table = pd.DataFrame(draw(600)).add_prefix("c")
    frames.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    columns = ["c0", "c1", "c2"]
    found = fit(frames.read_parquet(tmp_path)[columns], max_iter=2)
    np.testing.assert_allclose(found.logits_, fit(table[columns], max_iter=2).logits_, rtol=1e-9)
