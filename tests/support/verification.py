"""Verify a project that has been run, without Dagster and without rewriting its reports."""

from tractline.assets.registry import build_plan
from tractline.config.project import load_project
from tractline.verification.outcomes import read_outcomes
from tractline.verification.project import verify_project


def assert_verified(directory, *methods):
    """Assert that no comparison fails, and that `methods` are those with a comparison that passes."""
    project = load_project(directory.path)
    verify_project(build_plan(project))
    outcomes = read_outcomes(project.warehouse)
    assert [outcome.describe() for outcome in outcomes if outcome.passed is False] == []
    assert {outcome.method for outcome in outcomes if outcome.passed} == set(methods)
