"""Read and describe the rows of `verification`."""

from pathlib import Path
from typing import NamedTuple

from tractline.verification import FILE_REFERENCE
from tractline.warehouse.connection import build_partition_filter, open_warehouse

#: The asset checks, by name.
CHECK_DESCRIPTIONS = {
    "libpysal": "The weights equal libpysal's.",
    "spreg": "Least squares and the spatial lag and error models equal spreg's.",
    "mgwr": "GWR and multiscale GWR equal mgwr's, at the stored bandwidths.",
    "scikit_learn": "Models of counts, ridge, lasso and k-means clusters are optima that scikit-learn confirms.",
    "files": "The warehouse and the stored Parquet files have the hashes that they were written with.",
}


class Outcome(NamedTuple):
    region: str
    vintage: int | None
    asset: str
    reference: str | None
    method: str | None
    quantity: str
    max_difference: float | None
    tolerance: float | None
    unit: str | None
    passed: bool | None
    note: str | None

    @property
    def check_name(self) -> str | None:
        """The asset check that this row belongs to; None for a method that has no peer."""
        if self.reference == FILE_REFERENCE:
            return "files"
        return self.reference and self.reference.split()[0].replace("-", "_")

    @property
    def subject(self) -> str:
        return ", ".join(filter(None, [self.asset, self.method, self.quantity if self.quantity != "all" else None]))

    def describe(self) -> str:
        detail = self.note or (
            f"differs from {self.reference} by {self.max_difference:.3g} ({self.unit}), "
            f"and the tolerance is {self.tolerance:g}."
        )
        return f"{self.region} {self.vintage or 'over time'}, {self.subject}: {detail}"


def read_outcomes(warehouse: Path, region: str | None = None, vintage: int | None = None) -> list[Outcome]:
    with open_warehouse(warehouse) as connection:
        condition = build_partition_filter(connection, region, vintage)
        query = (
            f"SELECT {', '.join(Outcome._fields)} FROM verification WHERE {condition} ORDER BY region, vintage, rowid"
        )
        return [Outcome(*row) for row in connection.sql(query).fetchall()]
