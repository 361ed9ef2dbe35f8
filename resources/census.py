"""The Census client as a Dagster resource."""

import os
from typing import TYPE_CHECKING, Self

import dagster as dg

from tractline.census.cache import DownloadCache
from tractline.config.project import CENSUS_SETTINGS, Project, get_census_settings

if TYPE_CHECKING:
    from tractline.census.client import CensusClient


class CensusResource(dg.ConfigurableResource["CensusResource"]):
    """The Census API and file host. A field that is not set is read from the project's `.env` file."""

    api_key: str | None = None
    api_url: str | None = None
    files_url: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """Return a resource that reads each variable that is set through `EnvVar`, so that no value is recorded."""
        return cls(**{field: dg.EnvVar(name) for field, name in CENSUS_SETTINGS.items() if os.environ.get(name)})

    def create_client(self, project: Project, refresh_before: float = 0.0, batch_id: str = "") -> CensusClient:
        """Return a client on the project's cache, which downloads again what it fetched before `refresh_before`."""
        from tractline.census.client import CensusClient
        from tractline.census.downloads import Downloader

        settings = get_census_settings(project.directory)
        settings |= {field: value.strip() for field in CENSUS_SETTINGS if (value := getattr(self, field))}
        return CensusClient(Downloader(DownloadCache(project.state, refresh_before), batch_id=batch_id, **settings))
