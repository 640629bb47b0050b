import pytest

pytest.importorskip("pyro")
