"""Validate references between sections: each target exists, covers the same regions, and forms no cycle."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from tractline.config.analyses import DEFAULT_WEIGHTS, POINT_WEIGHTS, ScopedSection
from tractline.config.areas import BUILT_IN_SETS, AreaSettings
from tractline.config.change import PANEL_STEP, PanelSettings
from tractline.config.fields import ConfigValueError
from tractline.errors import suggest_name

if TYPE_CHECKING:
    from tractline.config.schema import ProjectConfig


def validate_references(config: ProjectConfig) -> None:
    _validate_region_names(config)
    _validate_panel_coverage(config)
    for name, weights in config.weights.items():
        if name.lower() in ("default", POINT_WEIGHTS, "queen", "rook") and name != weights.kind:
            raise ConfigValueError("built-in weights have this name. Choose another.", "weights", name)
    _validate_areas(config)
    _validate_upstream_steps(config)
    _validate_geoid_functions(config)


def _validate_geoid_functions(config: ProjectConfig) -> None:
    """Raise if an analysis calls `state()` or `county()` on GEOIDs that hold no county, as those of ZCTAs."""
    for region_name, region in config.regions.items():
        if region.level.has_county:
            continue
        for section, name, analysis in config.iter_analyses():
            call = re.search(r"\b(state|county)\s*\(\s*\)", analysis.model_dump_json(exclude_defaults=True))
            if call and analysis.applies_to(region_name):
                raise ConfigValueError(region.format_geoid_error(call[0]), section, name)


def _validate_areas(config: ProjectConfig) -> None:
    for name in config.areas:
        if name.lower() in BUILT_IN_SETS:
            raise ConfigValueError("a built-in set of areas has this name. Choose another.", "areas", name)
    declarations: list[tuple[tuple[str, ...], AreaSettings | PanelSettings]] = []
    declarations += [(("areas", name), settings) for name, settings in config.areas.items()]
    if config.panel:
        declarations.append((("panel",), config.panel))
    counts = {name: ".".join(keys) for keys, settings in declarations for name in settings.counts}
    for keys, settings in declarations:
        if name := min(counts.keys() & settings.averages, default=""):
            raise ConfigValueError(
                f'"{name}" is in {counts[name]}.counts too. Remove one of the two.', *keys, "averages"
            )


def _validate_region_names(config: ProjectConfig) -> None:
    panel = config.panel
    sections: list[tuple[tuple[str, ...], ScopedSection]] = []
    if panel:
        sections += [(("panel",), settings) for settings in (panel, *panel.crosswalk, *panel.blocks)]
    sections += [((section, name), analysis) for section, name, analysis in config.iter_analyses()]
    sections += [(("weights", name), settings) for name, settings in config.weights.items()]
    sections += [(("areas", name), settings) for name, settings in config.areas.items()]
    sections += [(("events", name), settings) for name, settings in config.events.items()]
    for keys, settings in sections:
        if unknown := [region for region in settings.regions or () if region not in config.regions]:
            message = f'unknown region "{unknown[0]}".{suggest_name(unknown[0], config.regions)}'
            raise ConfigValueError(message, *keys, "regions")


def _validate_panel_coverage(config: ProjectConfig) -> None:
    for section, name, analysis in config.iter_analyses():
        for region in filter(analysis.applies_to, config.regions):
            if PANEL_STEP in analysis.get_upstream() and not (config.panel and config.panel.applies_to(region)):
                hint = "Give the two the same regions" if config.panel else "Remove panel = false"
                message = f'this reads the panel, which is not made for "{region}". {hint}.'
                raise ConfigValueError(message, section, name)


def _validate_upstream_steps(config: ProjectConfig) -> None:
    analyses = {f"{section}/{name}": analysis for section, name, analysis in config.iter_analyses()}
    steps = [*(f"weights/{name}" for name in ("queen", "rook", *config.weights)), *analyses]
    for step, analysis in analyses.items():
        for source, key in analysis.get_upstream().items():
            section, _, name = source.partition("/")
            if source not in (*steps, DEFAULT_WEIGHTS, PANEL_STEP):
                known = [other.partition("/")[2] for other in steps if other.startswith(f"{section}/")]
                hint = f"{suggest_name(name, known)} Others are defined in a section such as [{section}.{name}]."
                if step.startswith("models/") and key == "weights":
                    hint += f' To weight the rows by a variable, write row_weights = "{name}".'
                raise ConfigValueError(f'unknown {section} "{name}".{hint}', *step.split("/"), key)
            for region in filter(analysis.applies_to, config.regions):
                if source in analyses and not analyses[source].applies_to(region):
                    message = f'{section}.{name} does not run in "{region}". Give the two the same regions.'
                    raise ConfigValueError(message, *step.split("/"), key)
    for name, clustering in config.clusters.items():
        if clustering.model and clustering.estimator not in config.models[clustering.model].estimators:
            hint = f'Add "{clustering.estimator}" to its estimators.'
            message = f"models.{clustering.model} has no local coefficients. {hint}"
            raise ConfigValueError(message, "clusters", name, "model")
    try:
        TopologicalSorter({step: analysis.get_upstream() for step, analysis in analyses.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise ConfigValueError(f"{' -> '.join(cycle)} is a circular dependency.", *cycle[0].split("/")) from None
