"""Text in a stored formula's strings and names stays text."""

import json

import numpy as np
import pandas as pd
import pytest

from cb_models.regression import load_regression, regress

CALL = "str(np.savetxt('marker', []))"
NO_COLUMN, TRUST = "no column", "trust=True"
SMUGGLED = {
    f"I(s == '_quoted0_') + `' + {CALL} + '`": NO_COLUMN,
    f"I(s == '_quoted0_0_') + `' + {CALL} + '`": NO_COLUMN,
    f"I(s == '\\x5fquoted0_0_') + `' + {CALL} + '`": NO_COLUMN,
    f"I(s == '_quoted' '0_0_') + `' + {CALL} + '`": NO_COLUMN,
    # pandas calls a function that it is given as a bound.
    "C(s, levels=lag(_column0_, 99).clip(exit))": TRUST,
    "C(s, levels=lag(_column0_, 99).clip(NP.savetxt))": TRUST,
    "I(lag(`a b`, 99).clip(np.savetxt))": TRUST,
}


def table(labels):
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=40) for name in ("a b", "NP.savetxt", "Np.savetxt")}
    return pd.DataFrame({"y": rng.beta(2, 3, 40), "s": labels * 20, **numbers})


def fitted(formula, data):
    return regress(formula, data, "cb", method="laplace", priors="flat", draws=20, progress=False)


@pytest.fixture(scope="module")
def fit():
    return fitted("y ~ s + `a b` + `NP.savetxt` + `Np.savetxt`", table(["u", "v"]))


@pytest.mark.parametrize(("terms", "message"), SMUGGLED.items())
def test_no_call_is_smuggled_in(fit, tmp_path, monkeypatch, terms, message):
    monkeypatch.chdir(tmp_path)
    fit.save("fit")
    path = tmp_path / "fit" / "regression.json"
    content = json.loads(path.read_text())
    content["specification"]["formula"] = f"y ~ {terms}"
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        load_regression("fit")
    assert not (tmp_path / "marker").exists()


def test_contrasts_load_without_trust(tmp_path):
    formula = "y ~ C(s, contr.treatment(base='v'), levels=['v', 'u']) + C(s, Sum):NP.savetxt"
    saved = fitted(formula, table(["u", "v"]))
    saved.save(tmp_path)
    pd.testing.assert_frame_equal(load_regression(tmp_path).summary(), saved.summary())


@pytest.mark.parametrize("label", ["_quoted0_0_", "a`b`c"])
def test_a_string_means_itself(tmp_path, label):
    data = table([label, "v"])
    fitted(f"y ~ I(s == {label!r}) + `a b`", data).save(tmp_path)
    plain = fitted("y ~ marked + `a b`", data.assign(marked=data.s == label))
    assert load_regression(tmp_path).log_likelihood == pytest.approx(plain.log_likelihood)
