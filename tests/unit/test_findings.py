"""Findings and labels, from small tables with planted values."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from tractline.report.cluster_labels import describe_clusters
from tractline.report.findings import change, description, segregation
from tractline.report.findings.models import EffectDirections, LowestAic, Outcome, iter_lowest_aic, select_quoted_fit
from tractline.report.formatting import Noun
from tractline.report.labels import Labels
from tractline.report.records import convert_to_records
from tractline.report.region_names import format_region_key
from tractline.report.rows import RowReader
from tractline.schemas.records import VariableRecord
from tractline.schemas.registry import TABLES_BY_NAME


def build_record(name, label, unit=None, kind="ratio"):
    return VariableRecord(variable=name, origin="derived", used=True, description="", label=label, unit=unit, kind=kind)


RECORDS = [
    build_record("median_income", "Median household income", "dollars", "median"),
    build_record("pct_foreign_born", "Foreign born", "percent"),
    build_record("pct_poverty", "Poverty rate", "percent"),
    build_record("white", "White residents", "people", "count"),
    build_record("black", "Black residents", "people", "count"),
    build_record("asthma", "Asthma, per 1,000"),
    build_record("rate_a", "Rate"),
    build_record("rate_b", "Rate"),
]
LABELS = Labels({record.variable: record for record in RECORDS}, Noun("tract", "tracts"))


def build_reader(**tables):
    """Return a reader of declared tables that hold the given rows, in the region `a` and 2020 by default."""
    connection = duckdb.connect()
    for name, rows in tables.items():
        columns = [f'"{column.name}" {column.type}' for column in TABLES_BY_NAME[name].columns]
        connection.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        if rows:
            frame = pd.DataFrame([{"region": "a", "vintage": 2020} | row for row in rows])
            connection.from_df(frame).query("frame", f"INSERT INTO {name} BY NAME FROM frame")
    return RowReader(connection, "true")


def build_index(measure, groups, corrected, half_width=0.01, **fields):
    row = {"analysis": "race", "measure": measure, "groups": groups, "value": corrected + 0.05}
    row |= {"value_corrected": corrected, "low": corrected - half_width, "high": corrected + half_width}
    return row | {"determined": half_width <= 0.1} | fields


def render_findings(findings):
    return " ".join(finding.render_sentence(LABELS) for finding in findings)


def test_an_undetermined_index_is_never_quoted_although_it_is_the_highest():
    pairs = [build_index("dissimilarity", "white,rare", 0.8, 0.19), build_index("dissimilarity", "white,black", 0.5)]
    rows = build_reader(segregation=pairs)
    [finding] = segregation.list_segregation_findings(rows, "race")
    assert finding.render_sentence(LABELS).startswith("For White and Black residents, 50% of either")
    assert finding.index == pytest.approx((0.5, 0.49, 0.51))
    assert len(rows.connection.sql(finding.sources[0].format_query())) == 2


def test_an_interval_has_enough_decimals_for_its_bounds_to_differ():
    rows = build_reader(segregation=[build_index("dissimilarity", "white,black", 0.81, 0.003)])
    assert "0.810, 90% interval 0.807 to 0.813" in render_findings(segregation.list_segregation_findings(rows, "race"))


def test_an_analysis_with_no_determined_index_states_no_number():
    indices = [build_index(measure, "white,black", 0.4, 0.3) for measure in ("dissimilarity", "theil_h")]
    text = render_findings(segregation.list_segregation_findings(build_reader(segregation=indices), "race"))
    assert text == "The survey's sample is too small to measure segregation between White and Black residents."


@pytest.mark.parametrize(("runner_up", "is_highest"), [(0.4, True), (0.49, False)])
def test_a_pair_is_the_most_separated_only_if_its_interval_is_above_the_others(runner_up, is_highest):
    pairs = [build_index("dissimilarity", "white,black", 0.5), build_index("dissimilarity", "white,other", runner_up)]
    text = render_findings(segregation.list_segregation_findings(build_reader(segregation=pairs), "race"))
    assert text.startswith("The most separated") == is_highest


@pytest.mark.parametrize(
    ("low", "high", "half_width", "expected"),
    [
        (-0.008, 0.002, 0.01, "did not change significantly (Theil's H: -0.003 net of survey noise"),
        (-0.005, -0.001, 0.01, "residents fell (Theil's H: -0.003"),
        (-0.005, -0.001, 0.3, "too small to measure"),
    ],
)
def test_an_index_s_change_is_the_corrected_one_although_the_surveyed_value_rose(low, high, half_width, expected):
    levels = [build_index("theil_h", "white,black", 0.3, half_width, vintage=year) for year in (2015, 2020)]
    row = {"analysis": "race", "measure": "theil_h", "groups": "white,black", "from_vintage": 2015}
    row |= {"from_value": 0.358, "value": 0.359, "difference": 0.001, "difference_corrected": -0.003}
    rows = build_reader(segregation=levels, index_change=[row | {"low": low, "high": high}])
    text = render_findings(segregation.list_index_change_findings(rows, "race"))
    assert expected in text and "0.35" not in text


def test_regions_are_ranked_within_one_vintage_by_determined_corrected_indices():
    indices = [
        build_index("theil_h", "white,black", 0.30, region="a"),
        build_index("theil_h", "white,black", 0.29, region="b", value=0.9),
        build_index("theil_h", "white,black", 0.10, region="c"),
        build_index("theil_h", "white,black", 0.60, 0.3, region="d"),
        build_index("theil_h", "white,black", 0.70, region="c", vintage=2010),
    ]
    names = {key: key.upper() for key in "abcd"}
    rows = segregation.read_regional_indices(build_reader(segregation=indices), "race")
    [ranking] = segregation.list_index_rankings(rows, names)
    assert (ranking.vintage, ranking.highest[0], ranking.lowest[0], ranking.overlap_count) == (2020, "A", "C", 1)


@pytest.mark.parametrize(("variable", "expected"), [("pct_poverty", "The poverty rate rose"), ("x_1", "x_1 rose")])
def test_a_region_s_change_starts_with_a_capital_unless_its_variable_has_no_label(variable, expected):
    numbers = {"from_vintage": 2010, "vintage": 2020, "from_estimate": 1.0, "estimate": 2.0, "moe": 0.5}
    assert change.RegionChange(variable=variable, **numbers, sources=()).render_sentence(LABELS).startswith(expected)


def test_the_most_widespread_change_counts_q_values_over_the_longest_period():
    def build_rows(variable, q_values, from_vintage=2010):
        row = {"variable": variable, "from_vintage": from_vintage, "significant": True, "approximate": False}
        return [row | {"difference": 1.0 - 2 * (index == 0), "q_value": q} for index, q in enumerate(q_values)]

    changes = [*build_rows("white", [0.01, 0.2, 0.2, 0.2]), *build_rows("white", [0.01] * 4, 2015)]
    changes += [*build_rows("asthma", [0.01, 0.05, 0.09, None]), *build_rows("age", [0.01] * 4)]
    counts = change.query_change_counts(build_reader(change=changes))
    assert change.find_widespread_change(counts, []).variable == "age"
    assert change.find_widespread_change(counts, ["age"]).render_sentence(LABELS) == (
        "Apart from variables that depend on the vintage, the most widespread change is in “Asthma, per 1,000”: from "
        "2010 to 2020 it rose in 2 and fell in 1 of 3 tested tracts, at a false discovery rate of 10%."
    )


@pytest.mark.parametrize(
    ("noise", "expected"),
    [(0.14, "but survey noise alone would move 14%"), (0.2, "no evidence of change"), (np.nan, "is unknown")],
)
def test_moves_between_clusters_are_stated_beside_those_of_survey_noise(noise, expected):
    row = {"clustering": "moves", "from_vintage": 2010, "from_cluster": 1}
    cells = [{"cluster": 1, "tracts": 81, "noise_share": 1 - noise}, {"cluster": 2, "tracts": 19, "noise_share": noise}]
    rows = build_reader(transitions=[row | cell for cell in cells])
    text = render_findings(change.list_transition_findings(rows, "moves"))
    assert text.startswith("In “Moves”, 19% of tracts") and expected in text


def test_aic_is_compared_within_each_likelihood_and_tobit_is_quoted():
    fits = pd.DataFrame(
        [("ols", "normal", 90, 9), ("lag", "normal", 81, 0), ("gwr", "count", 5, 0), ("tobit", "censored", None, None)],
        columns=["estimator", "likelihood", "aic", "delta_aic"],
    ).assign(region="a", vintage=2020, model="m", regime=None)
    [finding] = iter_lowest_aic(fits := convert_to_records(fits))
    assert finding == LowestAic(best=("lag",), compared=("lag", "ols"), sources=finding.sources)
    effects = [{"estimator": name, "p_value": 0.5} for name in ("ols", "lag", "tobit")]
    assert select_quoted_fit(fits, effects)["estimator"] == "tobit"
    assert select_quoted_fit(fits[:3], effects)["estimator"] == "lag"


def test_a_model_with_no_clear_effect_does_not_claim_that_there_is_none():
    outcome = Outcome("asthma", "asthma", is_rate=False)
    finding = EffectDirections(sources=(), estimator="ols", outcome=outcome, effects=(), unclear_variables=("white",))
    sentence = finding.render_sentence(LABELS)
    assert "no clear relation to the number of White" in sentence and "can miss a relation that exists" in sentence


def test_verification_is_a_headline_only_if_it_disagrees():
    def build_rows(*results):
        comparisons = [{"reference": "spreg 1.9", "passed": passed} for passed in results]
        return build_reader(verification=comparisons, notes=[], checks=[])

    assert description.find_verification(build_rows()) is None
    assert "spreg 1.9: all 2 agree. Comparisons that were skipped: 1." in render_findings(
        [description.find_verification(build_rows(True, True, None))]
    )
    assert not description.list_quality_findings(build_rows(True, None))
    assert "1 of 2 disagree" in render_findings(description.list_quality_findings(build_rows(True, False)))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("pct_foreign_born", "Foreign born (%)"),
        ("log(median_income)", "Log of median household income"),
        ("log(pct_poverty)", "Log of the poverty rate"),
        ("W_asthma", "Neighbors' mean of: Asthma, per 1,000"),
        ("C(side)[T.white]:asthma", "C(side)[T.white]:Asthma, per 1,000"),
        ("rate_a", "Rate (rate_a)"),
        ("unlabeled", "unlabeled"),
    ],
)
def test_terms_are_labeled_uniquely_and_levels_stay_as_written(term, expected):
    assert LABELS.format_term(term) == expected


def test_a_label_inside_a_sentence_is_prose_or_is_quoted():
    names = ("pct_poverty", "log(median_income)", "asthma", "x_1")
    expected = ["the poverty rate", "the log of median household income", "“Asthma, per 1,000”", "x_1"]
    assert list(map(LABELS.format_term_phrase, names)) == expected


def test_clusters_are_described_by_labels():
    profiles = pd.DataFrame({"cluster": [1, 1, 2, 2], "variable": ["white", "asthma"] * 2, "mean": [0.6, 0.1, 0, 1]})
    profiles = convert_to_records(profiles.assign(z_score=[0.1, -2, 1, 0]))
    expected = {1: "very low “Asthma, per 1,000”", 2: "high number of White residents"}
    assert describe_clusters(profiles, "kmeans", LABELS) == expected
    assert describe_clusters(profiles, "information", LABELS)[1] == "60% White residents"


def test_values_and_changes_carry_their_units():
    assert LABELS.format_estimate("median_income", 73793.4, 50.4) == "$73,793 ±$50"
    assert LABELS.format_difference("median_income", -1200.0) == "-$1,200"
    assert LABELS.format_difference("pct_poverty", 1.62, 0.21) == "+1.6 points ±0.2"
    assert LABELS.format_estimate("white", 1200.4, np.nan) == "1,200"


def test_a_region_s_key_becomes_its_name():
    names = [format_region_key(key) for key in ("new_york_city", "nyc", "kent_county_de", "DeKalb")]
    assert names == ["New York City", "NYC", "Kent County, DE", "DeKalb"]
