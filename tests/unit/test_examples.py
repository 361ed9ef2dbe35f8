"""Checks of the examples and of docs/published.md that need no data."""

import re
from collections import Counter

import pytest

from tests.support.helpers import ROOT
from tests.support.published import PAGE, read_page_rows, read_reproduced_rows
from tractline.config.project import parse_config

EXAMPLES = sorted(path.parent.name for path in (ROOT / "examples").glob("*/tractline.toml"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_valid_listed_and_tested(name):
    assert parse_config((ROOT / "examples" / name / "tractline.toml").read_text()).partitions
    assert f"]({name}/tractline.toml)" in (ROOT / "examples/README.md").read_text()
    assert (ROOT / f"tests/e2e/test_example_{name}.py").exists()


def test_the_page_s_totals_add_up_and_each_of_its_rows_is_named_by_a_test():
    counts = Counter()
    for label, count, *_ in read_page_rows("What reproduces"):
        counts[label.partition(":")[0]] += int(count)
    totals = re.findall(r"^\| (\w+)[^|]*\|[^|]*\| (\d+) \|$", PAGE.read_text(), re.MULTILINE)
    assert {name: int(total) for name, total in totals} == counts and sorted(map(str.lower, counts)) == EXAMPLES
    texts = [path.read_text() for path in (ROOT / "tests").rglob("test_*.py")]
    tests = "".join(text for text in texts if "assert_reproduced" in text or "assert_differs" in text)
    names = [group for group, _ in read_reproduced_rows()] + [cells[0] for cells in read_page_rows("What differs")]
    assert [name for name in names if f'"{name}"' not in tests] == []
