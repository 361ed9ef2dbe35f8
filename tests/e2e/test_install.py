"""Tractline, installed away from its checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, ProjectDirectory

PACKAGES = {"tractline": "tractline", **{name: f"tractline/{name}" for name in ("assets", "pipelines", "resources")}}


def run_command(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed to a new repository."""
    copy = tmp_path_factory.mktemp("source") / "tractline"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "*.duckdb")
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run_command("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built through the source distribution, so that both are tested."""
    directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, repository, cwd=directory)
    return next(directory.glob("*.whl"))


def test_the_wheel_holds_every_source_file_under_one_import_name(wheel):
    expected = {
        f"{target}/{path.relative_to(ROOT / source).as_posix()}"
        for source, target in PACKAGES.items()
        for path in (ROOT / source).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def install_package(source, environment):
    """Install `source` in a new `environment`, and return that environment's site-packages."""
    # The new environment uses this one's libraries. A path file does not activate the editable install.
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    site = Path(run_command(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache"]
    run_command(sys.executable, "-m", "uv", "pip", "install", "--python", python, *options, source, cwd=environment)
    module_path = run_command(python, "-c", "import tractline.assets as a; print(a.__file__)", cwd=environment)
    assert module_path.startswith(str(site))
    return site


def test_the_demo_runs_when_installed_from_the_wheel(wheel, tmp_path):
    install_package(wheel, tmp_path / "env")
    run_command(tmp_path / "env/bin/tractline", "demo", cwd=tmp_path)
    query = "SELECT count(DISTINCT (region, vintage)) FROM coefficients"
    assert ProjectDirectory(tmp_path / "demo").query_value(query) == 4


def test_an_installation_from_git_has_the_wheel_s_files_and_command(wheel, repository, tmp_path):
    site = install_package(f"git+{repository.as_uri()}", tmp_path / "env")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/RECORD")]
        assert [name for name in names if (site / name).read_bytes() != archive.read(name)] == []
    assert "demo" in run_command(tmp_path / "env/bin/tractline", "--help", cwd=tmp_path)
