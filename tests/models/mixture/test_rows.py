import tracemalloc

import numpy as np
import pytest

from cb_models.mixture import CBMixture, em, rows, survey

from .samples import (
    beta_mixture,
    beta_rows,
    cb_rows,
    fit_three,
)

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def mapped(path, x):
    np.save(path, x)
    return np.load(path, mmap_mode="r")


@pytest.mark.slow
def test_memory_stays_flat_on_a_mapped_file(tmp_path):
    peaks = []
    for copies in (12, 48):
        np.save(
            file := tmp_path / f"{copies}.npy", np.tile(np.float32(cb_rows(1000, 784)), (copies, 1))
        )
        x = np.load(file, mmap_mode="r")
        tracemalloc.start()
        fit_three(x, max_iter=3).predict(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] < x.nbytes


@pytest.mark.parametrize("dtype", ["float16", "uint8", "bool", "float32"])
def test_a_mapped_file_of_any_type_is_read_in_blocks(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(rows, "_BLOCK", 2**12)
    monkeypatch.setattr(em, "_KMEANS_VALUES", 2**12)
    monkeypatch.setattr(survey, "_SAMPLED_VALUES", 2**12)
    values = cb_rows(20_000, 64)
    values = (values if dtype.startswith("float") else values.round()).astype(dtype)
    values[7, 7] = 1 + 1e-7  # in float32, past 1 by rounding alone
    expected = fit_three(values.astype(float).clip(0, 1), max_iter=2)
    x = mapped(tmp_path / "x.npy", values)
    tracemalloc.start()
    found = fit_three(x, max_iter=2)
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
        fit_three(mapped(tmp_path / "x.npy", values))


def test_memory_stays_under_the_size_of_the_data():
    x = np.random.default_rng(0).random((100_000, 50), dtype=np.float32)
    tracemalloc.start()
    CBMixture(10, n_init=1, tol=1, random_state=0).fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


def test_float32_files_and_dask_give_the_fit_in_float64(tmp_path, monkeypatch):
    monkeypatch.setattr(em, "_FLOAT32_MIN_VALUES", 1)
    x = beta_rows(200).astype(np.float32).clip(max=1 - 1e-7)
    expected = beta_mixture(2).fit(x.astype(float))
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for source in (mapped, pytest.importorskip("dask.array").from_array(x, (70, 3))):
        fit = beta_mixture(2).fit(source)
        np.testing.assert_allclose(fit.log_precisions_, expected.log_precisions_, atol=1e-8)
        assert fit.score(source) == pytest.approx(expected.score(x), abs=1e-9)
