"""Map classes and number formats."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tractline.report import colors
from tractline.report.formatting import format_number, round_values


@given(st.lists(st.floats(-1e9, 1e9, width=32) | st.just(np.nan), min_size=1), st.booleans())
def test_classes_keep_the_order_of_the_values_and_never_straddle_a_true_zero(values, diverging):
    values = np.sort(values)
    classes = colors.classify_values(values, diverging=diverging)
    finite = np.isfinite(values)
    assert ((classes.codes >= 0) == finite).all() and (np.diff(classes.codes[finite]) >= 0).all()
    assert len({color for color, _ in classes.legend} - {colors.NO_DATA}) == len(classes.legend)
    assert not (diverging and set(classes.codes[values < 0]) & set(classes.codes[values > 0]))
    assert [value is not None for value in round_values(values)] == finite.tolist()


def test_numbers_are_formatted_with_commas_and_significant_digits():
    formatted = [format_number(value) for value in (1234567.8, 12.345, -0.0012345, 3.0, -0.0, 2e-9, None)]
    assert formatted == ["1,234,568", "12.3", "-0.00123", "3", "0", "2.0e-09", "\N{EN DASH}"]
