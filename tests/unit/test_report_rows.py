"""A batch of vintages returns the rows that separate queries would, and the filters equal those of pandas."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from tractline.report.records import convert_to_records
from tractline.report.rows import BatchRowReader, PartitionBatch, RowReader, filter_rows

QUERIES = [
    ("*", "t", ""),
    ("name, sum(value) AS total", "t", "AND value > 1 GROUP BY ALL ORDER BY total DESC"),
]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("vintage", [2018, 2019, 2020], ids=["no rows", "with nulls", "without nulls"])
def test_a_batch_returns_the_rows_and_types_of_one_partition(query, vintage):
    connection = duckdb.connect()
    rows = "('a', 2020, 'x', 2), ('a', 2019, 'y', NULL), ('b', 2020, 'x', 9), ('a', 2020, 'w', 5), ('a', 2019, 'x', 3)"
    connection.execute(f"CREATE TABLE t AS FROM (VALUES {rows}) v(region, vintage, name, value)")
    condition, batch = (
        f"region = 'a' AND vintage = {vintage}",
        PartitionBatch(connection, ["b", "a"], [2018, 2019, 2020]),
    )
    reader, expected = BatchRowReader(connection, batch, "a", vintage), RowReader(connection, condition).select(*query)
    pd.testing.assert_frame_equal(reader.select(*query), expected)
    assert reader.select_records(*query) == convert_to_records(expected.astype(object).where(expected.notna(), None))


def test_the_filters_equal_those_of_pandas():
    frame = pd.DataFrame({"name": ["a", "b", None, "a"], "size": pd.array([1, None, 1, 2]), "x": [0, 1, np.nan, 3]})
    for actual, labels in [
        (filter_rows(frame, name="a"), [0, 3]),
        (filter_rows(frame, name=None, size=1), [2]),
        (filter_rows(frame, name="c", size=1), []),
    ]:
        pd.testing.assert_frame_equal(actual, frame.loc[labels], check_index_type=False)
