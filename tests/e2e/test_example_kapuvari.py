"""examples/kapuvari gives every table of the report."""

import numpy as np
import pytest

from tests.support.published import (
    assert_differs,
    assert_reproduced,
    copy_example,
    get_fit_figures,
    query_pairs,
    read_published_figures,
)
from tests.support.verification import assert_verified


def test_philadelphia_gives_all_of_kapuvari_akthtari_and_jacobs(data, tmp_path_factory):
    source, directory = data / "published/philadelphia", copy_example(tmp_path_factory, "kapuvari")
    for path in source.glob("RegressionData.*"):
        (directory.path / "data" / path.name).symlink_to(path)
    assert "Repaired 2 invalid polygons: 1053, 1055" in directory.run()
    assert_verified(directory, "queen", "gal", "ols")
    condition = "model = 'value' AND estimator = 'ols'"
    ols = get_fit_figures(directory, "value", names={"Intercept": "(Intercept)"})
    residuals = directory.sql(f"SELECT residual FROM residuals WHERE {condition}")["residual"]
    quartiles = zip(("min", "q1", "median", "q3", "max"), residuals.quantile(np.linspace(0, 1, 5)), strict=True)
    summary, anova, steps = {"n": ols["n"]}, {"ss/residual": ols["rss"]}, {}
    for row in directory.sql("FROM summaries").itertuples():
        summary |= {f"mean/{row.variable}": row.mean, f"sd/{row.variable}": row.sd}
        summary[f"zeros/{row.variable}"] = row.zeros
    for row in directory.sql(f"FROM model_tests WHERE {condition} AND test = 'anova'").itertuples():
        anova |= {f"ss/{row.term}": row.sum_of_squares, f"f/{row.term}": row.statistic}
    # R's step() leaves out the constants of the likelihood, and does not count the variance.
    constants = 1720 * (1 + np.log(2 * np.pi)) + 2
    for row in directory.sql("SELECT coalesce('drop_' || term, 'full') AS move, * FROM stepwise_path").itertuples():
        steps |= {f"rss/{row.move}": row.rss, f"ss/{row.move}": row.rss - ols["rss"]}
        steps[f"aic/{row.move}"] = row.aic - constants
    actual = {
        "summary": summary,
        "correlation": query_pairs(directory, "SELECT variable || '/' || other, pearson FROM correlations"),
        "ols": ols | {f"residual/{name}": value for name, value in quartiles},
        "anova_sequential": anova,
        "stepwise": steps,
        "cross_validation_5_fold": {"rmse": ols["cv_rmse"]},
    }
    published = read_published_figures(source)
    assert actual.keys() == published.keys()
    assert_reproduced(source, actual)
    zeros, pair = [name for name in published["summary"] if name.startswith("zeros")], "PCTSINGLES/PCTBACHMOR"
    assert_differs(
        "Block groups with no degrees, vacancies, detached homes, poverty",
        [published["summary"][name]["published"] for name in zeros],
        [summary[name] for name in zeros],
    )
    assert_differs(
        "Correlation of detached homes and degrees",
        published["correlation"][pair]["published"],
        actual["correlation"][pair],
    )
    assert get_fit_figures(directory, "rival")["cv_rmse"] == pytest.approx(0.444, abs=0.002)
    assert ols["spatial_cv_rmse"] > ols["cv_rmse"]
    edges = query_pairs(directory, "SELECT weights, count(*) / 2 FROM neighbors GROUP BY ALL")
    assert edges["geoda"] == 5262
    assert "RegressionData.gal" in directory.query_value("SELECT sources FROM lineage WHERE asset = 'weights/geoda'")
