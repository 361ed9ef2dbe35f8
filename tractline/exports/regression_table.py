"""The contents of a regression table: one column for each region, vintage, estimator and regime of a model."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from tractline.errors import TractlineError, suggest_name
from tractline.exports.term_labels import TermLabel, TermLabeler
from tractline.expressions.syntax import parse_expression
from tractline.methods.regression import CLUSTERED_ESTIMATORS, CONLEY_ERRORS, DEPENDENT_ERRORS, ESTIMATORS
from tractline.report.formatting import capitalize_text, format_list
from tractline.report.glossary import get_estimator_name, get_estimator_title
from tractline.report.region_names import get_region_name
from tractline.report.results import Results
from tractline.warehouse.connection import Connection, quote_literal
from tractline.warehouse.lineage import PartitionLineage

_STAR_LEVELS = (0.05, 0.01, 0.001)
#: The estimators whose p-values do not follow from the estimate and its standard error.
_CORRECTED_ESTIMATORS = ("lag", "error", "durbin", "durbin_error", "gm_lag", "gm_error")
#: A smaller number is shown with an exponent.
_SMALLEST_FIXED = 1e-6
#: Each measure's column in `model_comparison`, and its decimals.
_FIT_MEASURES = {"N": ("n", 0), "R²": ("centered_r2", 3), "Log-likelihood": ("log_likelihood", 1), "AIC": ("aic", 1)}


class Number(NamedTuple):
    """A value that is shown with `decimals` digits after the point, or with an exponent if `decimals` is None."""

    value: float
    decimals: int | None
    stars: int = 0
    brackets: str = ""

    @classmethod
    def round_significant(cls, value: float, stars: int = 0, brackets: str = "") -> Number:
        """Return `value` with at least three significant digits."""
        if not value:
            return cls(value, 0, stars, brackets)
        decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if abs(value) >= _SMALLEST_FIXED else None
        return cls(value, decimals, stars, brackets)


class TableRow(NamedTuple):
    label: str
    cells: list[Number | str | None]


@dataclass(frozen=True)
class RegressionTable:
    """`headings` has one row for each level of the columns. A term has a row of estimates, then one of their spread."""

    title: str
    headings: list[list[str]]
    terms: list[TableRow]
    fit: list[TableRow]
    notes: list[str]

    @property
    def column_count(self) -> int:
        return len(self.headings[0])

    def select_columns(self, columns: slice) -> RegressionTable:
        terms, fit = ([TableRow(row.label, row.cells[columns]) for row in rows] for rows in (self.terms, self.fit))
        return RegressionTable(self.title, [row[columns] for row in self.headings], terms, fit, self.notes)

    def merge_headings(self) -> list[list[tuple[str, int]]]:
        """Return each level's headings with their spans. Columns merge where all higher levels are equal too."""
        paths = list(zip(*self.headings, strict=True))
        return [
            [(path[-1], len(list(group))) for path, group in groupby(path[: depth + 1] for path in paths)]
            for depth in range(len(self.headings))
        ]


@dataclass
class _Column:
    #: The estimate and its spread, by the term's name and label.
    terms: dict[tuple[str, TermLabel], tuple[Number, Number | None]] = field(default_factory=dict)
    fit: dict[str, Number | str] = field(default_factory=dict)


def list_models(connection: Connection, condition: str) -> list[str]:
    query = f"SELECT DISTINCT model FROM model_comparison WHERE {condition} ORDER BY 1"
    return [name for (name,) in connection.sql(query).fetchall()]


def build_regression_table(connection: Connection, model: str, condition: str = "true") -> RegressionTable:
    """Return the table of `model` in the partitions that meet `condition`."""
    if model not in (models := list_models(connection, condition)):
        raise TractlineError(f'the selected results have no model "{model}".{suggest_name(model, models)}')
    query = (
        f"SELECT DISTINCT region, vintage FROM model_comparison WHERE {condition} AND model = {quote_literal(model)}"
    )
    partitions = connection.sql(f"{query} ORDER BY ALL").fetchall()
    latest_vintages = dict(connection.sql("SELECT region, max(vintage) FROM tracts GROUP BY 1").fetchall())
    columns: dict[tuple[Any, ...], _Column] = {}
    outcomes: dict[tuple[str, int], str] = {}
    region_names: dict[str, str] = {}
    notes = dict.fromkeys(["Standard errors are in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001."])
    for region, vintage in partitions:
        # A panel model has no vintage, and takes the labels of the latest.
        results = Results(connection, region, vintage or latest_vintages[region])
        lineage, region_names[region] = PartitionLineage(connection, region, vintage), get_region_name(results)
        settings = lineage.assets[f"{'models' if vintage else 'panel_models'}/{model}"].settings
        labeler = TermLabeler(settings["formula"], results.labels)
        fits = _read_columns(lineage, model, settings, labeler)
        outcomes[region, vintage] = labeler.outcome
        columns |= {(region, vintage, *key): column for key, column in fits.items()}
        estimators = [*dict.fromkeys(estimator for estimator, _ in fits)]
        notes |= dict.fromkeys(
            [*(_list_notes if vintage else _list_panel_notes)(settings, estimators), *_list_keys(settings)]
        )

    if len(set(region_names.values())) < len(region_names):
        region_names = {region: region for region in region_names}
    levels = [
        [region_names[region] for region, *_ in columns],
        [str(vintage or "all vintages") for _, vintage, *_ in columns],
        [outcomes[region, vintage] for region, vintage, *_ in columns],
        [get_estimator_title(estimator) for *_, estimator, _ in columns],
        ["All regimes" if regime is None else f"Regime {regime}" for *_, regime in columns],
    ]
    regions, vintages, outcome_labels, estimators, regimes = levels
    headings = [level for level in levels if len(set(level)) > 1 or level is estimators]
    subjects = [level[0] for level in (outcome_labels, regions, vintages) if len(set(level)) == 1]
    if len(set(regimes)) == 1 and next(iter(columns))[-1] is not None:
        headings.append(regimes)
    fit_labels = dict.fromkeys(label for column in columns.values() for label in column.fit)
    fit = [TableRow(label, [column.fit.get(label) for column in columns.values()]) for label in fit_labels]
    fit.sort(key=lambda row: [*_FIT_MEASURES, row.label].index(row.label))
    return RegressionTable(", ".join(subjects) or model, headings, _build_term_rows([*columns.values()]), fit, [*notes])


def _read_columns(
    lineage: PartitionLineage, model: str, settings: dict[str, Any], labeler: TermLabeler
) -> dict[tuple[str, str | None], _Column]:
    """Return the columns of one partition by estimator and regime, in the order of `estimators`."""

    def read_rows(table: str, names: str) -> list[tuple[Any, ...]]:
        query = f"SELECT {names} FROM {table} WHERE {lineage.condition} AND model = {quote_literal(model)}"
        return lineage.connection.sql(f"{query} ORDER BY rowid").fetchall()

    columns: dict[tuple[str, str | None], _Column] = defaultdict(_Column)
    effects = parse_expression(text) if (text := settings.get("fixed_effects")) else None
    prefixes = tuple(f"{name}[" for name in (effects.text, *effects.names)) if effects else ("C(vintage)[",)
    for estimator, regime, term, estimate, std_error, p_value in read_rows(
        "coefficients", "estimator, regime, term, estimate, std_error, p_value"
    ):
        label = labeler.get_label(term)
        if label.rank[0] == 3 and term.startswith(prefixes):
            continue
        stars = sum(p_value < level for level in _STAR_LEVELS) if p_value is not None else 0
        spread = None if std_error is None else Number.round_significant(std_error, brackets="()")
        columns[estimator, regime].terms[term, label] = Number.round_significant(estimate, stars), spread
    for estimator, term, median, spread in read_rows("local_terms", "estimator, term, median, q3 - q1"):
        cells = Number.round_significant(median), Number.round_significant(spread, brackets="[]")
        columns[estimator, None].terms[term, labeler.get_label(term)] = cells
    measures = ", ".join(name for name, _ in _FIT_MEASURES.values())
    for estimator, regime, *values in read_rows("model_comparison", f"estimator, regime, {measures}"):
        fit = columns[estimator, regime].fit
        for (heading, (_, decimals)), value in zip(_FIT_MEASURES.items(), values, strict=True):
            if value is not None:
                fit[heading] = Number(value, decimals)
        if lineage.vintage is None:
            fit["Fixed effects: area and vintage"] = "Yes"
        elif effects:
            fit[f"Fixed effects: {labeler.format_factor(effects)}"] = "Yes"
    order = [*settings["estimators"], *(estimator for estimator, _ in columns)]
    return dict(sorted(columns.items(), key=lambda item: (order.index(item[0][0]), item[0][1] is None)))


def _build_term_rows(columns: list[_Column]) -> list[TableRow]:
    rows = []
    for key in sorted(dict.fromkeys(key for column in columns for key in column.terms), key=lambda key: key[1].rank):
        estimates, spreads = zip(*(column.terms.get(key, (None, None)) for column in columns), strict=True)
        rows += [TableRow(key[1].text, list(estimates)), TableRow("", list(spreads))]
    return rows


def _list_notes(settings: dict[str, Any], estimators: list[str]) -> list[str]:
    def format_names(names: list[str]) -> str:
        return capitalize_text(format_list(map(get_estimator_name, names)))

    notes = []
    kind = settings["standard_errors"]
    robust = [name for name in estimators if ESTIMATORS[name].robust]
    robust = [name for name in robust if kind not in DEPENDENT_ERRORS or name in CLUSTERED_ESTIMATORS]
    if kind != "classical" and robust:
        description = f"robust to heteroskedasticity ({kind.upper()})"
        if kind == "cluster":
            description = f"clustered by {settings['cluster_by']}"
        elif kind in CONLEY_ERRORS:
            kernel = "a flat-top kernel, a bias correction" if kind == "conley" else "a Bartlett kernel"
            description = f"Conley's, with {kernel} and a cutoff of {settings['cutoff_km']:g} km"
        notes.append(f"{format_names(robust)}: the standard errors are {description}.")
    if kind == "classical" and (linear := [name for name in robust if ESTIMATORS[name].link == "identity"]):
        notes.append(f"{format_names(linear)}: the standard errors assume independent errors of equal variance.")
    if selecting := [name for name in estimators if ESTIMATORS[name].kind == "selecting"]:
        notes.append(f"{format_names(selecting)}: selection or shrinkage can leave no valid standard error.")
    if local := [name for name in estimators if "local_terms" in ESTIMATORS[name].tables]:
        notes.append(f"{format_names(local)}: the median local coefficient, with the interquartile range in brackets.")
    if spillovers := [name for name in estimators if "impacts" in ESTIMATORS[name].tables]:
        notes.append(f"{format_names(spillovers)}: a coefficient is not the total effect, which includes spillovers.")
    if spatial := [name for name in estimators if name in _CORRECTED_ESTIMATORS]:
        notes.append(f"{format_names(spatial)}: the p-values are corrected for the sample's size.")
    if estimators != ["ols"]:
        notes.append("R² is 1 minus the share of the outcome's variance that is in the residuals, for every estimator.")
    if len({(name == "tobit", ESTIMATORS[name].link == "identity") for name in estimators}) > 1:
        notes.append("AIC compares only estimators with the same likelihood: normal, censored or count.")
    if "bym2" in estimators:
        notes.append(f"{format_names(['bym2'])}: posterior means, with posterior standard deviations in parentheses.")
    return notes


def _list_panel_notes(settings: dict[str, Any], estimators: list[str]) -> list[str]:
    names = "; ".join(map(get_estimator_title, estimators))
    return [f"{names}: the standard errors are clustered by {settings['cluster_by'] or 'area'}."]


def _list_keys(settings: dict[str, Any]) -> list[str]:
    """Return a note for each key that restricts or weights the rows."""
    headings = {"exposure": "Exposure", "row_weights": "Weighted by", "where": "Sample"}
    return [f"{heading}: {settings[key]}." for key, heading in headings.items() if settings.get(key)]
