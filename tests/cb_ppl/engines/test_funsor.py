"""A process has one funsor back end, and NumPyro's enumeration needs the other."""

from pathlib import Path

import pytest

from ...support import ROOT, python


def test_each_distribution_works_under_pyros_funsor_back_end():
    pytest.importorskip("pyro"), pytest.importorskip("funsor")
    python("-m", "pytest", "-q", Path(__file__).with_name("under_funsor.py"), cwd=ROOT)
