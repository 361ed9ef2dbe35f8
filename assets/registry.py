"""The kinds of step."""

from tractline.assets import (
    areas,
    change,
    clusters,
    composites,
    describe,
    models,
    panel_models,
    segregation,
    sources,
    space_time,
    tracts,
    transitions,
    weights,
)
from tractline.config.plan import Plan
from tractline.config.project import Project

STEP_KINDS = (
    sources.declare_steps,
    tracts.declare_steps,
    weights.declare_steps,
    change.declare_steps,
    areas.declare_steps,
    composites.declare_steps,
    describe.declare_steps,
    segregation.declare_steps,
    models.declare_steps,
    clusters.declare_steps,
    space_time.declare_steps,
    transitions.declare_steps,
    panel_models.declare_steps,
)


def build_plan(project: Project) -> Plan:
    return Plan(project, STEP_KINDS)
