"""The parts of a count model's section: rate ratios, and maps of smoothed rates."""

import math
import re
from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd

from tractline.report import colors
from tractline.report.findings.models import MIN_EXCEEDANCE, get_outcome
from tractline.report.formatting import capitalize_text, format_interval, format_number
from tractline.report.glossary import get_estimator_name
from tractline.report.labels import Labels
from tractline.report.page import Section, build_table
from tractline.report.records import Record, convert_to_records, drop_null_records
from tractline.report.results import Results
from tractline.report.tables import label_rows
from tractline.warehouse.lineage import LineageRecord

#: The bounds between the classes of the exceedance probability, and each class's color by its label.
_EXCEEDANCE_BOUNDS = (1 - MIN_EXCEEDANCE, 0.2, 0.8, MIN_EXCEEDANCE)
_EXCEEDANCE_COLORS = {
    f"under {1 - MIN_EXCEEDANCE:.0%}: lower than the region": colors.DIVERGING[0],
    f"{1 - MIN_EXCEEDANCE:.0%} to 20%": colors.DIVERGING[2],
    "20% to 80%: unclear": colors.MUTED,
    f"80% to {MIN_EXCEEDANCE:.0%}": colors.DIVERGING[3],
    f"{MIN_EXCEEDANCE:.0%} or more: higher than the region": colors.DIVERGING[5],
}
_MAX_LISTED_RATES = 20
_SCALED_EXPOSURE = re.compile(r"(\w+|`[^`]+`)\s*/\s*(\d+(?:_\d+)*)")


def add_ratios(section: Section, coefficients: list[Record], labels: Labels) -> None:
    """Add the rate ratios or odds ratios in `coefficients`, with their 95% intervals."""
    for column, quantity in {"rate_ratio": "rate", "odds_ratio": "odds"}.items():
        if rows := label_rows(drop_null_records(coefficients, column), labels):
            rows = [row | {key: np.exp(row[key]) for key in ("low", "high")} for row in rows]
            numbers = {column: f"{quantity.capitalize()} ratio", "low": "95% low", "high": "95% high"}
            caption = f"One more unit of a term multiplies the {quantity} by its ratio; 1 is no difference."
            headings = {"term": "Term", "estimator": "Method", "regime": "Regime", **numbers}
            table = build_table("With 95% intervals", sorted(rows, key=itemgetter("term")), headings, caption)
            table.formats = dict.fromkeys(numbers.values(), partial(format_number, digits=4))
            section.add_subsection(f"{numbers[column]}s", table)


def add_smoothed_rates(section: Section, results: Results, record: LineageRecord) -> None:
    """Add each smoother's maps of the rate and of the probability that it exceeds the region's."""
    if not results.rows.has_rows("smoothed_rates"):
        return
    labels, noun = results.labels, results.noun
    outcome, exposure = labels.format_term(get_outcome(record).term), record.settings.get("exposure")
    rate_maps = []
    for estimator, rows in results.rows("smoothed_rates", model=record.label).groupby("estimator", sort=False):
        rows, method = rows.set_index("geoid"), get_estimator_name(estimator)
        regional_rate = rows["observed"].sum() / rows["exposure"].sum()
        scale, population, population_size = choose_rate_base(exposure, regional_rate) if exposure else (1, "", 1)
        unit = "count"
        if population:
            unit = f"per {population_size:,} {labels.get_unit(population) or labels.format_term(population)}"
        rates = scale * rows[["rate", "low", "high"]]
        intervals = map(format_interval, rates["low"], rates["high"], strict=True)
        notes = "95% interval " + pd.Series(intervals, rates.index)
        caption = f"The region's rate is {format_number(scale * regional_rate)}."
        title = f"{outcome}: rate by {method}"
        rate_map = results.maps.plot_values(title, rates["rate"], unit, section.title, caption, notes=notes)
        rate_maps.append(rate_map)
        probability = rows["exceedance_probability"]
        classes = pd.Series(np.take(list(_EXCEEDANCE_COLORS), np.digitize(probability, _EXCEEDANCE_BOUNDS)), rows.index)
        exceedance_map = results.maps.plot_labels(
            f"Probability that the rate exceeds the region's, by {method}",
            classes,
            section.title,
            _EXCEEDANCE_COLORS,
            notes=probability.map("Probability {:.0%}".format),
        )
        highest = rates.join(rows[["observed", "exposure"]]).nlargest(_MAX_LISTED_RATES, "low")
        highest["name"] = results.tracts["name"].reindex(highest.index).fillna(highest.index.to_series())
        headings = {"name": capitalize_text(noun.singular), "observed": "Count", "exposure": "Exposure"}
        headings |= {"rate": f"Rate, {unit}", "low": "95% low", "high": "95% high"}
        caption = "In order of the lower bound."
        table = build_table("Highest rates", convert_to_records(highest), headings, caption, collapsed=True)
        table.map_ids = highest.index.tolist()
        text = f"A rate from few cases is noisy, so smoothing moves each {noun.singular}'s toward what is typical."
        section.add_subsection(f"Rates by {method}", rate_map, exceedance_map, table, text=text)
    results.maps.set_initial_layer(next(iter(rate_maps), None))


def choose_rate_base(exposure: str, rate: float) -> tuple[int, str, int]:
    """Return the factor of the displayed rates, the population that they are per, and how many of it.

    An `exposure` such as `population / 1000` already states the base, so its rates are shown as they are stored.
    """
    if match := _SCALED_EXPOSURE.fullmatch(exposure.strip()):
        return 1, match[1], int(match[2])
    scale = _choose_scale(rate)
    return scale, exposure, scale


def _choose_scale(rate: float) -> int:
    """Return the smallest of 100, 1,000, 10,000 and so on that makes `rate` at least 1."""
    return int(10 ** max(2, math.ceil(-math.log10(rate)))) if rate > 0 else 100
