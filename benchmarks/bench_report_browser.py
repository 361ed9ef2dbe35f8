"""The CPU time of Chromium's main thread for each action on the map and table of every tract in the nation."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.bench_report import build_national_tracts
from benchmarks.harness import Row
from tests.support.browser import download_file, open_browser_tab, open_report
from tractline.report.formatting import Noun
from tractline.report.maps import MapBuilder
from tractline.report.page import Page, Section

GROUPS = {"White": "B03002_003E", "Black": "B03002_004E", "Asian": "B03002_006E"}


def build_national_page():
    tracts = build_national_tracts().set_index("GEOID")
    tracts["name"] = [f"Census Tract {int(geoid[5:9])}, County {geoid[:5]}" for geoid in tracts.index]
    maps, section = MapBuilder(tracts, Noun("tract", "tracts")), Section("Shares")
    for name, column in GROUPS.items():
        shares = 100 * tracts[column] / tracts["B01001_001E"]
        section.add_subsection("", maps.plot_values(name, shares, "percent", "", margins=np.sqrt(shares), tooltip=True))
    return Page("The nation", "", [section], maps=maps.build_payload())


def run_benchmark():
    page = build_national_page()
    with tempfile.TemporaryDirectory() as directory, open_browser_tab() as (tab, errors):
        (path := Path(directory) / "nation.html").write_text(page.render_html())
        session = tab.context.new_cdp_session(tab)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_cpu_seconds():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        actions = {
            "Opening the page": lambda: open_report(tab, path),
            "Sorting by a variable": lambda: tab.click("#rows th >> text=Black"),
            "Sorting by name": lambda: tab.click("#rows th >> text=Name"),
            "Changing the layer": lambda: tab.select_option("#layer", label="Asian"),
            "The first search": lambda: tab.fill("#search", "0803100"),
            "Saving the table as CSV": lambda: download_file(tab, tab.locator("#save-rows")),
        }
        for task, action in actions.items():
            start = get_cpu_seconds()
            action()
            yield Row(task, len(page.maps["ids"]), get_cpu_seconds() - start)
        assert not errors, errors
