"""Text in a stored formula's strings and names stays text."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from cb_models.regression import load_regression, regress

CALL = "str(np.savetxt('marker', []))"
SMUGGLED = [
    f"I(s == '_quoted0_') + `' + {CALL} + '`",
    f"I(s == '_quoted0_0_') + `' + {CALL} + '`",
    f"I(s == '\\x5fquoted0_0_') + `' + {CALL} + '`",
    f"I(s == '_quoted' '0_0_') + `' + {CALL} + '`",
    f'I(s == "\\x5fquoted0_0_") + `" + {CALL} + "`',
    rf"""I((s == 'a\\') | (s == '`') | (s == '` + {CALL.replace("'", '"')} + `') | (s == '`'))""",
]


def table(labels):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.beta(2, 3, 40), "s": labels * 20, "a b": rng.normal(size=40)})


def fitted(formula, data):
    return regress(formula, data, "cb", method="laplace", priors="flat", draws=20, progress=False)


@pytest.mark.parametrize("terms", SMUGGLED)
def test_a_call_inside_a_name_or_a_string_never_runs(tmp_path, monkeypatch, terms):
    monkeypatch.chdir(tmp_path)
    fitted("y ~ s", table(["u", "v"])).save("fit")
    path = tmp_path / "fit" / "regression.json"
    content = json.loads(path.read_text())
    content["specification"]["formula"] = f"y ~ {terms}"
    path.write_text(json.dumps(content))
    with suppress(ValueError):
        load_regression("fit").predict(table(["u", "v"]))
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("label", ["_quoted0_", "_quoted0_0_", "a`b`c"])
def test_a_string_means_itself(tmp_path, label):
    data = table([label, "v"])
    fitted(f"y ~ I(s == {label!r}) + `a b`", data).save(tmp_path)
    plain = fitted("y ~ marked + `a b`", data.assign(marked=data.s == label))
    assert load_regression(tmp_path).log_likelihood == pytest.approx(plain.log_likelihood)
