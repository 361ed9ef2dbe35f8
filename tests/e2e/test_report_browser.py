"""What a report does in the browser: the map and its table, saving, printing, and pages that are sent alone."""

import base64
import csv
import io
import json
import shutil
import struct
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pypdf import PdfReader

from tests.support.browser import CHROMIUM, download_file, open_browser_tab, open_report
from tests.support.helpers import ProjectDirectory
from tractline.config.project import load_project
from tractline.report import charts
from tractline.report import directory as report_directory
from tractline.report.formatting import Noun
from tractline.report.maps import MapBuilder
from tractline.report.page import Page, Section, Table
from tractline.warehouse.connection import open_warehouse
from tractline.warehouse.frames import query_frame
from tractline.warehouse.lineage import PartitionLineage

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

CONFIG = """
report = true
include = ["total_population", "median_income"]
regions.city = { files = "tracts.parquet", vintages = [2019] }
areas.wards = { file = "wards.parquet", id = "ward" }
"""
TRACT = Noun("tract", "tracts")
#: 36 tracts in a grid over Denver, and a large, nearly empty one to the east.
GEOIDS = [f"08{31 if index % 6 < 3 else 5:03d}{index + 1:04d}00" for index in range(37)]
CENSORED, UNRELIABLE, MISSING, CENTRAL = 7, 8, 9, 14
FORMULA = '=HYPERLINK("x","<b>a</b>")'
SOURCE = "Test survey <2019> & co"
WIDE_HEADINGS = [f"measurement{index:02d}" for index in range(12)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("browser")).write(CONFIG)
    corners = [(-105.04 + index % 6 / 50, 39.68 + index // 6 / 50) for index in range(36)]
    boxes = [shapely.box(x, y, x + 0.02, y + 0.02) for x, y in corners] + [shapely.box(-104.92, 39.68, -104, 39.8)]
    counties = ["Denver" if geoid[2:5] == "031" else "Arapahoe" for geoid in GEOIDS]
    names = [f"Census Tract {index + 1}, {county} County, Colorado" for index, county in enumerate(counties)]
    names[20:22] = FORMULA, "Peñasco"
    incomes, margins = 40_000.0 + 1000 * np.arange(37), np.full(37, 5000.0)
    incomes[[CENSORED, MISSING]] = 250_001, -666_666_666
    margins[[CENSORED, UNRELIABLE, MISSING]] = -333_333_333, 45_000, -222_222_222
    columns = {"GEOID": GEOIDS, "NAME": names, "B01003_001E": [4000] * 36 + [50], "B01003_001M": 30}
    columns |= {"B19013_001E": incomes, "B19013_001M": margins}
    tracts = gpd.GeoDataFrame(columns, geometry=shapely.set_precision(boxes, 1e-6), crs=4326)
    tracts.to_parquet(directory.path / "tracts.parquet")
    wards = [shapely.box(-105.04, 39.68, -104.92, 39.73), shapely.box(-105.04, 39.73, -104.92, 39.8)]
    gpd.GeoDataFrame({"ward": ["South", "North"]}, geometry=wards, crs=4326).to_parquet(
        directory.path / "wards.parquet"
    )
    directory.run()
    return directory


@pytest.fixture(scope="module")
def page_path(project):
    """A page with one of each kind of content, whose wording does not depend on the report's sections."""
    with open_warehouse(project.path / "warehouse.duckdb") as connection:
        tracts = query_frame(connection, "FROM tracts").set_index("geoid").loc[GEOIDS]
        maps = MapBuilder(tracts, TRACT, PartitionLineage(connection, "city", 2019))
        indices = pd.Series(np.arange(37), GEOIDS)
        states = {"untested": indices == 0, "approximate": indices == 1, "notes": pd.Series({GEOIDS[0]: "Redrawn"})}
        figures = [maps.plot_values("Change", (indices - 18) / 7, "points", "Change", diverging=True, **states)]
        for title, name, unit in [("Income", "median_income", "dollars"), ("People", "total_population", "people")]:
            figures.append(maps.plot_values(title, tracts[name], unit, "Variables", variable=name, tooltip=True))
        maps.set_initial_layer(figures[1])
        payload = maps.build_payload()
    lines = [charts.build_line([1, 2], [1, rise], name) for name, rise in {"Owners": 2, "Renters": 3}.items()]
    figures.append(charts.build_chart("Trend <i>", lines, "decade", "percent of homes", "A caption."))
    texts = [FORMULA, "+1", "-1", "@a", " =1", 'Doña "Ana",\nNM', *["plain"] * 64]
    long_frame = pd.DataFrame({"=text": texts, "number": [-1 / 3, np.nan, 1e-300, *np.arange(67) / 7]})
    section = Section("Results")
    section.add_subsection("Figures", *figures)
    section.add_subsection(
        "Tables",
        Table("Long", long_frame),
        Table("Folded", pd.DataFrame([np.arange(12) + 7_654_321], columns=WIDE_HEADINGS), collapsed=True),
        Table("Linked", pd.DataFrame({"tract": ["The third"]}), map_ids=[GEOIDS[2]]),
    )
    page = Page("City, 2019", "Subtitle", [section], {"All reports": "../index.html"}, payload, SOURCE)
    path = project.path / "city/page.html"
    path.parent.mkdir()
    path.write_text(page.render_html("city/page.html"))
    return path


@pytest.fixture(scope="module")
def browser_tab():
    with open_browser_tab() as (tab, errors):
        tab.set_default_timeout(150_000)
        yield tab, errors


@pytest.fixture
def tab(browser_tab):
    tab, errors = browser_tab
    errors.clear()
    tab.set_viewport_size({"width": 1300, "height": 900})
    yield tab
    assert errors == []


def search_map(tab, query):
    """Select the first result of `query`, and return the lines of the selection's panel."""
    tab.fill("#search", query)
    tab.press("#search", "Enter")
    return tab.inner_text("#selection > div").splitlines()


def read_csv_rows(content):
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def count_colors(tab, png, box=None):
    """Return the pixel count of each "r,g,b" in `png`, or in `box`: its left, top, width and height in pixels."""
    script = """async ([text, box]) => {
      const image = await createImageBitmap(new Blob([Uint8Array.from(atob(text), (item) => item.charCodeAt(0))]));
      const context = new OffscreenCanvas(image.width, image.height).getContext("2d"), counts = new Map();
      context.drawImage(image, 0, 0);
      const { data } = context.getImageData(...box ?? [0, 0, image.width, image.height]);
      for (const pixel of new Uint32Array(data.buffer)) counts.set(pixel, (counts.get(pixel) ?? 0) + 1);
      const formatColor = (pixel) => [0, 8, 16].map((shift) => pixel >> shift & 255).join();
      return JSON.stringify([...counts].map(([pixel, count]) => [formatColor(pixel), count]));
    }"""
    return dict(json.loads(tab.evaluate(script, [base64.b64encode(png).decode(), box])))


def capture_map(tab):
    """Return the PNG of the interactive map's canvas, and a small box just above its center."""
    png = base64.b64decode(tab.locator("#map canvas").evaluate("(canvas) => canvas.toDataURL()").partition(",")[2])
    width, height = struct.unpack(">II", png[16:24])
    return png, [width // 2 - 15, height // 2 - 70, 30, 30]


def test_search_finds_tracts_by_name_or_geoid_and_outlines_the_selection(tab, page_path):
    open_report(tab, page_path, "map")
    outline_color = "228,0,43"
    assert outline_color not in count_colors(tab, capture_map(tab)[0])
    for query, index in [
        ("tract 3", 2),
        (GEOIDS[5], 5),
        (GEOIDS[4][1:], 4),
        (f"1400000US{GEOIDS[3]}", 3),
        ("PENAS", 21),
    ]:
        assert search_map(tab, query)[0].endswith(f"({GEOIDS[index]})")
        assert tab.inner_text("#rows .selected").startswith(GEOIDS[index])
    assert count_colors(tab, capture_map(tab)[0])[outline_color] > 1000
    tab.hover("#map")
    assert tab.inner_text("#tooltip").splitlines()[:2] == [f"Peñasco ({GEOIDS[21]})", "Income: 61,000 ± 5,000"]
    assert search_map(tab, "hyperlink")[0] == f"{FORMULA} ({GEOIDS[20]})"
    assert search_map(tab, "arapahoe county") == ["Arapahoe County (08005)"]
    tab.fill("#search", "denver")
    assert tab.locator("[role=option]").all_inner_texts()[:2] == ["Denver", "Denver County (08031)"]
    tab.fill("#search", "atlantis")
    assert tab.inner_text("#search-results") == "No name or identifier on this map matches."


def test_the_map_opens_on_the_initial_layer_and_the_populated_extent(tab, page_path):
    open_report(tab, page_path, "map")
    assert tab.inner_text("#layer option:checked") == "Income"
    tab.hover("#map")
    assert GEOIDS[36] not in tab.inner_text("#tooltip")
    tab.click("#show-all")
    tab.hover("#map")
    assert GEOIDS[36] in tab.inner_text("#tooltip")


def test_dragging_and_zooming_move_the_view_and_a_click_selects(tab, page_path):
    open_report(tab, page_path, "map")
    search_map(tab, GEOIDS[CENTRAL])
    box = tab.locator("#map").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    # The view is five tracts high.
    tract_height = box["height"] / 5
    tab.mouse.move(x, y)
    tab.mouse.down()
    tab.mouse.move(x, y + tract_height, steps=2)
    tab.mouse.up()
    assert GEOIDS[CENTRAL] in tab.inner_text("#selection")
    tab.click("#zoom-out")
    tab.mouse.click(x, y + tract_height)
    assert GEOIDS[CENTRAL - 6] in tab.inner_text("#selection")


def test_qualified_values_have_a_word_a_pattern_and_a_legend_entry(tab, page_path):
    def count_central_colors():
        return len(count_colors(tab, *capture_map(tab)))

    open_report(tab, page_path, "map")
    legend = tab.inner_text("#legend")
    assert "to 250,000+" in legend and "unreliable" in legend and "county line" in legend and "not tested" not in legend
    assert search_map(tab, GEOIDS[CENSORED])[1] == "Income: 250,000+" and count_central_colors() == 1
    assert search_map(tab, GEOIDS[MISSING])[1] == "Income: no data"
    assert search_map(tab, GEOIDS[UNRELIABLE])[1] == "Income: 48,000 ± 45,000, unreliable"
    assert count_central_colors() > 2
    tab.select_option("#layer", label="Change")
    assert "not tested" in tab.inner_text("#legend") and "approximate" in tab.inner_text("#legend")
    assert count_central_colors() == 1
    assert search_map(tab, GEOIDS[0])[1:3] == ["Change: -2.57, not tested", "Redrawn"] and count_central_colors() > 2
    assert search_map(tab, GEOIDS[1])[1] == "Change: -2.43, approximate" and count_central_colors() > 2
    assert search_map(tab, GEOIDS[32])[1] == "Change: +2.00"


def test_the_user_s_areas_are_an_overlay_layers_and_table_rows(tab, project, page_path):
    open_report(tab, page_path, "map")
    search_map(tab, GEOIDS[1])
    tab.hover("#map")
    assert tab.inner_text("#tooltip").endswith("Wards: South")
    tab.select_option("#layer", label="People")
    tab.select_option("#row-set", label="Wards")
    assert tab.inner_text("#layer option:checked") == "People, by wards"
    assert "All values are approximate." in tab.inner_text("#legend")
    assert "people, approximate" in tab.inner_text("#rows thead")
    expected = project.sql("FROM area_estimates WHERE area = 'North' AND variable = 'total_population'").iloc[0]
    assert expected["estimate"] == pytest.approx(21 * 4000, rel=0.01)
    header, north, _ = read_csv_rows(download_file(tab, tab.locator("#save-rows")))
    assert header[:5] == ["ID", "Name", "People (people)", "People: 90% margin", "People: note"]
    assert (north[0], float(north[2]), float(north[3])) == ("North", expected["estimate"], expected["moe"])
    assert north[4] == "approximate"
    # The stored margin of an average of tracts' medians omits most of its error.
    assert project.query_value("SELECT moe FROM area_estimates WHERE area = 'North' AND variable = 'median_income'") > 0
    assert header[5:] == ["Income (dollars)", "Income: note"]


def test_the_table_sorts_with_missing_values_last_and_selects_on_the_map(tab, page_path):
    def get_geoids():
        return tab.locator("#rows td:first-child").all_inner_texts()

    open_report(tab, page_path, "map")
    assert get_geoids()[:2] == [GEOIDS[CENSORED], GEOIDS[36]]
    tab.click("#rows th >> text=Income")
    assert get_geoids()[:2] == GEOIDS[:2]
    for _ in range(3):
        tab.click("#next-page")
    assert get_geoids()[-2:] == [GEOIDS[CENSORED], GEOIDS[MISSING]] and tab.is_disabled("#next-page")
    tab.click("#rows th >> text=Name")
    assert get_geoids() == [GEOIDS[20], *GEOIDS[:9]]
    for text, geoid in [(GEOIDS[4], GEOIDS[4]), ("The third", GEOIDS[2])]:
        tab.get_by_role("button", name=text).click()
        tab.hover("#map")
        assert geoid in tab.inner_text("#tooltip")


def test_tables_save_as_csv_with_every_row_and_digit_and_no_formula(tab, page_path):
    open_report(tab, page_path, "map")
    header, *rows = read_csv_rows(download_file(tab, tab.locator(".save-table").first))
    assert header == ["'=text", "number"] and len(rows) == 70
    assert [row[0] for row in rows[:6]] == [f"'{FORMULA}", "'+1", "'-1", "'@a", "' =1", 'Doña "Ana",\nNM']
    assert [row[1] for row in rows[:3]] == [repr(-1 / 3), "", "1e-300"] and float(rows[-1][1]) == 66 / 7
    tab.select_option("#layer", label="Change")
    header, *rows = read_csv_rows(download_file(tab, tab.locator("#save-rows")))
    saved = pd.DataFrame(rows, columns=header).set_index("GEOID").loc[GEOIDS]
    assert saved["Change (points)"].map(float).tolist() == ((np.arange(37) - 18) / 7).tolist()
    assert saved["Name"].iloc[20] == f"'{FORMULA}" and saved["Change: note"].iloc[0] == "not tested; Redrawn"
    assert saved["Income: note"].iloc[[CENSORED, UNRELIABLE]].tolist() == ["censored; 250,000+", "unreliable"]


def test_figures_save_with_title_legend_units_and_source(tab, page_path):
    open_report(tab, page_path)
    svg = ElementTree.fromstring(download_file(tab, tab.locator("[data-format=svg]")))
    text = " ".join(svg.itertext())
    for expected in ("Trend <i>", "City, 2019", "Owners", "Renters", "percent of homes", "A caption.", SOURCE):
        assert expected in text
    assert count_colors(tab, download_file(tab, tab.locator(".chart [data-format=png]")))["0,114,178"] > 1000
    # A PNG is rasterized from an SVG document, whose text this records.
    tab.evaluate("""() => {
      const serialize = XMLSerializer.prototype.serializeToString;
      XMLSerializer.prototype.serializeToString = function (node) {
        window.savedText = node.textContent;
        return serialize.call(this, node);
      };
    }""")
    for button in (tab.locator("#save-map"), tab.locator(".map [data-format=png]").nth(1)):
        tab.evaluate("window.savedText = ''")
        png = download_file(tab, button)
        assert struct.unpack(">I", png[16:20]) == (2280,) and count_colors(tab, png)["37,52,148"] > 50_000
        for expected in ("Income", "dollars", "250,000+", "unreliable", SOURCE):
            assert expected in tab.evaluate("savedText")


def test_printing_opens_tables_draws_every_figure_and_keeps_legends_with_their_maps(tab, page_path):
    # Without timers, the page draws only its first figure before it is printed.
    content = page_path.read_text().replace("<head>", "<head><script>window.setTimeout = () => 0;</script>")
    (stalled_path := page_path.with_name("stalled.html")).write_text(content)
    open_report(tab, stalled_path, "map")
    assert tab.locator(".drawing:empty").count() == 3
    pages = PdfReader(io.BytesIO(tab.pdf(format="A4"))).pages
    texts = [page.extract_text() for page in pages]
    for expected in ("Renters", "percent of homes", "7,654,321", "7,654,332"):
        assert expected in "".join(texts)
    assert "PNG" not in "".join(texts) and "All reports" not in "".join(texts)
    for page, text in zip(pages, texts, strict=True):
        # Chromium prints a canvas as an image, or as paths and text if it was drawn for the print.
        map_count = sum(image["/Width"] > 400 for image in list_images(page)) + text.count(" km")
        assert text.count("county line") == map_count
    assert "".join(texts).count("county line") == 4
    assert tab.locator("details:not([open])").count() == 1


def list_images(node):
    """Return the image objects of a PDF page or form, with those of nested forms."""
    objects = [item.get_object() for item in node["/Resources"].get("/XObject", {}).values()]
    return [image for item in objects for image in ([item] if item["/Subtype"] == "/Image" else list_images(item))]


def test_on_a_phone_only_tables_that_overflow_have_a_scroll_hint(tab, page_path):
    tab.set_viewport_size({"width": 360, "height": 740})
    open_report(tab, page_path)
    tab.click("summary >> text=Folded")
    for title in ("Folded", "Table of tracts"):
        tab.locator("details", has_text=title).locator(".scroll-hint").wait_for()
    assert tab.locator("details", has_text="Linked").locator(".scroll-hint").is_hidden()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_links_to_other_pages_are_hidden_or_explained_in_a_page_that_was_sent_alone(tab, project, tmp_path):
    open_report(tab, project.path / "reports/city/2019.html", "map")
    assert tab.locator("a[href='../index.html']").is_visible()
    open_report(tab, shutil.copy(project.path / "reports/city/2019.html", tmp_path / "2019.html"), "map")
    assert not tab.locator("a:not([href^='#'])").count()
    open_report(tab, shutil.copy(project.path / "reports/index.html", tmp_path / "index.html"), "map")
    assert "do not work if this page was sent alone" in tab.inner_text("main")


def test_a_large_project_shares_plotly_unless_standalone(tab, browser_tab, project, tmp_path, monkeypatch):
    monkeypatch.setattr(report_directory, "MAX_STANDALONE_PAGES", 1)
    directory = ProjectDirectory(tmp_path / "copy").copy_from(project)
    reports = report_directory.ReportDirectory(load_project(directory.path))
    path = reports.get_page_path("city", 2019)
    standalone_size = path.stat().st_size
    assert reports.write().pages == ["plotly.js", "city/2019.html", "index.html"]
    assert reports.write().pages == [] and path.stat().st_size < standalone_size / 10
    open_report(tab, path)
    assert tab.locator(".chart").count() == tab.locator(".chart:has(svg)").count() > 0
    (tmp_path / "saved.html").write_bytes(download_file(tab, tab.locator("#save-page")))
    open_report(tab, shutil.copy(path, tmp_path / "copied.html"))
    assert "copied without" in tab.inner_text("header") and search_map(tab, GEOIDS[0])
    # Loading the shared file is a request, which fails for the copy.
    errors = browser_tab[1]
    assert all(error.endswith(("/plotly.js", "ERR_FILE_NOT_FOUND")) for error in errors)
    errors.clear()
    open_report(tab, tmp_path / "saved.html")
    assert tab.locator(".chart").count() == tab.locator(".chart:has(svg)").count() > 0

    reports = report_directory.ReportDirectory(load_project(directory.edit("= true", '= "standalone"').path))
    assert reports.is_due() and not reports.write().notices and path.stat().st_size == standalone_size
    assert not (reports.directory / "plotly.js").exists()
