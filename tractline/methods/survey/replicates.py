"""Seeded replicates of a survey: the source estimates are redrawn, and the derived variables recomputed."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tractline.census.codes import is_part_of
from tractline.census.margins import Z_90, Estimate, FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.expressions.evaluation import as_estimate, evaluate_expression
from tractline.methods.survey import REPLICATES
from tractline.methods.survey.lines import SurveyLine, find_line_families, select_required_lines
from tractline.methods.survey.noise import draw_positive, draw_shares

_POPULATION = "B01003_001"


@dataclass(frozen=True)
class Survey:
    """The estimates and margins of error from which replicates are drawn. `Survey.of` builds one from two frames.

    Attributes
    ----------
    ids : Index
        The identifiers of the rows.
    lines : mapping of str to SurveyLine
        Each variable that has a margin of error, after the variables that it is computed from.
    exact : DataFrame
        The variables without margins that the definitions of `lines` read, indexed by `ids`.
    """

    ids: pd.Index
    lines: Mapping[str, SurveyLine]
    exact: pd.DataFrame

    @classmethod
    def of(cls, tracts: pd.DataFrame, margins: pd.DataFrame) -> Survey:
        """Return the survey of columns whose errors are independent.

        Parameters
        ----------
        tracts : DataFrame
            The estimates, indexed by identifier.
        margins : DataFrame
            The 90% margins of error, with the column names and identifiers of `tracts`. NaN means no known error.
        """
        if len(unknown := margins.columns.difference(tracts.columns)):
            raise TractlineError(f'"{unknown[0]}" has margins but is no column. Name each margin as its estimate.')
        moe = margins.reindex(tracts.index)
        lines = {name: SurveyLine(as_estimate(tracts[name]).value, as_estimate(moe[name]).value) for name in moe}
        return cls(tracts.index, lines, tracts)

    def margins(self, names: Iterable[str]) -> pd.DataFrame:
        """Return the 90% margins of error, indexed by identifier.

        Parameters
        ----------
        names : iterable of str
            The variables. Those without margins are omitted.
        """
        return pd.DataFrame({name: self.lines[name].moe for name in names if name in self.lines}, self.ids)

    def generate_replicates(self, names: Iterable[str], ids: pd.Index) -> Iterator[dict[str, FloatArray]]:
        """Yield each replicate's values by variable; nothing if no variable has margins.

        Where a replicate leaves a variable undefined, the variable keeps its estimate.

        Parameters
        ----------
        names : iterable of str
            The variables. Those without margins are omitted.
        ids : Index
            The identifiers of the rows to return, in order.
        """
        names = [name for name in dict.fromkeys(names) if name in self.lines]
        if not names:
            return
        # Draws follow the order of the identifiers, and not that of the rows.
        order = self.ids.argsort()
        rows = self.ids[order].get_indexer(ids)
        if (rows < 0).any():
            raise TractlineError(f"the survey lacks {format_examples(ids[rows < 0])}. Build it from the same tracts.")
        lines = {
            name: replace(line, value=line.value[order], moe=line.moe[order])
            for name, line in select_required_lines(names, self.lines).items()
        }
        exact = {name: as_estimate(self.exact[name].iloc[order]) for name in list_exact_inputs(lines)}
        sampler = _SourceSampler(lines)
        for _ in range(REPLICATES):
            values = exact | {name: Estimate.from_values(value) for name, value in sampler.draw_replicate().items()}
            for name, line in lines.items():
                if line.definition:
                    values[name] = evaluate_expression(line.definition, values.__getitem__, len(order))
            yield {name: fill_missing(values[name].value, lines[name].value)[rows] for name in names}


def list_exact_inputs(lines: Mapping[str, SurveyLine]) -> list[str]:
    """Return the variables that the definitions of `lines` read and that are not in `lines`."""
    return sorted({name for line in lines.values() for name in line.reads} - lines.keys())


def fill_missing(values: FloatArray, fallback: FloatArray) -> FloatArray:
    return np.where(np.isfinite(values), values, fallback)


class _SourceSampler:
    """Draws the source estimates, each from a separate random stream."""

    def __init__(self, lines: Mapping[str, SurveyLine]) -> None:
        self._lines = {name: line for name, line in lines.items() if not line.definition}
        self._families = find_line_families(lines)
        self._variances = {name: np.nan_to_num(line.moe / Z_90) ** 2 for name, line in self._lines.items()}
        self._streams = {}
        for name, line in self._lines.items():
            # Several tables begin with the total population, which is one estimate and so has one seed.
            seed = _POPULATION if is_part_of({_POPULATION}, {line.code}) else name
            self._streams[name] = np.random.default_rng(zlib.crc32(seed.encode()))

    def draw_replicate(self) -> dict[str, FloatArray]:
        parts = {name for _, names in self._families for name in names}
        draws = {name: self._draw_independent(name) for name in self._lines if name not in parts}
        for total, names in self._families:
            values = np.array([self._lines[name].value for name in names])
            variances = np.array([self._variances[name] for name in names])
            totals = self._lines[total].value, self._variances[total]
            part_draws = draw_shares(self._streams[names[0]], values, variances, *totals) * draws[total]
            draws |= dict(zip(names, fill_missing(part_draws, values), strict=True))
        return draws

    def _draw_independent(self, name: str) -> FloatArray:
        line, variance, rng = self._lines[name], self._variances[name], self._streams[name]
        if (line.value < 0).any():
            return rng.normal(line.value, np.sqrt(variance))
        if line.code.endswith("P") and not (line.value > 100).any():
            # A published percentage, which stays within 100.
            totals = np.full(len(variance), 100.0)
            return 100 * draw_shares(rng, line.value[None], variance[None], totals, 0 * totals)[0]
        return draw_positive(rng, line.value, variance, 1)[0]
