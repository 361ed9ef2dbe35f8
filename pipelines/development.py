"""What `dg dev` loads at the root of the repository: the project in TRACTLINE_PROJECT, or else the demo."""

import os
from pathlib import Path

import dagster as dg

from tractline.config.project import load_project
from tractline.config.schema import PROJECT_FILE
from tractline.demo.project import write_demo
from tractline.pipelines.definitions import build_deployment


@dg.definitions
def defs() -> dg.Definitions:
    if os.environ.get("TRACTLINE_PROJECT") or Path(PROJECT_FILE).exists():
        return build_deployment(load_project())
    write_demo(Path("demo"))
    return build_deployment(load_project(Path("demo")))
