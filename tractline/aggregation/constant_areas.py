"""One vintage's variables on the areas that cover the same ground in every vintage."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd


@dataclass(frozen=True)
class ConstantAreas:
    """The unchanged tracts and comparison areas of one vintage, from its rows of the panel's tables.

    `comparison_areas` has the comparison area of each redrawn tract of the panel.
    """

    comparison_areas: pd.Series
    panel: pd.DataFrame
    area_estimates: pd.DataFrame
    areas: pd.DataFrame
    crosswalk: pd.DataFrame

    @cached_property
    def tract_areas(self) -> pd.Series:
        """The area of each of the vintage's own tracts, which is the tract itself if it is unchanged."""
        links = self.crosswalk.drop_duplicates("source_geoid").set_index("source_geoid")["geoid"]
        return links.map(self.comparison_areas).astype(links.dtype).fillna(links)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        unchanged = self.panel[self.panel["geoid"].map(self.comparison_areas).isna()]
        return pd.concat([unchanged.rename(columns={"geoid": "area"}), self.area_estimates], ignore_index=True)

    def select_variables(self, columns: Mapping[str, str], tract_values: pd.DataFrame) -> pd.DataFrame:
        """Return the panel's `columns` under their keys, and the `tract_values` that all of an area's tracts share."""
        wide = self._rows.pivot(index="area", columns="variable", values="estimate")
        frame = wide.reindex(self.tract_areas.unique(), columns=list(columns.values())).set_axis(list(columns), axis=1)
        groups = tract_values.groupby(self.tract_areas)
        return (
            frame.join(groups.first().where(groups.nunique(dropna=False) == 1)) if len(tract_values.columns) else frame
        )

    def find_unusable_areas(self, columns: Mapping[str, str]) -> pd.Series:
        """Return the reason why each area's values of `columns` cannot be compared with those of other vintages."""
        partial = [*self.areas["area"][self.areas["partial"]]]
        reasons = dict.fromkeys(partial, "its comparison area is partly outside the region")
        for name, column in columns.items():
            rows = self._rows[self._rows["variable"] == column]
            reasons |= dict.fromkeys(rows["area"][rows["censored"].eq(True)], f"{name} is censored")
            unknown = f"it was redrawn, and {name} is in neither counts nor averages of [panel]"
            reasons |= dict.fromkeys(rows["area"][rows["method"] == "unknown"], unknown)
        return pd.Series(reasons, dtype="str")
