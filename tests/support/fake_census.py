"""A loopback server that implements the Census API's protocol and the Bureau's file host."""

import io
import json
import random
import re
import tempfile
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd

from tractline.census.brackets import get_bracket_table
from tractline.census.codes import is_average

KEY = "0123456789abcdef0123456789abcdef0badc0de"
_PARTS = {"state": (0, 2), "county": (2, 5), "tract": (5, 11), "block group": (11, 12)}
_ZCTA = "zip code tabulation area"
_PREFIXES = {"": ("B", "C"), "/profile": ("DP",), "/subject": ("S",)}
#: Tables that Puerto Rico has only under a separate name, such as DP02PR.
_PUERTO_RICO_TABLES = ("DP02", "B05001", "B07003")
#: Tables that are not published for block groups.
_TRACT_ONLY_TABLES = ("B05001", "B05002", "B07003", "B16001", "B17001", "B18101")


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    #: Close the connection after this many bytes of the body.
    cut_at: int | None = None


def build_html_page(title):
    return f"<html><head><title>{title}</title></head><body>{title}</body></html>".encode()


def zip_shapefile(shapes, stem):
    with tempfile.TemporaryDirectory() as directory:
        shapes.to_file(Path(directory) / f"{stem}.shp")
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for part in sorted(Path(directory).iterdir()):
                archive.write(part, part.name)
    return buffer.getvalue()


class FakeCensusServer:
    def __init__(self):
        #: By vintage: NAME and a column for each variable, indexed by GEOID.
        self.tables = {}
        #: By vintage: the rows of places and of ZCTAs, in the layout of `tables`.
        self.places, self.zctas = {}, {}
        #: By path.
        self.files = {}
        #: The path and query of each GET request, and of each HEAD request.
        self.requests, self.head_requests = [], []
        #: The User-Agent of each request.
        self.user_agents = []
        #: Maps a request's path and query, and the correct response, to the response to send. None disconnects.
        self.fault = lambda target, reply: reply
        self._user_cache = tempfile.TemporaryDirectory(prefix="tractline-cache-", ignore_cleanup_errors=True)
        self._random = random.Random(0)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _build_handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._user_cache.cleanup()

    @property
    def environment(self):
        hosts = {"TRACTLINE_CENSUS_API_URL": self.url, "TRACTLINE_CENSUS_FILES_URL": self.url}
        return hosts | {"CENSUS_API_KEY": KEY, "TRACTLINE_CACHE_DIR": self._user_cache.name}

    def set_environment(self, monkeypatch):
        """Set the environment variables that point Tractline at this server."""
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return self

    def add_shapes(self, path, shapes):
        self.files[f"/geo/tiger/{path}.zip"] = zip_shapefile(shapes, path.rpartition("/")[2])

    def add_boundaries(self, boundaries, vintage, kind="tract"):
        """Serve `boundaries` as the cartographic files of their states, which omit block groups numbered 0."""
        boundaries = boundaries[~boundaries["GEOID"].str.fullmatch(r"\d{11}0")]
        for state, shapes in boundaries[~boundaries.is_empty].groupby(lambda row: boundaries["GEOID"][row][:2]):
            self.add_shapes(f"GENZ{vintage}/shp/cb_{vintage}_{state}_{kind}_500k", shapes)

    def add_zcta_boundaries(self, boundaries, census_year):
        """Serve `boundaries` as the national file of the ZCTAs of 2010 or 2020, whose columns end with that year."""
        suffix, year, codes = str(census_year)[2:], max(census_year, 2019), boundaries["GEOID"]
        shapes = boundaries[["geometry"]].assign(**{f"ZCTA5CE{suffix}": codes, f"GEOID{suffix}": codes})
        self.add_shapes(f"GENZ{year}/shp/cb_{year}_us_zcta5{suffix}_500k", shapes)

    def add_tracts_2000(self, tracts):
        """Serve `tracts`, under their GEOIDs of 2000, in that census's layout, which omits a tract suffix of 00."""
        geoids = tracts["GEOID"].str
        parts = tracts[["geometry"]].assign(
            STATE=geoids[:2], COUNTY=geoids[2:5], TRACT=geoids[5:].str.removesuffix("00")
        )
        for state, shapes in parts.groupby("STATE"):
            self.add_shapes(f"PREVGENZ/tr/tr00shp/tr{state}_d00_shp", shapes)

    def add_uniform_brackets(self, vintage):
        """Give each row of a vintage ten units in each bracket of income, value and rent that it lacks."""
        tables = (get_bracket_table(code, vintage) for code in ("B19013_001", "B19113_001", "B25077_001", "B25064_001"))
        names = pd.Index([lines[0] + suffix for table in tables for lines in table.lines for suffix in "EM"])
        rows = self.tables[vintage]
        self.tables[vintage] = rows.join(pd.DataFrame(10, rows.index, names.difference(rows.columns)))

    def add_population_centers(self, centers, year):
        """Serve `centers`, which have the columns of the Bureau's file for block groups."""
        path = f"/geo/docs/reference/cenpop{year}/blkgrp/CenPop{year}_Mean_BG.txt"
        self.files[path] = centers.to_csv(index=False).encode("utf-8-sig")

    def add_labels(self, vintage, path, labels):
        entries = {f"{code}E": {"label": label, "concept": "A TABLE"} for code, label in labels.items()}
        self.files[f"/data/{vintage}/acs/acs5{path}/variables.json"] = json.dumps({"variables": entries}).encode()

    def add_summary_files(self, vintage):
        """Serve each detailed table of a vintage as one national file."""
        rows = self.tables[vintage].filter(regex=r"^[BC]\d{5}\w*_\d{3}[EM]$")
        prefixes = rows.index.str.len().map({5: "0500000US", 11: "1400000US", 12: "1500000US"})
        parts = [rows.head(1).set_axis(["0100000US"]), rows.set_axis(prefixes + rows.index)]
        zcta_prefix = "860Z200US" if vintage >= 2020 else "8600000US"
        for prefix, tables in {"1600000US": self.places, zcta_prefix: self.zctas}.items():
            if vintage in tables:
                parts.append(tables[vintage].reindex(columns=rows.columns).add_prefix(prefix, axis=0))
        rows = pd.concat(parts)
        layout = "table-based-SF/data" if vintage >= 2021 else "prototype"
        for table in set(rows.columns.str.partition("_").get_level_values(0)):
            part = rows.filter(regex=f"^{table}_").rename(columns=lambda name: f"{name[:-4]}{name[-1]}{name[-4:-1]}")
            if table in _TRACT_ONLY_TABLES:
                part = part[~part.index.str.startswith("150")]
            path = f"summary_file/{vintage}/{layout}/5YRData/acsdt5y{vintage}-{table.lower()}.dat"
            self.files[f"/programs-surveys/acs/{path}"] = part.to_csv(sep="|", index_label="GEO_ID").encode()

    def reject_requests(self, substring, count):
        """Answer the first `count` requests that contain `substring` with the firewall's page, which has status 200."""
        remaining = iter(range(count, 0, -1))
        rejection = Response(200, build_html_page("Request Rejected"), {"Content-Type": "text/html"})
        self.fault = lambda target, reply: rejection if substring in target and next(remaining, 0) else reply

    @contextmanager
    def block_requests(self, substring):
        """Block the first request that contains `substring` until exit. Yield an event that is set on its arrival."""
        arrived, released = threading.Event(), threading.Event()

        def block_request(target, reply):
            if substring in target and not arrived.is_set():
                arrived.set()
                released.wait(300)
            return reply

        self.fault = block_request
        try:
            yield arrived
        finally:
            released.set()

    def build_response(self, target):
        url = urlsplit(target)
        if url.path in self.files and not url.path.startswith("/data/"):
            return Response(200, self.files[url.path])
        if url.path in ("/data/missing_key.html", "/data/invalid_key.html"):
            return Response(200, build_html_page("Missing Key" if "missing" in url.path else "Invalid Key"))
        match = re.fullmatch(r"/data/(\d{4})/acs/acs5(/profile|/subject|)", url.path)
        if url.path not in self.files and (not match or int(match[1]) not in self.tables):
            return Response(404, build_html_page("HTTP Status 404 - Not Found"))
        query = {name: " ".join(values) for name, values in parse_qs(url.query).items()}
        if query.get("key") != KEY:
            location = f"/data/{'invalid' if query.get('key') else 'missing'}_key.html"
            return Response(302, headers={"Location": location, "X-DataWebAPI-KeyError": "1"})
        if url.path in self.files:
            return Response(200, self.files[url.path])
        return self._build_rows_response(int(match[1]), _PREFIXES[match[2]], query)

    def _build_rows_response(self, vintage, prefixes, query):
        fields, table = query["get"].split(","), self.tables[vintage]
        if len(fields) > 50:
            return Response(400, b"error: 'get' is limited to 50 variables")
        for name in fields:
            if name != "NAME" and not (name in table and name.startswith(prefixes)):
                return Response(400, f"error: error: unknown variable '{name}'".encode())
        within = dict(re.findall(r"(state|county):(\S+)", query.get("in", "")))
        rows = table[table.index.str.startswith(within.get("state", "") + within.get("county", "").strip("*"))]
        level = query["for"].removesuffix(":*")
        if level == "place" and "county" not in within:
            rows = self.places.get(vintage, table[:0])
            rows = rows[rows.index.str.startswith(within.get("state", ""))]
            return self._encode_rows(rows, fields, {"state": (0, 2), "place": (2, 7)})
        if level == _ZCTA and vintage >= 2011 and not within:
            # Through 2019 the rows have a state column too. Here it repeats the first two digits.
            parts = {_ZCTA: (0, 5)} if vintage >= 2020 else {"state": (0, 2), _ZCTA: (0, 5)}
            return self._encode_rows(self.zctas.get(vintage, table[:0]), fields, parts)
        if level not in _PARTS or (level == "block group" and "county" not in within):
            return Response(400, b"error: unknown/unsupported geography heirarchy")
        parts = {name: span for name, span in _PARTS.items() if span[1] <= _PARTS[level][1]}
        lengths = rows.index.str.len()
        if level == "county" and 5 not in lengths:
            names = rows["NAME"].str.replace(r"^(Block Group \d[,;] )?[^,;]*[,;] ", "", regex=True)
            rows = _build_county_rows(rows, names)
        else:
            rows = rows[lengths == _PARTS[level][1]]
        return self._encode_rows(rows, fields, parts)

    def _encode_rows(self, rows, fields, parts):
        """Return the response with `fields` of `rows`, and a column for each span of the GEOID in `parts`."""
        if rows.empty:
            return Response(204)
        body = [
            [
                *(
                    _format_cell(value) if _is_published(name, geoid, is_zcta=_ZCTA in parts) else None
                    for name, value in zip(fields, values, strict=True)
                ),
                *(geoid[start:end] for start, end in parts.values()),
            ]
            for geoid, *values in rows[fields].itertuples()
        ]
        # The API does not guarantee row order.
        self._random.shuffle(body)
        return Response(200, json.dumps([[*fields, *parts], *body]).encode(), {"Content-Type": "application/json"})


def _build_county_rows(rows, names):
    """Return one row per county: the sums of its counts, and the medians of its other lines."""
    finest = rows[rows.index.str.len() == rows.index.str.len().min()].drop(columns="NAME")
    numbers = finest.apply(pd.to_numeric, errors="coerce").astype(float)
    numbers, counties = numbers.where(numbers >= 0), finest.index.str[:5]
    margins, averages = numbers.columns.str.endswith("M"), [is_average(name[:-1]) for name in numbers]
    table = numbers.groupby(counties).sum(min_count=1)
    table.loc[:, margins] = (numbers.loc[:, margins] ** 2).groupby(counties).sum(min_count=1) ** 0.5
    table.loc[:, averages] = numbers.loc[:, averages].groupby(counties).median()
    return table.join(names.groupby(rows.index.str[:5]).first())


def _is_published(field_name, geoid, *, is_zcta):
    table = field_name.partition("_")[0]
    is_puerto_rico = geoid.startswith(("006", "007", "009") if is_zcta else "72")
    if table.removesuffix("PR") in _PUERTO_RICO_TABLES and table.endswith("PR") != is_puerto_rico:
        return False
    return len(geoid) < 12 or table not in _TRACT_ONLY_TABLES


def _format_cell(value):
    if pd.isna(value):
        return None
    return value if isinstance(value, str) else f"{value:.12g}"


def _build_handler(server):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            (server.requests if self.command == "GET" else server.head_requests).append(self.path)
            server.user_agents.append(user_agent := self.headers.get("User-Agent", ""))
            is_blocked = user_agent.startswith("python-requests") and not self.path.startswith("/data/")
            reply = Response(403, build_html_page("Forbidden")) if is_blocked else server.build_response(self.path)
            reply = server.fault(self.path, reply)
            if reply is None:
                return
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: reply.cut_at])

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    return Handler
