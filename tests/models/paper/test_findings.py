import numpy as np
import pandas as pd

from cb_models.paper.findings import Estimate


def test_verdicts_need_two_standard_errors():
    cases = [[5, 6], [-5, -6], [-1, 6], [5, np.nan]]
    assert [Estimate.of(pd.Series(case)).above() for case in cases] == [
        "yes",
        "no",
        "unclear",
        "unclear",
    ]
