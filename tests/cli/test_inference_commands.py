import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.cli.test_commands import HOUSES, as_json, jaxreg_
from tests.oracles import HOUSING, scaled, textbook

FRAME = pd.read_csv(HOUSING)
SOLVE = ["solve", HOUSING, "--target", "log(price)", "--features", "size/depth,category(bedrooms)"]
MODEL = smf.ols("np.log(price) ~ C(bedrooms) + I(size/depth)", FRAME)


def test_clustered_errors_and_a_joint_test():
    groups = pd.factorize(FRAME.age)[0]
    wanted = MODEL.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    joint = wanted.f_test(np.eye(len(wanted.params))[1:-1])
    found = as_json(*SOLVE, "--cluster", "age", "--test", "bedrooms")
    assert_allclose(sorted(found["stderr"]), sorted(wanted.bse))
    assert_allclose([found["tests"][0][name] for name in ("statistic", "p")], [joint.fvalue, joint.pvalue])
    text = jaxreg_(*SOLVE, "--cluster", "age", "--test", "bedrooms").stdout
    assert f"{groups.max() + 1} clusters" in text and f"= {joint.fvalue:.6g}, p" in text


def test_intervals_and_diagnostics_of_a_saved_model(tmp_path):
    jaxreg_(*SOLVE, "--save", model := tmp_path / "model.json")
    wanted = MODEL.fit()

    def written(*flags):
        return pd.read_csv(io.StringIO(jaxreg_("predict", model, HOUSING, *flags).stdout))

    band = written("--intervals", "--confidence", "0.8")
    assert list(band) == ["prediction", "mean_low", "mean_high", "low", "high"]
    assert_allclose(band, wanted.get_prediction().summary_frame(0.2).drop(columns="mean_se"))
    assert_allclose(written("--diagnostics").cooks_distance, wanted.get_influence().cooks_distance[0])
    jaxreg_("fit", "--save", model)
    result = jaxreg_("predict", model, HOUSING, "--intervals", status=2)
    assert "solve" in result.stderr and not result.stdout


def test_theta_is_printed_for_a_descent_whose_pace_was_set():
    lines = jaxreg_("fit", "--alpha", "0.1", "--steps", "20").stdout.splitlines()
    theta, _ = textbook(scaled(HOUSES[:, :-1]), HOUSES[:, -1], 0.1, 20)
    assert lines[2].split() == ["term", "coef", "theta"]
    assert_allclose([float(line.split()[-1]) for line in lines[3 : 3 + len(theta)]], theta)
    assert "theta" not in jaxreg_("fit").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target price,age", "several targets"),
        ("--test sise", "no term 'sise'"),
        ("--l2 1 --test age", "penalty"),
    ],
)
def test_refusals(flags, message):
    assert message in jaxreg_("solve", *flags.split(), status=2).stderr
