"""Peak private memory of one epoch, from a mapped .npy file and from a folder. Linux only."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def peak_megabytes(data: Path) -> int:
    """RssAnon leaves out the pages of a mapped file, which the system can drop at will."""
    options = "--epochs=1", "--hidden-dim=8", "--latent-dim=2", "--batch-size=512", "--overwrite"
    plain = "--likelihood=cb", "--prior=normal", "--no-centre"
    command = [sys.executable, "-m", "cb_models.cli", "vae", "train", data, *options, *plain]
    peak = 0
    with subprocess.Popen(
        [*command, "--out", data.parent / "run"], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError("Training failed.")
    return peak // 1024


rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for count in (60_000, 600_000):
        np.save(folder / "x.npy", rng.integers(256, size=(count, 28, 28), dtype=np.uint8))
        print(
            f".npy of {count:,} images of 28 × 28: {peak_megabytes(folder / 'x.npy')} MB",
            flush=True,
        )
    (folder / "images").mkdir()
    Image.fromarray(rng.integers(256, size=(28, 28), dtype=np.uint8)).save(folder / "one.png")
    content = (folder / "one.png").read_bytes()
    for count in (3000, 30_000):
        for i in range(count):
            (folder / "images" / f"{i}.png").write_bytes(content)
        print(
            f"folder of {count:,} such images: {peak_megabytes(folder / 'images')} MB", flush=True
        )
