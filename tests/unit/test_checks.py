"""Each table's suite gives the verdicts of Great Expectations' own way to validate."""

import great_expectations.expectations as expect
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tests.support.public_routes import run_batch
from tractline.schemas.arrow import build_arrow_schema
from tractline.schemas.declaration import Column, Table
from tractline.schemas.validation import validate_table

COLUMNS = (
    Column("geoid", "VARCHAR", "", filled="all"),
    Column("term", "VARCHAR", ""),
    Column("share", "DOUBLE", "", filled="some", low=0, high=1),
)
TABLE = Table("shares", "", COLUMNS, key=("geoid", "term"))
SUITE = [
    expect.ExpectTableRowCountToBeBetween(min_value=1),
    expect.ExpectCompoundColumnsToBeUnique(column_list=["geoid", "term"]),
    expect.ExpectColumnValuesToNotBeNull(column="geoid"),
    expect.ExpectColumnProportionOfNonNullValuesToBeBetween(column="share", min_value=0, strict_min=True),
    expect.ExpectColumnValuesToBeBetween(column="share", min_value=0, max_value=1),
]
ROWS = st.fixed_dictionaries(
    {
        "geoid": st.sampled_from(["a", "b", "c", None]),
        "term": st.sampled_from(["x", "y", None]),
        "share": st.sampled_from([None, -0.1, 0.0, 0.5, 1.0, 1.5]),
    }
)


@given(st.lists(ROWS, max_size=4))
def test_outcomes_equal_those_of_the_public_route(rows):
    data = pa.Table.from_pylist(rows, build_arrow_schema(TABLE.columns))
    results = run_batch([expectation.copy() for expectation in SUITE], data)
    expected = {result.expectation_config.type: result.success for result in results}
    assert {outcome.expectation: outcome.passed for outcome in validate_table(TABLE, data)} == expected
