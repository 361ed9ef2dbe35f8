"""`tractline profile` and `tractline init --place`."""

import re
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from tests.support.fake_census import FakeCensusServer, Response
from tests.support.helpers import ProjectDirectory
from tests.support.simulated_state import serve_state
from tractline.census.cache import DownloadCache
from tractline.census.client import CensusClient
from tractline.census.downloads import Downloader
from tractline.cli import main
from tractline.config.project import load_project
from tractline.errors import TractlineError
from tractline.profile.places import find_place
from tractline.profile.project_file import VARIABLES


@pytest.fixture(scope="module")
def server():
    with FakeCensusServer() as server:
        yield serve_state(server)


@pytest.fixture
def service(server, monkeypatch, tmp_path):
    server.set_environment(monkeypatch).requests.clear()
    monkeypatch.setenv("TRACTLINE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return server


@pytest.fixture(scope="module")
def client(server):
    return CensusClient(Downloader(DownloadCache(), files_url=server.url))


def invoke_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def read_headline(output, label):
    """Return the estimate and margin of each vintage in the row `label`."""
    [line] = re.findall(rf"^{label}  .*", output, re.MULTILINE)
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,.]*", line)]


def list_published(tables, geoid, code):
    return [tables[vintage].at[geoid, code + suffix] for vintage in (2019, 2024) for suffix in "EM"]


@pytest.mark.parametrize(
    ("text", "key", "code"),
    [
        ("delaware", "state", "10"),
        ("Kent, DE", "counties", "10001"),
        ("Kent County, Maryland", "counties", "24029"),
        ("New Castle County", "counties", "10003"),
        ("New Castle city, DE", "place", "1050800"),
        ("Dover, DE", "place", "1021200"),
        ("Smyrna", "place", "1067310"),
        ("1001500", "place", "1001500"),
        ("Baltimore, MD", "counties", "24510"),
        ("Dover metro area", "metro", "20100"),
        ("Dover metro, DE", "metro", "20100"),
        ("Dover-New Castle, DE", "metro", "20100"),
    ],
)
def test_a_name_finds_its_place(client, text, key, code):
    place = find_place(text, client)
    assert (place.key, place.code) == (key, code)


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("Kent", ["10001", "24029"]),
        ("New Castle, DE", ["10003", "1050800", "20100"]),
        ("Arden", ["1001400", "1001500"]),
    ],
)
def test_each_candidate_of_an_ambiguous_name_selects_one_place(client, text, codes):
    with pytest.raises(TractlineError, match="is ambiguous") as error:
        find_place(text, client)
    candidates = re.findall(r'^  (?:"(.*)"|(\d+))', str(error.value), re.MULTILINE)
    assert [find_place(name or code, client).code for name, code in candidates] == codes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Smirna, DE", 'Did you mean "Smyrna, DE"'),
        ("10001", "is not a name"),
        (" ", "is not a name"),
        ("9999999", "no "),
    ],
)
def test_an_unknown_name_is_rejected(client, text, message):
    with pytest.raises(TractlineError, match=message):
        find_place(text, client)


def test_a_county_without_a_key_states_its_downloads_first_and_prints_the_published_figures(service, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    output = invoke_command("profile", "Kent, DE")
    assert read_headline(output, "Population") == list_published(service.tables, "10001", "B01003_001")
    income = list_published(service.tables, "10001", "B19013_001")
    expected = [*(value * 462.5 / 375.8 for value in income[:2]), *income[2:]]
    assert read_headline(output, "Median household income") == pytest.approx(expected, abs=0.5)
    assert output.index("To download: up to") < output.index("Running 2 partitions")
    assert not any(target.startswith("/data") for target in service.requests)
    downloaded = [target for target in service.requests if "acsdt5y" in target or "tract" in target]
    assert set(downloaded) <= set(service.head_requests) and len(set(downloaded)) == len(downloaded)

    project = ProjectDirectory("kent_county_de")
    assert project.query_value("SELECT count(DISTINCT variable) FROM area_change") >= len(VARIABLES) == 25
    assert project.query_value("SELECT count(DISTINCT vintage) FROM segregation") == 2
    assert (project.path / "reports/index.html").exists()
    assert pd.read_excel(project.path / "profile.xlsx", sheet_name=None, engine="calamine")

    (project.path / "profile.xlsx").write_text("edited")
    service.requests.clear()
    assert "is left as it is" in invoke_command("profile", "Kent County, DE") and not service.requests
    assert (project.path / "profile.xlsx").read_text() == "edited"


def test_a_town_smaller_than_a_tract_with_a_key_gets_its_published_row(service):
    output = invoke_command("profile", "Smyrna, DE", "town")
    assert read_headline(output, "Population") == list_published(service.places, "1067310", "B01003_001")
    assert read_headline(output, "Median age") == list_published(service.places, "1067310", "B01002_001")
    assert "The API sends up to" in output and not any("acsdt5y" in target for target in service.requests)


def test_a_change_that_is_not_tested_is_marked(service):
    lines = invoke_command("profile", "Delaware").splitlines()
    # The state's per capita income is a mean of its tracts, so it is approximate.
    assert [line.split("  ")[0] for line in lines if line.endswith("?")] == ["Per capita income"]
    assert any(line.startswith("? The change is not tested.") for line in lines)


def test_the_stated_size_is_that_of_the_files_that_are_not_cached(service, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    large = {"Content-Length": 10_000_000}
    monkeypatch.setattr(
        service, "fault", lambda target, reply: Response(200, headers=large) if "b1900" in target else reply
    )
    assert re.search(
        r"up to \d+ files, 20\.\d MB and 1 file of unknown size", invoke_command("init", "a", "--place", "DE")
    )
    monkeypatch.setattr(service, "fault", lambda target, reply: Response(405))
    assert "sizes the host did not state" in invoke_command("init", "b", "--place", "DE", "--vintage", "2024")


def test_init_reads_its_argument_as_a_directory_and_takes_a_place_only_as_an_option(service):
    assert "use --place" in invoke_command("init", "Kent, DE") and not service.requests
    assert list(load_project(Path("Kent, DE")).config.regions) == ["dallas"]
    invoke_command("init", "--place", "Dover metro area")
    config = load_project().config
    assert config.vintages == [2019, 2024] and [region.metro for region in config.regions.values()] == ["20100"]
    assert "only with --place" in invoke_command("init", "other", "--vintage", "2020", exit_code=2)


def test_a_project_file_is_never_replaced_and_a_failed_lookup_writes_nothing(service):
    Path("tractline.toml").write_text("# mine")
    for arguments in (["profile", "DE", "."], ["init", "--place", "DE"]):
        assert "already exists" in invoke_command(*arguments, exit_code=1)
    assert "is ambiguous" in invoke_command("profile", "Kent", "new", exit_code=1)
    assert Path("tractline.toml").read_text() == "# mine" and not Path("new").exists()


def test_a_newer_vintage_is_used_once_its_estimates_and_boundaries_are_published(empty_service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tractline.census.geography.LATEST_KNOWN_VINTAGE", 2023)
    rows = serve_state(empty_service, [2024]).tables.pop(2024)
    assert "2018 and 2023" in invoke_command("init", "a", "--place", "DE")
    empty_service.tables[2024] = rows
    assert "2019 and 2024" in invoke_command("init", "b", "--place", "DE")


def test_an_early_vintage_omits_what_is_unavailable(service, monkeypatch):
    invoke_command("init", "a", "--place", "DE", "--vintage", "2019")
    assert set(VARIABLES) - set(load_project(Path("a")).config.include) == {"pct_broadband", "pct_limited_english"}
    monkeypatch.delenv("CENSUS_API_KEY")
    assert "no comparison with 2014" in invoke_command("init", "b", "--place", "DE", "--vintage", "2019")
    assert "need CENSUS_API_KEY" in invoke_command("init", "c", "--place", "DE", "--vintage", "2015", exit_code=1)


@pytest.mark.parametrize("words", [("Washington", "DC"), ("Dover,", "Delaware")])
def test_an_unquoted_place_is_not_read_as_a_directory(directory, words):
    result = directory.invoke_command("profile", *words)
    assert result.exit_code == 2 and f'Put the place in quotes: "{" ".join(words)}"' in result.output
