"""Writing reports replaces Tractline's pages silently, and moves any other file at a page's path to saved/."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import Future

import pytest

from tests.support.helpers import ProjectDirectory
from tractline.config.project import load_project
from tractline.report import directory as report_directory
from tractline.report import pages, rendering
from tractline.report.directory import ReportDirectory

CONFIG = 'report = true\nregions.r = { files = "t.csv", coordinates = ["lon", "lat"], vintages = [2019] }\n'
PAGES = ["r/2019.html", "index.html"]
LEGACY_PAGE = (
    b'<!doctype html>\n<html lang="en">\n<body>\n<h1>Title</h1>\n<footer class="note">\n'
    b'  <p>Made by Tractline 0.1.0.</p>\n</footer>\n<script type="module"></script>\n</body>\n</html>'
)
KILL_AFTER_FIRST_PAGE = """
import os, signal, sys
from pathlib import Path
from tractline.config.project import load_project
from tractline.report import directory

def write_and_kill(path, data, write=directory.write_atomically):
    write(path, data)
    if path.suffix == ".html":
        os.kill(os.getpid(), signal.SIGKILL)

directory.write_atomically = write_and_kill
directory._hash_report_code = lambda: "killed"
directory.ReportDirectory(load_project(Path(sys.argv[1]))).write()
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("template")).write(CONFIG)
    rows = [f"p{index},{-75 + index % 4 / 50},{39 + index // 4 / 50}\n" for index in range(16)]
    (directory.path / "t.csv").write_text("geoid,lon,lat\n" + "".join(rows))
    directory.run()
    return directory


@pytest.fixture
def project(template, tmp_path, monkeypatch):
    """A copy of a project that has been run, in which every page is outdated."""
    monkeypatch.setattr(report_directory, "_hash_report_code", lambda: "changed")
    return ProjectDirectory(tmp_path / "project").copy_from(template).path


def write_reports(path):
    return ReportDirectory(load_project(path)).write()


def read_saved_files(path):
    return sorted(file.read_bytes() for file in path.glob("saved/*"))


def write_legacy_reports(path, version="abc"):
    for name in PAGES:
        (path / "reports" / name).write_bytes(LEGACY_PAGE)
    (path / ".tractline/reports.json").write_text(json.dumps([version, dict.fromkeys(PAGES, version)]))


def assert_replaced_silently(path):
    result = write_reports(path)
    assert (result.pages, result.failures, result.notices) == (PAGES, {}, [])
    assert not (path / "saved").exists()


def test_a_user_s_file_is_saved_under_a_unique_name_each_time(project):
    for content in (b"first", b"second"):
        (project / ".tractline/reports.json").unlink()
        (project / "reports/index.html").write_bytes(content)
        [notice] = write_reports(project).notices
        [target] = [file for file in project.glob("saved/*") if file.read_bytes() == content]
        assert str(target) in notice and str(project / "reports/index.html") in notice
    assert read_saved_files(project) == [b"first", b"second"]
    assert "Tractline checksum" in (project / "reports/index.html").read_text()


@pytest.mark.parametrize(("old", "new"), [(b"Findings", b"findings"), (b" -->\n", b" -->\nNote"), (b"checksum", b"")])
def test_an_edited_page_is_saved(project, old, new):
    page = project / "reports/r/2019.html"
    page.write_bytes(edited := page.read_bytes().replace(old, new))
    assert len(write_reports(project).notices) == 1
    assert read_saved_files(project) == [edited] and page.read_bytes() != edited


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("versions", [{}, {"index.html": ""}], ids=["obsolete", "failed"])
def test_a_removed_page_is_saved_only_if_edited(project, monkeypatch, versions, is_edited):
    monkeypatch.setattr(pages, "compute_page_versions", lambda connection: versions)
    monkeypatch.setattr(pages, "build_index_page", lambda *arguments: 1 / 0)
    if is_edited:
        (project / "reports/index.html").write_bytes(b"edited")
    assert len(write_reports(project).notices) == int(is_edited)
    assert read_saved_files(project) == ([b"edited"] if is_edited else [])
    assert not list(project.glob("reports/**/*.html"))


def test_a_file_that_cannot_be_saved_stays_and_fails_only_its_page(project):
    (project / "saved").write_text("not a directory")
    (project / "reports/index.html").write_text("edited")
    result = write_reports(project)
    assert result.pages == ["r/2019.html"] and list(result.failures) == ["index.html"]
    assert (project / "reports/index.html").read_text() == "edited"


def test_pages_from_other_processes_equal_those_from_this_one(project, monkeypatch):
    expected = list(rendering.render_pages(project / "warehouse.duckdb", PAGES, "plotly.js"))
    monkeypatch.setattr(rendering, "MIN_PARALLEL_PAGES", 1)
    monkeypatch.setattr(rendering, "count_cores", lambda: 2)
    monkeypatch.setattr(rendering.is_tractline_process, "is_set", lambda: True)
    monkeypatch.setattr(Future, "cancel", lambda future: False)  # This process can take no task now.
    monkeypatch.setattr(pages, "create_page_builders", None)
    assert list(rendering.render_pages(project / "warehouse.duckdb", PAGES, "plotly.js")) == expected


def test_the_calling_process_takes_the_tasks_that_no_worker_has_started(project, monkeypatch):
    monkeypatch.setattr(rendering, "MIN_PARALLEL_PAGES", 1)
    monkeypatch.setattr(rendering, "count_cores", lambda: 2)
    monkeypatch.setattr(rendering.is_tractline_process, "is_set", lambda: True)
    monkeypatch.setattr(rendering.ThreadPoolExecutor, "submit", lambda *arguments: Future())
    assert [name for name, _ in rendering.render_pages(project / "warehouse.duckdb", PAGES)] == PAGES[::-1]


def test_a_symlink_is_saved(project):
    (project / "reports/index.html").unlink()
    (project / "reports/index.html").symlink_to(project / "absent.html")
    write_reports(project)
    assert [link.readlink() for link in project.glob("saved/*")] == [project / "absent.html"]


def test_pages_are_replaced_silently_without_a_manifest(project):
    (project / ".tractline/reports.json").unlink()
    assert_replaced_silently(project)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_pages_are_replaced_silently_after_a_copy_and_a_move(project, is_legacy):
    if is_legacy:
        write_legacy_reports(project)
    copy = shutil.copytree(project, project.with_name("copy"), symlinks=True, copy_function=shutil.copyfile)
    assert_replaced_silently(copy)
    assert_replaced_silently(project.rename(project.with_name("moved")))


@pytest.mark.parametrize("is_legacy", [False, True])
def test_pages_are_replaced_silently_after_a_kill(project, is_legacy):
    if is_legacy:
        write_legacy_reports(project)
    assert subprocess.run([sys.executable, "-c", KILL_AFTER_FIRST_PAGE, project]).returncode == -signal.SIGKILL
    assert_replaced_silently(project)


def test_legacy_pages_of_an_unfinished_write_are_replaced_silently(project):
    write_legacy_reports(project, version="")
    os.utime(project / ".tractline/reports.json", (0, 0))
    assert_replaced_silently(project)


@pytest.mark.parametrize(
    ("content", "delay_seconds"),
    [(b"<p>User's page</p>", 0), (LEGACY_PAGE + b"Note", 0), (LEGACY_PAGE.replace(b"Title", b"Edited"), 600)],
    ids=["replaced", "appended", "modified later"],
)
def test_an_edited_legacy_page_is_saved(project, content, delay_seconds):
    write_legacy_reports(project)
    page = project / "reports/index.html"
    page.write_bytes(content)
    os.utime(page, (0, page.stat().st_mtime + delay_seconds))
    assert len(write_reports(project).notices) == 1 and read_saved_files(project) == [content]
