"""The survey error of the cleaned tracts: each variable's reliability, and the inputs of replicates."""

import hashlib
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from tractline.census.codes import is_average
from tractline.census.margins import Z_90, Estimate
from tractline.config.variables import Variable
from tractline.expressions.syntax import parse_expression
from tractline.methods.survey.lines import SurveyLine, select_required_lines

#: A standard error above this multiple of the median one, and above the deviation between tracts, is an outlier.
_OUTLIER_RATIO = 5


def build_reliability_table(estimates: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return one row for each variable that has margins, from its rows of `estimates`.

    Tracts with an outlying standard error are omitted, since one nearly empty tract would dominate the mean square.
    """
    rows = []
    for name, table in estimates.items():
        valid = table[table["moe"].notna() & table["estimate"].notna()]
        errors = valid["moe"] / Z_90
        threshold = np.fmax(_OUTLIER_RATIO * errors[errors > 0].median(), valid["estimate"].std())
        valid = valid[~(errors > threshold)]
        if (noise := ((valid["moe"] / Z_90) ** 2).mean()) > 0:
            variance = valid["estimate"].var()
            reliability = np.nan if len(valid) < 2 else 1 - noise / max(variance, noise)
            rows.append((name, len(valid), valid["cv"].median(), reliability))
    return pd.DataFrame(rows, columns=["variable", "tracts", "median_cv", "reliability"])


def build_survey_lines(
    variables: Mapping[str, Variable], estimates: Mapping[str, Estimate], dollar_columns: Collection[str]
) -> dict[str, SurveyLine]:
    """Return the source estimates that have margins, and the numeric variables derived from them.

    An ACS line is kept even without margins, because `tracts` may have no column for it.
    """
    lines: dict[str, SurveyLine] = {}
    for name, variable in variables.items():
        estimate = estimates[name]
        if estimate.is_text:
            continue
        value, moe = np.where(estimate.missing, np.nan, estimate.value), estimate.moe
        moe = np.where(np.isfinite(moe), moe, np.nan)
        if variable.expression:
            if lines.keys() & set(variable.expression.names):
                lines[name] = SurveyLine(value, moe, variable.expression)
        elif variable.origin in ("code", "pulled") or (variable.column and (moe > 0).any()):
            code = next(iter(estimate.lines or ()), "")
            is_integer = not ((value % 1 > 0) | (value < 0)).any()
            is_count = is_integer and not (is_average(code) or variable.column in dollar_columns)
            lines[name] = SurveyLine(value, moe, None, code, is_count)
    return lines


def serialize_lines(lines: Mapping[str, SurveyLine]) -> pd.DataFrame:
    """Return the rows of `survey_lines`."""
    rows = [
        (name, line.definition and line.definition.text, line.code, line.is_count, line.value, line.moe)
        for name, line in lines.items()
    ]
    return pd.DataFrame(rows, columns=["variable", "definition", "code", "is_count", "estimate", "moe"])


def deserialize_lines(table: pd.DataFrame) -> dict[str, SurveyLine]:
    """Return the lines that `serialize_lines` stored in `table`."""
    return {
        name: SurveyLine(value, moe, parse_expression(text) if isinstance(text, str) else None, code, is_count)
        for name, text, code, is_count, value, moe in table.itertuples(index=False)
    }


def hash_lines(lines: Mapping[str, SurveyLine], estimates: Mapping[str, Estimate]) -> dict[str, str]:
    """Return, for each line, a hash of all the inputs of its replicates."""
    versions: dict[str, str] = {}
    for name, line in select_required_lines(lines, lines).items():
        inputs = [
            versions.get(other) or hashlib.sha256(pd.util.hash_array(estimates[other].value)).hexdigest()
            for other in line.reads
        ]
        header = repr((name, line.definition and line.definition.text, line.code, line.is_count, inputs))
        versions[name] = hashlib.sha256(header.encode() + line.value.tobytes() + line.moe.tobytes()).hexdigest()[:20]
    return versions
