"""Spectral regions: k-means on the eigenvectors of the information graph (Chodrow 2017)."""

from collections.abc import Iterator, Sequence

import numpy as np

from tractline.errors import format_count
from tractline.methods.clustering import kmeans, regions, skater
from tractline.methods.clustering.problem import Problem, Solution
from tractline.methods.connectivity import build_symmetric_matrix
from tractline.methods.segregation.graph import build_information_graph, compute_laplacian_spectrum


def cluster_spectral(problem: Problem, ks: Sequence[int]) -> Iterator[Solution]:
    """Run k-means, which ignores contiguity, and merge its clusters' connected components into k regions."""
    graph = build_information_graph(problem.values, problem.edges)
    spectrum = compute_laplacian_spectrum(graph, max(ks) + 1, problem.sigma, problem.affinity)
    for k in ks:
        embedding = spectrum.vectors[:, :k]
        labels = kmeans.fit_kmeans(embedding, k)
        same_label = labels[graph.first] == labels[graph.second]
        inner_edges = build_symmetric_matrix(graph.first[same_label], graph.second[same_label], 1.0, graph.size)
        forest, notes = skater.build_spanning_tree(embedding, inner_edges), []
        if (extra := graph.size - forest.nnz - k) > 0:
            notes.append(f"k-means left {format_count(extra, 'detached part')}, merged with the most similar neighbor.")
        merger = regions.Merger.from_values(problem, embedding, np.transpose(forest.tocoo().coords))
        for solution in merger.generate_solutions([k]):
            yield Solution(solution.labels, notes=(*notes, *solution.notes), gap=spectrum.gaps[k - 1])
