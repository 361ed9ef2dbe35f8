"""A small study of the fake server's Delaware, and runs as the Dagster UI starts them."""

import dagster as dg
import duckdb

from tractline.assets.registry import build_plan
from tractline.config.project import load_project
from tractline.pipelines.definitions import build_deployment
from tractline.warehouse.publishing import publish_warehouse

STUDY = """
vintages = [2020]
[regions.delaware]
state = "DE"
counties = ["Kent", "003"]
[segregation]
groups = ["white", "black"]
[models.value]
formula = "log(median_value) ~ median_rooms + pct_white"
[clusters.types]
variables = ["median_income", "pct_white"]
k = 3
"""
TWO_REGIONS = STUDY + '[regions.kent]\nstate = "DE"\ncounties = ["001"]\nvintages = [2015]\n'


def materialize(directory, partition_key, *asset_names):
    """Materialize the named assets, by default all, and then publish as the sensor would."""
    definitions = build_deployment(load_project(directory.path))
    selection = [dg.AssetKey.from_user_string(name) for name in asset_names] or None
    job = definitions.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(partition_key=partition_key, asset_selection=selection, raise_on_error=False)
    definitions.resolve_job_def("publish").execute_in_process(raise_on_error=False)
    return result


def publish_project(project):
    with duckdb.connect() as connection:
        return publish_warehouse(build_plan(project), connection)
