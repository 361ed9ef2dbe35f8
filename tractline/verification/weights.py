"""Compare stored weights with libpysal's."""

from collections.abc import Iterator
from typing import Any

import geopandas as gpd
import libpysal
import numpy as np
import pandas as pd
import shapely
from libpysal.graph import Graph

from tractline.config.analyses import POINT_WEIGHTS
from tractline.hashing import hash_file
from tractline.verification.comparisons import Comparison, Peer
from tractline.verification.results import PartitionResults
from tractline.warehouse.lineage import LineageRecord

MAX_EDGES = 2_000_000
#: Distances that differ by less than this many meters are tied.
_TIE_M = 0.002
#: A buffer approximates its arcs, so it decides contiguity only to this share of the tolerance.
_BUFFER_PRECISION = 0.02
_METERS_PER_DEGREE = 111_320

type Edges = set[tuple[str, str]]


def verify_weights(results: PartitionResults, record: LineageRecord) -> Iterator[Comparison]:
    """Compare a region's weights with those that libpysal builds from its geometries."""
    stored = results.read_rows("neighbors", asset=record.asset)
    if stored.empty and record.settings["is_unused_default"]:
        return
    geometries = results.project_geometries(record)
    settings = _resolve_settings(record, geometries)
    peer = Peer("libpysal", settings["kind"])
    if len(stored) > MAX_EDGES:
        yield peer.skip_for_size("all", len(stored), MAX_EDGES, "edges")
        return
    edges = _list_edges(stored[~stored["island"]])
    if len(geometries) < 2:
        yield peer.compare_count("neighbors", len(stored), "edges")
        return
    if settings["kind"] == "gal":
        yield _compare_gal(peer, edges, geometries.index, results, record)
    else:
        count_mismatches = {"knn": _count_knn_mismatches, "distance": _count_distance_mismatches}
        count = count_mismatches.get(settings["kind"], _count_contiguity_mismatches)(edges, geometries, settings)
        yield peer.compare_count("neighbors", count, "edges")
    yield from _compare_standardization(peer, stored, geometries)


def verify_model_weights(results: PartitionResults, record: LineageRecord) -> Iterator[Comparison]:
    """Compare the weights that a model stores for its own rows, or for each separately fitted regime."""
    stored, source = results.read_rows("neighbors", asset=record.asset), results.get_weights_record(record)
    if stored.empty:
        return
    geometries = results.project_geometries(record)
    settings = _resolve_settings(source, geometries)
    peer = Peer("libpysal", settings["kind"])
    if len(stored) > MAX_EDGES:
        yield peer.skip_for_size("all", len(stored), MAX_EDGES, "edges")
        return
    ids = results.read_variables(record).index
    groups = [ids]
    if (regimes := record.settings["regimes"]) and regimes["fit"] == "separate":
        rows = results.read_rows("residuals", model=record.label).dropna(subset="regime").drop_duplicates("geoid")
        groups = [pd.Index(group).sort_values() for _, group in rows.groupby("regime")["geoid"]]
    region_edges, count = results.read_rows("neighbors", asset=source.asset).query("not island"), 0
    for group in groups:
        edges = _list_edges(stored[~stored["island"] & stored["geoid"].isin(group)])
        if settings["kind"] == "knn":
            count += _count_knn_mismatches(edges, geometries[group], settings)
        else:
            members = set(group)
            count += len(edges ^ {edge for edge in _list_edges(region_edges) if members.issuperset(edge)})
    yield peer.compare_count("neighbors", count, "edges")
    yield from _compare_standardization(peer, stored, *(geometries[group] for group in groups))


def build_peer_weights(edges: pd.DataFrame, ids: pd.Index) -> libpysal.weights.W:
    """Return the rows of `neighbors` among `ids` as a W that libpysal row-standardizes."""
    neighbors = edges[edges["geoid"].isin(ids)].groupby("geoid")["neighbor"].agg(list).to_dict()
    weights = libpysal.weights.W(neighbors, id_order=list(ids), silence_warnings=True)
    weights.transform = "r"
    return weights


def _resolve_settings(record: LineageRecord, geometries: gpd.GeoSeries) -> dict[str, Any]:
    """Return the settings of the weights, which for the default in a region of points are nearest neighbors."""
    if record.label == "default" and (shapely.get_dimensions(geometries.to_numpy()) == 0).all():
        k = min(int(POINT_WEIGHTS.removeprefix("nearest")), len(geometries) - 1)
        return record.settings | {"kind": "knn", "k": k}
    return record.settings


def _get_meter_length(geometries: gpd.GeoSeries) -> float:
    crs = geometries.crs
    return 1 / _METERS_PER_DEGREE if crs.is_geographic else 1 / crs.axis_info[0].unit_conversion_factor


def _list_edges(rows: pd.DataFrame) -> Edges:
    return set(zip(rows["geoid"].tolist(), rows["neighbor"].tolist(), strict=True))


def _list_graph_edges(graph: Graph) -> Edges:
    return {(focal, neighbor) for focal, neighbor in graph.adjacency.index if focal != neighbor}


def _select_pairs(geometries: gpd.GeoSeries, edges: list[tuple[str, str]]) -> tuple[np.ndarray, np.ndarray]:
    first, second = (geometries.loc[[edge[side] for edge in edges]].to_numpy() for side in (0, 1))
    return first, second


def _count_contiguity_mismatches(edges: Edges, geometries: gpd.GeoSeries, settings: dict[str, Any]) -> int:
    """Count the edges that differ from libpysal's, other than those that only the gap tolerance decides."""
    tolerance = (settings["tolerance_m"] or 1) * _get_meter_length(geometries)
    touching = _list_graph_edges(Graph.build_fuzzy_contiguity(geometries, buffer=tolerance / 2))
    if settings["kind"] == "queen":
        gaps = shapely.distance(*_select_pairs(geometries, list(edges ^ touching)))
        return int(np.sum(np.abs(gaps / tolerance - 1) > _BUFFER_PRECISION))
    # libpysal's rook contiguity is exact, so a pair on which it differs, or that lacks a shared vertex, is measured.
    sharing = _list_graph_edges(Graph.build_contiguity(geometries, rook=True))
    disputed = list((edges ^ sharing) | (touching - sharing))
    first, second = (shapely.make_valid(shapes) for shapes in _select_pairs(geometries, disputed))
    is_stored = np.array([edge in edges for edge in disputed], bool)
    exact_lengths = shapely.length(shapely.intersection(shapely.boundary(first), shapely.boundary(second)))
    near_lengths = shapely.length(shapely.intersection(shapely.boundary(first), shapely.buffer(second, tolerance)))
    # Two square corners that touch have twice the tolerance within it.
    is_too_short = (exact_lengths <= tolerance) & (near_lengths <= 2.01 * tolerance)
    return int(np.sum(np.where(is_stored, is_too_short, exact_lengths > 1.01 * tolerance)))


def _count_knn_mismatches(edges: Edges, geometries: gpd.GeoSeries, settings: dict[str, Any]) -> int:
    """Count the edges that differ from libpysal's, other than ties at the k-th distance, and wrong neighbor counts."""
    points, k, ids = geometries.centroid, settings["k"], geometries.index
    nearest = libpysal.weights.KNN.from_array(points.get_coordinates().to_numpy(), k=k, silence_warnings=True).neighbors
    indices = np.array([nearest[index] for index in range(len(ids))])
    radii = pd.Series(shapely.distance(points.to_numpy()[:, None], points.to_numpy()[indices]).max(axis=1), ids)
    expected = set(zip(ids.repeat(k).tolist(), ids[indices.ravel()].tolist(), strict=True))
    if settings["symmetric"]:
        expected |= {edge[::-1] for edge in expected}
    disputed = list(edges ^ expected)
    lengths, is_tied = shapely.distance(*_select_pairs(points, disputed)), np.zeros(len(disputed), bool)
    for side in (0, 1) if settings["symmetric"] else (0,):
        radius = radii.loc[[edge[side] for edge in disputed]].to_numpy()
        is_tied |= np.abs(lengths - radius) <= _TIE_M * _get_meter_length(geometries)
    counts = pd.Series([focal for focal, _ in edges]).value_counts().reindex(ids, fill_value=0)
    return int(np.sum(~is_tied) + np.sum(counts < k if settings["symmetric"] else counts != k))


def _count_distance_mismatches(edges: Edges, geometries: gpd.GeoSeries, settings: dict[str, Any]) -> int:
    points, meter = geometries.centroid, _get_meter_length(geometries)
    radius = settings["km"] * 1000 * meter
    band = libpysal.weights.DistanceBand(
        points.get_coordinates().to_numpy(), radius, ids=list(points.index), silence_warnings=True
    )
    expected = {(focal, neighbor) for focal, neighbors in band.neighbors.items() for neighbor in neighbors}
    # libpysal does not link points with equal coordinates.
    for _, group in points.index.to_series().groupby(shapely.to_wkb(points.to_numpy())):
        expected |= {(first, second) for first in group for second in group if first != second}
    lengths = shapely.distance(*_select_pairs(points, list(edges ^ expected)))
    return int(np.sum(np.abs(lengths - radius) > _TIE_M * meter))


def _compare_gal(
    peer: Peer, edges: Edges, ids: pd.Index, results: PartitionResults, record: LineageRecord
) -> Comparison:
    listed: Edges = set()
    for name, sha256 in record.sources.items():
        if not (path := results.directory / name).is_file() or hash_file(path) != sha256:
            return peer.skip_quantity("neighbors", f"{name} has changed since the weights were built.")
        try:
            listed |= _list_graph_edges(libpysal.graph.read_gal(path))
        except (ValueError, IndexError, KeyError) as error:
            return peer.skip_quantity("neighbors", f"libpysal cannot read {name}: {error}")
    # A GAL file may lack leading zeros, and libpysal drops them.
    known = {geoid.lstrip("0") or "0": geoid for geoid in ids} | dict(zip(ids, ids, strict=True))
    pairs = ((known.get(str(focal)), known.get(str(neighbor))) for focal, neighbor in listed)
    return peer.compare_count("neighbors", len(edges ^ {pair for pair in pairs if None not in pair}), "edges")


def _compare_standardization(peer: Peer, stored: pd.DataFrame, *groups: gpd.GeoSeries) -> Iterator[Comparison]:
    """Compare the edges that join each group's islands, and the row-standardized weights."""
    count = 0
    for geometries in groups:
        rows = stored[stored["geoid"].isin(geometries.index)]
        joins = _list_edges(rows[rows["island"]])
        islands = set(geometries.index.difference(rows.loc[~rows["island"], "geoid"]))
        valid: Edges = set()
        for island in islands:
            distances = geometries.drop(island).distance(geometries[island])
            nearest = distances.index[distances <= distances.min() + _TIE_M * _get_meter_length(geometries)]
            candidates = {(island, other) for other in nearest}
            count += not any(edge in joins and edge[::-1] in joins for edge in candidates)
            valid |= candidates | {edge[::-1] for edge in candidates}
        count += len(joins - valid)
    yield peer.compare_count("islands", count, "edges")
    ordered = stored.sort_values(["geoid", "neighbor"])
    graph = Graph.from_arrays(ordered["geoid"].to_numpy(), ordered["neighbor"].to_numpy(), np.ones(len(ordered)))
    weights = ordered.set_index(["geoid", "neighbor"])["weight"]
    yield peer.compare_values("weight", weights, graph.transform("R").adjacency, 1e-12)
