"""The headline numbers of each region and vintage, for the pages that compare them."""

import json

import pandas as pd

from tractline.census.dollars import PRICE_INDEX
from tractline.report.findings.segregation import OVERALL_MEASURES, add_quoted_values
from tractline.report.records import Record
from tractline.report.rows import RowReader

_SLOPES = """SELECT region, vintage, model, term, estimator, estimate AS quoted, low, high, dollar_year, dollar_power
    FROM coefficients"""


def query_indices(rows: RowReader) -> list[Record]:
    """Return the overall index and each dissimilarity of whole regions, with the keys of `add_quoted_values`."""
    condition = f"AND area IS NULL AND radius_km IS NULL AND measure IN {(*OVERALL_MEASURES, 'dissimilarity')}"
    order = "ORDER BY analysis, measure DESC, region, vintage, groups"
    return add_quoted_values(rows.select_records("*", "segregation", f"{condition} {order}"))


def query_slopes(rows: RowReader) -> pd.DataFrame:
    """Return each vintage's coefficients with 95% intervals, excluding intercepts, categories and regimes.

    A coefficient that depends on prices is converted to its model's latest dollars, where a factor converts it.
    """
    condition = "AND vintage NOT NULL AND regime IS NULL AND term != 'Intercept' AND NOT ends_with(term, ']')"
    slopes = rows.query(_SLOPES, f"{condition} ORDER BY model, region, vintage, rowid")
    if slopes["dollar_year"].nunique() < 2:
        return slopes
    supplied = rows.query("SELECT settings::JSON->>'price_index' FROM lineage", "AND asset = 'tracts'").iat[0, 0]
    prices = PRICE_INDEX | {int(year): value for year, value in json.loads(supplied or "{}").items()}
    latest = slopes.groupby("model")["dollar_year"].transform("max")
    factors = (latest.map(prices) / slopes["dollar_year"].map(prices)) ** slopes["dollar_power"]
    converted = {column: slopes[column] * factors.fillna(1) for column in ("quoted", "low", "high")}
    return slopes.assign(**converted, dollar_year=latest.where(factors.notna(), slopes["dollar_year"]))


def describe_slopes(slopes: list[Record]) -> str:
    """Return a caption on one term's labeled rows of `query_slopes`: its only estimator, and its dollars."""
    # A chart of one estimator has no legend.
    sentences = [f"{name}." for name in names] if len(names := {row["estimator"] for row in slopes}) == 1 else []
    if len(years := {row["dollar_year"] for row in slopes if pd.notna(row["dollar_year"])}) > 1:
        sentences.append("Each is in its own vintage's dollars, so they do not compare.")
    elif len(years):
        sentences.append(f"In {min(years):.0f} dollars.")
    return " ".join(sentences)
