"""Whether an index's interval is narrow enough for the index to be quoted."""

import numpy as np
import pandas as pd

#: The widest interval of a determined index, on the scale of dissimilarity.
MAX_INTERVAL_WIDTH = 0.2


def flag_determined(indices: pd.DataFrame) -> pd.Series:
    """Return whether each row's interval is at most `MAX_INTERVAL_WIDTH` wide; NA for a row without an interval."""
    measures, bounds = indices["measure"], indices[["low", "high"]].to_numpy(float)
    # H grows about as the square of dissimilarity.
    is_quadratic = measures.str.startswith(("theil_h", "rank_order_h")).to_numpy()
    low, high = np.where(is_quadratic[:, None], np.sqrt(bounds.clip(0)), bounds).T
    widths = pd.Series(high - low, indices.index)
    # M has no fixed scale. It is H times the entropy, and its rows are in the same order as those of aspatial H.
    is_aspatial_h = measures.str.startswith("theil_h") & indices["radius_km"].isna()
    widths[measures.str.startswith("mutual_information")] = widths[is_aspatial_h].to_numpy()
    return (widths <= MAX_INTERVAL_WIDTH).astype("boolean").mask(widths.isna() | indices["low"].isna())
