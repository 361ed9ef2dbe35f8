"""What survey error adds to a whole run on a metro area. Its coverage is measured by `calibration_segregation`."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.features import FEATURES
from benchmarks.harness import Row, measure_tractline
from benchmarks.regions import REGIONS

_ANALYSES = ("Indices with survey error", "Lag with survey error", "k-means with survey error")


def time_run(directory, config, survey_error):
    (directory / "tractline.toml").write_text(f"survey_error = {str(survey_error).lower()}\n{config}")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    measure_tractline(directory, "run", "--force")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def run_benchmark(repeats=3):
    region, analyses = REGIONS[1_500], "".join(feature.section for feature in FEATURES if feature.name in _ANALYSES)
    with TemporaryDirectory() as name:
        config = region.write_section(name, with_margins=True) + analyses
        times = [[time_run(Path(name), config, on) for on in (True, False)] for _ in range(repeats)]
    on, off = map(min, zip(*times, strict=True))
    yield Row("A whole run with survey error", len(region.tracts), on, "survey_error = false", off, "0.8x")
