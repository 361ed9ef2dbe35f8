"""Dagster resources: the project, the Census client, the IO manager and the DuckDB connection."""
