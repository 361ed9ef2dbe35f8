"""One step for each `[clusters.<name>]` section."""

from collections.abc import Iterator

from tractline.assets.analysis import declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.survey import load_survey
from tractline.assets.weights import load_weights
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.schemas.clusters import CLUSTER_FIT, CLUSTER_MERGES, CLUSTER_PROFILES, CLUSTER_SUMMARIES, CLUSTERS
from tractline.schemas.data import EXCLUSIONS, NEIGHBORS
from tractline.schemas.local_models import LOCAL_COEFFICIENTS


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    for name, settings in project.config.clusters.items():
        tables = [CLUSTERS, CLUSTER_SUMMARIES, CLUSTER_PROFILES, CLUSTER_FIT, EXCLUSIONS]
        if CLUSTERING_METHODS[settings.method].merges:
            tables.append(CLUSTER_MERGES)
        if CLUSTERING_METHODS[settings.method].makes_regions:
            tables.append(NEIGHBORS)
        subject = f"the local coefficients of {settings.model}" if settings.model else ", ".join(settings.variables)
        details, methods = f"{settings.method} with k = {settings.k}, on {subject}", [settings.method]
        yield declare_analysis(project, f"clusters/{name}", settings, compute_clusters, tables, details, methods)


def compute_clusters(context: StepContext) -> StepOutput:
    from tractline.methods.clustering.analysis import cluster
    from tractline.methods.gwr.tables import pivot_local_coefficients

    settings = context.config.clusters[context.step.label]
    method = CLUSTERING_METHODS[settings.method]
    weights_name, weights = load_weights(context, settings.weights) if method.makes_regions else (None, None)
    options = settings.model_dump(exclude={"regions", "weights", "model", "estimator"})
    tracts = context.read_variables(settings.reads)
    if settings.model:
        rows = context.inputs[f"models/{settings.model}"].read(LOCAL_COEFFICIENTS)
        coefficients = pivot_local_coefficients(rows[rows["estimator"] == settings.estimator], settings.variables)
        tracts, options["variables"] = tracts.join(coefficients), list(coefficients)
    elif method.stability:
        options["survey"] = load_survey(context, settings.reads)
    result = cluster(tracts, weights=weights, **options)
    tables = {
        CLUSTERS: result.clusters,
        CLUSTER_SUMMARIES: result.summaries,
        CLUSTER_PROFILES: result.profiles,
        CLUSTER_FIT: result.fit,
        CLUSTER_MERGES: result.merges,
        EXCLUSIONS: result.exclusions,
    }
    if result.graph and (result.graph.weights is not weights or result.graph.has_added_edges):
        tables[NEIGHBORS] = result.graph.to_table().assign(weights=weights_name)
    return StepOutput(tables, result.notes)
