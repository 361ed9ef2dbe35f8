"""Convert dollar amounts between years."""

from collections.abc import Mapping

from tractline.errors import TractlineError

#: Annual averages of the Bureau of Labor Statistics' R-CPI-U-RS (December 1977 = 100), which the Census Bureau
#: recommends for comparing ACS vintages.
PRICE_INDEX = {
    2009: 314.7,
    2010: 319.8,
    2011: 330.0,
    2012: 336.9,
    2013: 342.0,
    2014: 347.7,
    2015: 348.3,
    2016: 352.8,
    2017: 360.3,
    2018: 369.1,
    2019: 375.8,
    2020: 380.8,
    2021: 399.2,
    2022: 431.5,
    2023: 449.3,
    2024: 462.5,
}


def get_price_factor(vintage: int, dollars: int, supplied: Mapping[int, float]) -> float:
    """Return the factor from dollars of `vintage` to those of the year `dollars`. `supplied` overrides the index."""
    index = {**PRICE_INDEX, **supplied}
    if vintage == dollars:
        return 1.0
    if missing := [year for year in (dollars, vintage) if year not in index]:
        hint = f"Add its R-CPI-U-RS annual average under [price_index], as in 2024 = {PRICE_INDEX[2024]}."
        raise TractlineError(f"there is no price index for {missing[0]}. {hint}")
    return index[dollars] / index[vintage]
