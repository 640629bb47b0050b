import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from cb_models.cli import main
from cb_models.paper import reproduce
from cb_models.paper.trials import PRESETS, Trial


@pytest.mark.slow
def test_the_smoke_preset_makes_every_part_and_resumes(tmp_path, monkeypatch):
    pytest.importorskip("pyro")
    # A run's own pictures are slow to draw, and no part of the report.
    monkeypatch.setattr("cb_models.vae.training.draw_run", lambda *_: None)
    assert main(["paper", "--preset=smoke", f"--out={tmp_path}"]) == 0
    report = (tmp_path / "report.md").read_text()
    for title in [
        *(f"Figure {n}" for n in range(1, 7)),
        "Table 1",
        "The β sweep",
        "Flows",
        "Beyond",
    ]:
        assert f"## {title}" in report
    assert len(list((tmp_path / "paper").glob("*.png"))) == 7
    assert np.isfinite(pd.read_csv(tmp_path / "paper/results.csv").elbo).all()

    monkeypatch.setattr(Trial, "run", None)
    assert reproduce(tmp_path, preset="smoke").read_text() == report
    with pytest.raises(ValueError, match="another preset"):
        reproduce(tmp_path, ["figure2"], preset="laptop")

    (Trial("beta", 1, colour=True).folder(tmp_path) / "result.json").unlink()
    unfinished = reproduce(tmp_path, ["table1"], "smoke", report_only=True).read_text()
    assert "Trials not yet run: 1." in unfinished

    # Verdicts follow the stored results.
    for seed in (0, 1):
        path = Trial("cb", seed, long=True).folder(tmp_path) / "result.json"
        result = json.loads(path.read_text())
        result["rows"][0]["elbo"] = 1480
        path.write_text(json.dumps(result))
    claim = "The CB ELBO passes the published one in 3 epochs | 1470 | "
    assert claim + "1480.0 ± 0.0 | yes" in reproduce(tmp_path, ["figure4"], "smoke").read_text()
    assert report.partition(claim)[2].splitlines()[0].endswith("| **no** |")


def test_a_folder_of_colour_images_takes_the_place_of_the_download(tmp_path):
    pytest.importorskip("pyro")
    rng = np.random.default_rng(0)
    for source in ("first", "second"):
        (tmp_path / source).mkdir()
        for part, count in (("train_a", 12), ("train_b", 12), ("test", 6)):
            images = rng.integers(256, size=(count, 4, 4, 3), dtype=np.uint8)
            np.savez(tmp_path / source / part, images=images, labels=np.arange(count) % 2)
    preset = replace(PRESETS["smoke"], colour=str(tmp_path / "first"))
    Trial("cb", 0, colour=True).run(preset, tmp_path, None)

    report = partial(reproduce, tmp_path, ["table1"], "smoke", report_only=True)
    text = report(cifar_dir=tmp_path / "first").read_text()
    assert "`first`, 24 to train and 6 to test" in text
    assert "cb-ppl paper table1 --preset smoke --out runs/paper --cifar-dir first\n" in text
    with pytest.raises(ValueError, match="trials on other images"):
        report(cifar_dir=tmp_path / "second")


def test_a_trial_that_diverges_is_recorded(tmp_path, monkeypatch):
    pytest.importorskip("pyro")
    from cb_models.vae.trainer import Trainer

    monkeypatch.setattr(Trainer, "epoch", lambda *_: np.nan)
    report = reproduce(tmp_path, ["flows", "figure2", "figure4"], "smoke").read_text()
    assert "| CB | diverged | diverged |" in report
    assert "| 1470 | diverged | unclear |" in report
    assert "**no**" not in report
    assert Trial("cb", 0).stored(PRESETS["smoke"], tmp_path, None)[0]["diverged"]
