import os
import signal

import numpy as np
import pandas as pd
import pytest

from cb_models.cli import main
from cb_models.mixture import CBMixture, em

from .samples import (
    cb_rows,
    fit_three,
)

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=2, **options) as client:
        yield client


@pytest.mark.parametrize("likelihood", ["auto", "cb-inflated", "cobin", "beta-inflated"])
def test_dask_gives_the_fit_of_one_array(likelihood):
    array = pytest.importorskip("dask.array")
    x, weights = cb_rows(600), np.arange(600) % 3
    x[5, 2] = np.nan
    if likelihood != "cobin":
        x[300::7, 1] = 0  # the first chunk has none
    chunked, options = array.from_array(x, (250, 5)), {"likelihood": likelihood, "max_iter": 8}
    one, other = fit_three(x, weights, **options), fit_three(chunked, weights, **options)
    np.testing.assert_allclose(other.logits_, one.logits_, rtol=1e-9)
    np.testing.assert_allclose(other.score_samples(chunked), one.score_samples(x), rtol=1e-9)
    with pytest.raises(ValueError, match=r"starts at row 250.*outside"):
        one.predict(array.from_array(x + (np.arange(600) == 260)[:, None], 250))


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(client, monkeypatch):
    x = cb_rows(4000)
    expected, maximise, calls = fit_three(x), em.Problem.maximise, []
    chunked = pytest.importorskip("dask.array").from_array(x, (500, -1)).map_blocks(np.copy)
    workers = client.run(os.getpid)

    def killing(*arguments):
        calls.append(1)
        if len(calls) == 3:
            os.kill(min(workers.values()), signal.SIGKILL)
        return maximise(*arguments)

    monkeypatch.setattr(em.Problem, "maximise", killing)
    found = fit_three(chunked)
    assert len(calls) > 4
    assert client.run(os.getpid) != workers
    np.testing.assert_allclose(found.logits_, expected.logits_, rtol=1e-9)


@pytest.mark.slow
def test_the_command_takes_a_schedulers_address(client, tmp_path):
    np.save(tmp_path / "x.npy", cb_rows(500))
    command = ["mixture", str(tmp_path / "x.npy"), "--components", "3", "--n-init", "1", "--out"]
    assert main([*command, str(tmp_path / "a"), "--scheduler", client.scheduler.address]) == 0
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 5
    assert main([*command, str(tmp_path / "b")]) == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / n / "assignments.csv") for n in "ab"))


@pytest.mark.slow
@pytest.mark.parametrize("lost", [1, 2])
def test_the_command_sends_again_what_lost_workers_held(client, tmp_path, monkeypatch, lost):
    np.save(tmp_path / "x.npy", x := cb_rows(4000))
    expected, maximise, calls = fit_three(x), em.Problem.maximise, []
    monkeypatch.setattr("cb_models.mixture.dask._CHUNK", 500 * 12)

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
    monkeypatch.setattr("cb_models.mixture.dask._SECONDS_FOR_A_WORKER", 1)
    client.retire_workers(list(client.run(os.getpid)))
    np.save(tmp_path / "x.npy", cb_rows(100))
    options = ["--components=3", f"--scheduler={client.scheduler.address}"]
    assert main(["mixture", str(tmp_path / "x.npy"), f"--out={tmp_path / 'out'}", *options]) == 1
    assert "no worker for 1 seconds" in capsys.readouterr().err


def test_a_dask_frame_is_read_a_partition_at_a_time(monkeypatch):
    frames = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table = pd.DataFrame(cb_rows(600, 3), columns=list("abc")).astype({"b": "Float64"})
    table.loc[5, "b"] = pd.NA
    parts = frames.from_pandas(table, npartitions=4)
    parts = parts.map_partitions(lambda part: part[part.index // 150 != 1])  # one is left empty
    whole = parts.compute()
    for name in ("compute", "__array__"):
        monkeypatch.setattr(type(parts), name, None)
    expected, found = fit_three(whole, max_iter=2), fit_three(parts, max_iter=2)
    np.testing.assert_allclose(found.logits_, expected.logits_, rtol=1e-9)
    np.testing.assert_array_equal(found.predict(parts), expected.predict(whole))
    assert list(found.feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match=r"Column 'c', row \d+: .* lies outside"):
        found.predict(parts.assign(c=parts.c + 1))


def test_columns_chosen_from_parquet_files_are_fitted(tmp_path):
    """Dask joins such partitions, but not for a query of their lengths alone."""
    frames = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table = pd.DataFrame(cb_rows(600)).add_prefix("c")
    frames.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    columns = ["c0", "c1", "c2"]
    found = fit_three(frames.read_parquet(tmp_path)[columns], max_iter=2)
    np.testing.assert_allclose(
        found.logits_, fit_three(table[columns], max_iter=2).logits_, rtol=1e-9
    )
