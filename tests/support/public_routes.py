"""The public counterparts of what the two adapter modules do through non-public APIs."""

from functools import cache

from tractline.disk import write_atomically

DEFAULT_EVENT_LOG = 'storage: {{sqlite: {{base_dir: "{home}/public"}}}}\n'
DEFAULT_LAUNCHER = "run_launcher: {module: dagster, class: DefaultRunLauncher}\n"


def write_dagster_settings(directory, settings, home="dagster"):
    write_atomically(directory / ".tractline" / home / "dagster.yaml", settings.encode())


@cache
def _get_batch_definition():
    import great_expectations as gx
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )

    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("tests")
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")


def run_batch(expectations, data):
    """Return the results of Great Expectations' public `batch.validate`."""
    import great_expectations as gx

    batch = _get_batch_definition().get_batch({"dataframe": data.to_pandas()})
    return batch.validate(gx.ExpectationSuite("suite", expectations)).results


def validate_with_batch(table, data):
    """Validate as `run_expectations` does, for a table that passes, and return no outcomes."""
    from tractline.schemas.expectations import build_expectation, list_rules

    if rules := list(list_rules(table)):
        run_batch([build_expectation(rule) for rule in rules], data)
    return []
