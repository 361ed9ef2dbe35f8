"""`tractline variables`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from tractline.cli.options import project_option
from tractline.errors import TractlineError


@click.command(short_help="Search the catalog and the Bureau's labels.")
@click.argument("words", nargs=-1)
@project_option
@click.option("--vintage", type=int, metavar="Y", help="The vintage to search. By default, the project's latest.")
@click.option("--limit", type=click.IntRange(0), default=40, show_default=True, help="How many ACS lines to show.")
def variables(words: Sequence[str], directory: Path | None, vintage: int | None, limit: int) -> None:
    """Search the catalog and the Bureau's labels for all of WORDS. With none, list the catalog."""
    from tabulate import tabulate

    from tractline.census.catalog import CATALOG
    from tractline.census.search import count_matches, search_catalog

    words = " ".join(words).lower().split()
    names, match_count = search_catalog(words)
    if names and match_count < len(words):
        click.echo("Nothing in the catalog has all of these words. These have some.\n")
    entries = [[name, (entry := CATALOG[name]).unit, f"{entry.description}; of {entry.universe}"] for name in names]
    click.echo(tabulate(entries, ["catalog", "unit", "meaning"]) if entries else "Nothing in the catalog matches.")
    if not words or not limit:
        return
    try:
        vintage, labels = _fetch_labels(directory, vintage)
    except TractlineError as error:
        if not entries:
            raise
        click.echo(f"\nThe Bureau's labels were not searched: {error}", err=True)
        return
    rows = ([code, label.replace("!!", " > "), concept] for code, (label, concept) in labels.items())
    lines = [row for row in rows if count_matches(words, " ".join(row)) == len(words)]
    # Prefer the shortest labels, since a word such as "income" occurs in thousands of cross-tabulations.
    shortest = sorted(sorted(lines, key=lambda line: len(line[1]) + len(line[2]))[:limit])
    table = tabulate(shortest, [f"ACS {vintage}", "label", "table"])
    click.echo(f"\n{table}" if lines else f"\nNo label of {vintage} matches.")
    if len(lines) > limit:
        click.echo(f"{len(lines) - limit:,} more. Add words, or raise --limit.")


def _fetch_labels(directory: Path | None, vintage: int | None) -> tuple[int, dict[str, tuple[str, str]]]:
    """Return the vintage and its labels. Outside a project they are cached in the user's cache directory."""
    from tractline.census import cache, codes, downloads, geography, metadata, network
    from tractline.config.project import STATE_DIRECTORY, find_project, get_census_settings, load_project

    state: Path | None
    try:
        directory = find_project(directory)
        state = directory / STATE_DIRECTORY
    except TractlineError:
        directory, state = Path(), None
    if not vintage:
        try:
            config = load_project(directory).config
            vintage = max(year for region, year in config.partitions if config.regions[region].from_acs)
        except TractlineError, ValueError:  # The search must also work while the project file is invalid.
            vintage = geography.LATEST_KNOWN_VINTAGE
    policy = network.RetryPolicy(attempts=2)
    downloader = downloads.Downloader(cache.DownloadCache(state), retry_policy=policy, **get_census_settings(directory))
    labels: dict[str, tuple[str, str]] = {}
    for kind in codes.API_PATHS:
        with suppress(downloads.NotFoundError):
            labels |= metadata.fetch_labels(downloader, kind, vintage)
    if not labels:
        raise TractlineError(f"the Bureau lists no variables for {vintage}. Choose another with --vintage.")
    return vintage, labels
