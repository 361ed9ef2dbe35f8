"""Convert the `weights` argument of a method, which may be a name or a libpysal object, to `Weights`."""

from typing import TYPE_CHECKING, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.errors import TractlineError, format_examples, validate_choice
from tractline.methods.sample import is_among, validate_unique_ids
from tractline.methods.weights import Weights, build_edges, prepare_geometries, spatial_weights

if TYPE_CHECKING:
    from libpysal.graph import Graph
    from libpysal.weights import W

#: The values that `resolve_weights` accepts. None selects the default of `spatial_weights`.
type WeightsLike = Weights | Graph | W | Literal["queen", "rook"] | None


def resolve_weights(weights: WeightsLike, tracts: pd.DataFrame | pd.Series, projection: str | None = None) -> Weights:
    """Return `weights` as a `Weights`. A name or None is built on `tracts`; a libpysal object is matched to its index.

    A libpysal object is converted only if its row-standardized matrix among the rows of `tracts` is reproduced
    exactly. Unequal weights within a row, self-weights, islands and unmatched identifiers are errors.
    `projection` is as in `spatial_weights`.
    """
    if isinstance(weights, Weights):
        return weights
    if isinstance(weights, str):
        validate_choice("weights", weights, ("queen", "rook"))
    if isinstance(weights, str | None):
        return spatial_weights(tracts, weights, projection=projection)
    from libpysal.graph import Graph
    from libpysal.weights import W

    if not isinstance(weights, Graph | W):
        raise TractlineError(f'weights must be Weights, a Graph, a W, "queen" or "rook", not {type(weights).__name__}.')
    return _convert_graph(Graph.from_W(weights) if isinstance(weights, W) else weights, tracts, projection)


def _convert_graph(graph: Graph, tracts: pd.DataFrame | pd.Series, projection: str | None) -> Weights:
    """Return the subgraph of `graph` on the rows of `tracts`. Only a row with a null geometry may be absent from it."""
    validate_unique_ids(tracts.index)
    geometry = getattr(tracts, "geometry", None)
    has_crs = isinstance(geometry, gpd.GeoSeries) and geometry.crs is not None
    located = prepare_geometries(geometry, projection) if has_crs else tracts
    ids, rows, columns = _read_graph_edges(graph, tracts.index, located.index)
    converted = Weights(located if has_crs and len(located) == len(ids) else ids, build_edges(rows, columns, len(ids)))
    if len(converted.islands):
        raise TractlineError(
            f"weights has islands: {format_examples(ids[converted.islands])}. Give them neighbors, drop those rows, "
            'or pass weights="queen", which joins each island to its nearest row.'
        )
    return converted


def _read_graph_edges(graph: Graph, index: pd.Index, required: pd.Index) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """Return the sorted identifiers of `index` that are in `graph`, and the index pairs of the edges among them.

    Every identifier in `required` must be in `graph`.
    """
    if len(absent := required[~is_among(required, graph.unique_ids)]):
        raise TractlineError(
            f"weights has no node for the identifiers {format_examples(map(repr, absent))}. Its nodes are "
            f"{format_examples(map(repr, graph.unique_ids))}. Build it on a frame with the same index."
        )
    ids = index[is_among(index, graph.unique_ids)].sort_values()
    adjacency = graph.adjacency[graph.adjacency != 0]
    rows, columns = (ids.get_indexer(adjacency.index.get_level_values(side)) for side in ("focal", "neighbor"))
    keep = (rows >= 0) & (columns >= 0)
    rows, columns, values = rows[keep], columns[keep], adjacency[keep].astype(float)
    if len(looped := ids[rows[rows == columns]]):
        raise TractlineError(f"weights has self-weights for {format_examples(looped)}. Set its diagonal to 0.")
    is_uniform = np.isclose(values / values.abs().groupby(rows).transform("max"), 1, rtol=1e-12, atol=0)
    if len(weighted := ids[np.unique(rows[~is_uniform])]):
        raise TractlineError(
            f"weights has unequal or negative values in the rows {format_examples(weighted)}. "
            'Only binary neighbors are supported: apply the transform "B" to weight them equally.'
        )
    return ids, rows, columns
