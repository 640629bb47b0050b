"""Ten iterations of EM on ten times MNIST: from a mapped file, and on two Dask workers."""

import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from dask import array, distributed

from cb_models.mixture import CBMixture

from .timing import mnist


def fit(title: str, x: Any) -> np.ndarray:
    tracemalloc.start()
    start = time.perf_counter()
    mixture = CBMixture(10, likelihood="cb", max_logit=1000, n_init=1, max_iter=10, random_state=0)
    mixture.fit(x)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{title}, {x.nbytes / 1e6:.0f} MB: {seconds:.1f} s, {peak / 1e6:.0f} MB allocated")
    return mixture.means_


def chunk(file: Path, block_id: tuple[int, int]) -> np.ndarray:
    return np.load(file, mmap_mode="r")[30_000 * block_id[0] :][:30_000]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder) / "x.npy", np.tile(mnist().train.read(), (10, 1)))
        mapped = np.load(file, mmap_mode="r")
        fit("MNIST", mapped[:60_000])
        means = fit("Ten times MNIST", mapped)
        with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
            chunks = (30_000,) * 20, (784,)
            x = array.map_blocks(chunk, file, chunks=chunks, meta=np.float32([[]]))
            print("The means differ by", np.abs(fit("On two workers", x) - means).max())
