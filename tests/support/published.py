"""Run the examples, and compare both Tractline and docs/published.md with their publications' figures."""

import json
import re
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest

from tests.support.helpers import ROOT, ProjectDirectory

PAGE = ROOT / "docs/published.md"


def copy_example(factory, name, extra_sections=""):
    """Copy the example `name` with an empty data directory, and append `extra_sections` to its project file."""
    directory = ProjectDirectory(factory.mktemp(name)).write(
        (ROOT / "examples" / name / "tractline.toml").read_text() + extra_sections
    )
    (directory.path / "data").mkdir()
    return directory


def query_pairs(directory, query):
    return dict(directory.sql(query).to_numpy())


def get_fit_figures(directory, model, estimator="ols", regime=None, names=None):
    """Return one fit's statistics by name, and its coefficients as `coef/<term>`, `se/<term>` and `t/<term>`."""
    where = f"model = '{model}' AND estimator = '{estimator}' AND coalesce(regime, '') = '{regime or ''}'"
    figures = query_pairs(directory, f"SELECT statistic, value FROM model_statistics WHERE {where}")
    for row in directory.sql(f"FROM coefficients WHERE {where}").itertuples():
        term = (names or {}).get(row.term, row.term)
        figures |= {f"coef/{term}": row.estimate, f"se/{term}": row.std_error, f"t/{term}": row.statistic}
    return figures | {"df_resid": figures.get("df_residual"), "sigma2": figures.get("sigma", np.nan) ** 2}


def read_published_figures(source):
    """Return a publication's figures, by group and name. Each has `published`, `tolerance` and `reproduced`."""
    document = json.loads((source / "expected.json").read_text())
    if "models" in document:
        return document["models"]
    groups = defaultdict(dict)
    for entry in document.get("draft_2019", document)["figures"]:
        name, value = entry["figure"], entry["published"]
        if "draft_2019" in document:
            group, rule = "draft_gwr" if name.startswith("gwr") else "draft", {"tolerance": 1e-4, "relative": True}
        else:
            group, _, name = name.partition(".")
            rule = {"tolerance": 1e-6 if value < 1 else 0}
        groups[group][name] = {"published": value, "reproduced": True} | rule
    return groups


def read_page_rows(heading):
    """Return the cells of each row of the tables under a heading of the page."""
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [line.strip("| ").split(" | ") for line in re.findall(r"^\|.*\d.*", section, re.MULTILINE)]


def read_reproduced_rows():
    """Return, by group and sample figure: the figure count, the published and actual values, the tolerance."""
    rows = ((*key.strip("`").split("/", 1), count, rest) for _, count, key, *rest in read_page_rows("What reproduces"))
    return {(group, name): (int(count), *rest) for group, name, count, rest in rows}


def approximate_printed(text):
    """Return an approximation that equals any number that rounds to `text`."""
    number = Decimal(text.replace(",", ""))
    return pytest.approx(float(number), abs=0.51 * 10.0 ** number.as_tuple().exponent)


def assert_reproduced(source, figures):
    """Assert that `figures`, by group, match the publication, and that each group has the count in `PAGE`."""
    groups = read_published_figures(source)
    for group, values in figures.items():
        checked = {name: entry for name, entry in groups[group].items() if entry["reproduced"] and name in values}
        for name, entry in checked.items():
            tolerance = entry["tolerance"] * (abs(entry["published"]) if entry.get("relative") else 1)
            assert values[name] == pytest.approx(entry["published"], abs=tolerance), (group, name)
        [(name, count, published, actual, tolerance)] = [
            (name, *row)
            for (row_group, name), row in read_reproduced_rows().items()
            if row_group == group and name in checked and float(row[1]) == checked[name]["published"]
        ]
        assert (len(checked), values[name]) == (count, approximate_printed(actual)), (group, name, published)
        suffix = " of it" if checked[name].get("relative") else ""
        assert tolerance == f"{checked[name]['tolerance']:g}{suffix}"


def assert_differs(figure, published, actual):
    """Assert that `PAGE` lists `figure` as different, with the values `published` and `actual`."""
    [printed] = [cells[1:3] for cells in read_page_rows("What differs") if cells[0] == figure]
    for numbers, text in zip([published, actual], printed, strict=True):
        assert np.ravel(numbers).tolist() == [approximate_printed(item) for item in text.split(", ")], figure
    assert printed[0] != printed[1]
