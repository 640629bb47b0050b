import pytest

pytest.importorskip("pyro")


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a tiny run's time."""
    monkeypatch.setattr("cb_models.vae.training.draw_run", lambda *_: None)
