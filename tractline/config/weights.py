"""The `[weights.<name>]` sections."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from tractline.config.analyses import ScopedSection
from tractline.config.fields import ConfigValueError, Positive, require_choice

NeighborCount = Annotated[int, Field(ge=1, le=1000)]

#: The key that each kind requires, and the message if it is missing.
_REQUIRED_KEYS = {
    "knn": ("k", "say how many nearest neighbors to use, as in k = 8."),
    "distance": ("km", "say how far neighbors may lie apart, as in km = 5."),
    "gal": ("file", 'name the GAL file, as in file = "tracts.gal".'),
}


class WeightsSettings(ScopedSection):
    kind: Annotated[str, require_choice(["queen", "rook", "knn", "distance", "gal"], "kind")]
    k: NeighborCount | None = None
    symmetric: bool = False
    km: Positive | None = None
    file: Annotated[str, Field(min_length=1)] | None = None
    tolerance_m: Positive | None = None

    @property
    def rule(self) -> str:
        """A sentence that describes the neighbor rule."""
        rules = {
            "knn": f"The {self.k} nearest{', both ways' if self.symmetric else ''}.",
            "distance": f"Centroids within {self.km} km.",
            "gal": "As listed in a GAL file.",
        }
        tolerance = f", within {self.tolerance_m:g} m" if self.tolerance_m else ""
        return rules.get(self.kind, f"{self.kind.title()} contiguity{tolerance}.")

    def list_user_files(self) -> list[str]:
        return [self.file] if self.file else []

    @model_validator(mode="after")
    def _validate_kind_keys(self) -> Self:
        for kind, (key, message) in _REQUIRED_KEYS.items():
            if self.kind == kind and getattr(self, key) is None:
                raise ConfigValueError(message, key)
        for kind, key in [*((kind, key) for kind, (key, _) in _REQUIRED_KEYS.items()), ("knn", "symmetric")]:
            if self.kind != kind and getattr(self, key):
                raise ConfigValueError(f'only kind = "{kind}" takes {key}. Remove it, or change the kind.', key)
        if self.tolerance_m and self.kind not in ("queen", "rook"):
            raise ConfigValueError('only kind = "queen" or "rook" takes tolerance_m. Remove it.', "tolerance_m")
        return self
