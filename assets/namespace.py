"""The names of a project's assets, jobs and resources within a Dagster deployment."""

from dataclasses import dataclass

import dagster as dg


@dataclass(frozen=True)
class Namespace:
    #: Distinguishes projects that share a deployment.
    key_prefix: str | None = None

    def get_asset_key(self, step_name: str) -> dg.AssetKey:
        key = dg.AssetKey.from_user_string(step_name)
        return key.with_prefix(self.key_prefix) if self.key_prefix else key

    def get_name(self, name: str) -> str:
        """Return the name of a job, op, sensor, schedule or asset group."""
        name = f"{self.key_prefix}_{name}" if self.key_prefix else name
        return name.replace("/", "__").replace("-", "_")

    def get_resource_key(self, name: str) -> str:
        return self.get_name(f"tractline_{name}")
