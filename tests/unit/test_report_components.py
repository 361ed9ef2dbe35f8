"""The components that a clustering's scatter plot uses are those of `principal_components`."""

import numpy as np
import pandas as pd

from tractline.methods.components import principal_components
from tractline.report.clusters import _compute_two_components


def test_the_scores_and_shares_equal_those_of_the_method_and_a_constant_is_omitted():
    random = np.random.default_rng(0)
    values = random.normal(size=(30, 4)) @ random.normal(size=(4, 4))
    expected = principal_components(pd.DataFrame(values))
    scores, shares = _compute_two_components(np.c_[values, np.ones(30)])
    np.testing.assert_allclose(scores, expected.scores.iloc[:, :2], atol=1e-12)
    np.testing.assert_allclose(shares, expected.variance["share"].iloc[:2])


def test_collinear_variables_have_no_second_component():
    assert _compute_two_components(np.outer(np.arange(9), [1.0, 2.0])) is None
