"""The printed report, the command's tables, and what the pictures show."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cb_models.regression import load_regression

from ..cli.test_cli import run
from .support import fitted, generate, maximum

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
DATA = generate()


def numbers_after(label, text):
    line = re.search(rf"^{re.escape(label)}  +(.*)", text, re.MULTILINE)[1]
    return [float(word) for word in line.split()]


def test_the_report_of_maximum_likelihood():
    data = DATA.assign(z=DATA.z.where(DATA.index > 1))
    with pytest.warns(UserWarning, match="dropped"):
        fit = maximum("y ~ z + (1 + x | site) + (1 | block)", data, missing="drop")
    text, summary = str(fit), fit.summary()
    assert "142; 2 more had a missing value" in text and "12 of site, 8 of block" in text
    assert "ess" not in text and "r_hat" not in text
    estimate, error = summary.loc["z", ["mean", "sd"]]
    z, ends = estimate / error, stats.norm(estimate, error).interval(0.9)
    expected = [estimate, error, *ends, round(z, 2), 2 * stats.norm.sf(abs(z))]
    np.testing.assert_allclose(numbers_after("z", text), expected, rtol=1e-3)
    for group, label, name in [
        ("site", "sd of x", "group_sd_x"),
        ("site", "correlation of Intercept and x", "group_correlation"),
        ("block", "sd of Intercept", "group_sd_block"),
    ]:
        found = numbers_after(label, text.partition(f"Random effects of {group}")[2])
        np.testing.assert_allclose(found, summary.loc[name][:4], rtol=1e-3)
    assert numbers_after("AIC", text) == [round(fit.aic, 2)]
    assert "{:.3f} marginal, {:.3f} conditional".format(*fit.r2()) in text


def test_with_priors_there_is_no_p_and_a_users_text_stays_text():
    data = DATA.assign(soil="<b>" + DATA.soil).rename(columns={"site": "<i>"})
    fit = fitted("y ~ soil + gp(x, k=5) + (1 | `<i>`)", data)
    assert len(numbers_after("Intercept", str(fit))) == 4 and "gp_range" in str(fit)
    page = fit._repr_html_()
    assert "soil[T.&lt;b&gt;loam]" in page and "<b>loam" not in page and "<i>" not in page


def test_the_command_writes_the_report_and_the_tables(tmp_path, capsys):
    DATA.assign(wet=DATA.z > 0).to_csv(file := tmp_path / "plots.csv", index=False)
    out = tmp_path / "out"
    model = [file, "ends ~ soil * wet", "--family", "beta", "--zeros", "~ x", "--out", out]
    model += ["--method", "laplace", "--priors", "flat", "--draws", "50"]
    assert run("regress", *model, "--means", "sol") == 1
    assert "not among the covariates" in capsys.readouterr().err and not out.exists()

    tables = ["--means", "soil", "wet", "--contrasts", "soil", "--by", "wet", "--simultaneous"]
    assert run("regress", *model, *tables) == 0
    fit, printed = load_regression(out), capsys.readouterr().out
    assert (out / "report.txt").read_text("utf-8") == f"{fit}\n" and str(fit) in printed
    assert "zeros: x" in printed and "sand − loam" in printed
    for name, table in {
        "tests": fit.tests(),
        "means": fit.means(["soil", "wet"], simultaneous=True),
        "contrasts": fit.contrasts("soil", by="wet", simultaneous=True),
    }.items():
        pd.testing.assert_frame_equal(pd.read_csv(out / f"{name}.csv"), table.reset_index())


def test_residuals_lie_behind_the_interval_and_can_be_left_out():
    fit = fitted("y ~ x + soil", DATA)
    for covariate in ("x", "soil"):
        panel = fit.plot_effect(covariate).axes[0]
        assert panel.lines[1].get_zorder() < panel.collections[0].get_zorder()
        assert len(fit.plot_effect(covariate, residuals=False).axes[0].lines) == 1


@pytest.mark.parametrize("name", ["{}", "plot {}", "the plots of the {}th farm by the north road"])
def test_the_levels_names_do_not_overlap(name):
    fit = fitted("y ~ farm", DATA.assign(farm=DATA.site.map(name.format).astype("category")))
    figure = fit.plot_effect("farm")
    figure.draw_without_rendering()
    (panel,) = figure.axes
    axis = panel.xaxis if panel.get_xlabel() == "farm" else panel.yaxis
    boxes = [label.get_window_extent() for label in axis.get_ticklabels()]
    assert len(boxes) == 12 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert panel.get_position().width > 0.5


def test_the_envelope_holds_95_percent_of_each_order_statistic():
    outline = fitted("y ~ x", DATA).plot_residuals().axes[0].collections[0].get_paths()[0].vertices
    band = pd.DataFrame(outline).groupby(0)[1].agg(["min", "max"])
    ordered = np.sort(np.random.default_rng(0).normal(size=(10_000, len(DATA))))
    inside = (band["min"].to_numpy() < ordered) & (ordered < band["max"].to_numpy())
    np.testing.assert_allclose(inside.mean(axis=0), 0.95, atol=0.01)


def test_means_that_cannot_be_had_are_refused_before_the_fit(tmp_path, capsys):
    DATA.to_csv(tmp_path / "plots.csv")
    options = "--method", "laplace", "--means", "x", "--out", tmp_path / "out"
    assert run("regress", tmp_path / "plots.csv", "y ~ I(x.rank())", *options) == 1
    assert "depends on the other rows" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
