"""The base of the rates that a report displays."""

import pytest

from tractline.report.rates import choose_rate_base


@pytest.mark.parametrize(
    ("exposure", "rate", "expected"),
    [
        ("population", 0.002, (1000, "population", 1000)),
        ("population / 1000", 0.98, (1, "population", 1000)),
        ("`all ages`/100_000", 98.0, (1, "`all ages`", 100_000)),
        ("boys + girls / 2", 0.5, (100, "boys + girls / 2", 100)),
    ],
)
def test_an_exposure_that_states_its_base_is_not_scaled_again(exposure, rate, expected):
    assert choose_rate_base(exposure, rate) == expected
