"""Base classes of the sections that request an analysis."""

from typing import ClassVar

from tractline.config.fields import Section, Several

DEFAULT_WEIGHTS = "weights/default"
#: The name of the default weights in a region of points.
POINT_WEIGHTS = "nearest8"


def get_weights_step(name: str | None) -> str:
    """Return the name of the step that builds the weights `name`."""
    return DEFAULT_WEIGHTS if name in (None, "queen") else f"weights/{name}"


class ScopedSection(Section):
    """A section that applies to every region, or only to those that it lists."""

    regions: Several[str] | None = None

    def applies_to(self, region: str) -> bool:
        return self.regions is None or region in self.regions

    def list_user_files(self) -> list[str]:
        """Return the patterns of the section's input files. A change in those files makes its step stale."""
        return []


class Analysis(ScopedSection):
    #: Whether the analysis runs once per region on all vintages, instead of once per vintage.
    across_vintages: ClassVar[bool] = False

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        """Return the variables that the analysis reads, grouped by the key that names them."""
        raise NotImplementedError

    @property
    def counts_key(self) -> str | None:
        """The key whose variables must be counts of people."""
        return "groups" if "groups" in self.get_variables_by_key() else None

    def get_upstream(self) -> dict[str, str]:
        """Return the upstream steps other than `tracts`, such as `weights/rook`, each with the key that names it."""
        return {}

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.get_variables_by_key().values() for name in names))
