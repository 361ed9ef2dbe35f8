"""The asset checks that compare the warehouse with other packages."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from tractline.assets.namespace import Namespace
from tractline.config.plan import Plan
from tractline.errors import TractlineError
from tractline.report.directory import ReportDirectory
from tractline.verification import REGION_TAG, VINTAGE_TAG
from tractline.verification.outcomes import CHECK_DESCRIPTIONS, Outcome, read_outcomes


def build_verification_checks(plan: Plan, namespace: Namespace) -> dg.AssetChecksDefinition:
    """Return checks of the asset `warehouse`. Dagster shows a check's result only until its asset is materialized."""
    key, project_key = namespace.get_asset_key("warehouse"), namespace.get_resource_key("project")

    @dg.multi_asset_check(
        name=namespace.get_name("compare_with_peers"),
        specs=[dg.AssetCheckSpec(name, asset=key, description=text) for name, text in CHECK_DESCRIPTIONS.items()],
        required_resource_keys={project_key},
        can_subset=True,
    )
    def compare_with_peers(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        if context.job_def.has_node_named(key.to_python_identifier()):
            # Dagster selects an asset's checks with it, and these take longer than publishing.
            context.log.debug("The warehouse is verified only when its checks run alone, as in the job verify.")
            return
        from tractline.verification.project import verify_project

        project, tags = getattr(context.resources, project_key), context.run.tags
        try:
            verify_project(plan.with_project(project), tags.get(REGION_TAG), int(tags.get(VINTAGE_TAG, 0)) or None)
            outcomes = read_outcomes(project.warehouse)
            if project.config.report:
                written = ReportDirectory(project).write()
                for message in (
                    *written.notices,
                    *(f"cannot write {page}: {cause}" for page, cause in written.failures.items()),
                ):
                    context.log.warning(message)
        except (TractlineError, OSError) as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        for check in sorted(context.selected_asset_check_keys, key=lambda check: check.name):
            selected = [outcome for outcome in outcomes if outcome.check_name == check.name]
            # A check that compared nothing has no result. Files have rows only where they fail.
            if check.name == "files" or any(outcome.passed is not None for outcome in selected):
                yield _build_result(check, selected)

    return compare_with_peers


def _build_result(check: dg.AssetCheckKey, outcomes: list[Outcome]) -> dg.AssetCheckResult:
    failed, skipped = ([outcome for outcome in outcomes if outcome.passed is state] for state in (False, None))
    metadata: dict[str, Any] = {"passed": len(outcomes) - len(failed) - len(skipped), "failed": len(failed)}
    metadata["skipped"] = len(skipped)
    if failed or skipped:
        metadata["details"] = dg.MetadataValue.text("\n".join(each.describe() for each in [*failed, *skipped][:50]))
    return dg.AssetCheckResult(asset_key=check.asset_key, check_name=check.name, passed=not failed, metadata=metadata)
