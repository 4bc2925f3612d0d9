"""Targets that are terms, ratios, log1p and category."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.data.tables import Column, source
from jaxreg.data.terms import parse_term, term_name
from tests.oracles import allow_warnings

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.uniform(1, 9, (90, 4)), columns=["a", "b", "price", "c"]).assign(
    year=rng.choice([8, 9, 10, -1.5], 90), kind=rng.choice(["p", "q"], 90)
)


@pytest.mark.parametrize(
    ("target", "features", "formula"),
    [
        ("log(price)", ["a/b", "log1p(c)"], "np.log(price) ~ I(a/b) + np.log1p(c)"),
        ("price/a", ["a", "1/b", "b/log(c)^2*a"], "I(price/a) ~ a + I(1/b) + I(b/np.log(c)**2*a)"),
        ("price^-0.5", ["category(year)", "a"], "I(price**-0.5) ~ C(year) + a"),
        ("log1p(price)", ["category(year)", "year*b"], "np.log1p(price) ~ C(year) + year:b"),
        ("sqrt(price)", ["category(kind)", "category(year)/a"], "np.sqrt(price) ~ kind + C(year):I(1/a)"),
        ("log(price)", None, "np.log(price) ~ kind + a + b + c + year"),
    ],
)
def test_terms_are_fitted_saved_and_scored(target, features, formula, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 300)
    FRAME.to_csv(data := tmp_path / "t.csv", index=False)
    jaxreg.solve(data, target, features=features).save(tmp_path / "model.json")
    fit, wanted = jaxreg.load(tmp_path / "model.json"), smf.ols(formula, FRAME).fit()
    assert fit.target == target
    assert_allclose(np.sort(fit.stderr), np.sort(wanted.bse))
    assert_allclose(fit.predict(FRAME.drop(columns="price")), wanted.fittedvalues)
    assert fit.score(data) == pytest.approx(wanted.rsquared) == fit.score(FRAME.iloc[:, ::-1], target)
    assert_allclose(fit.diagnostics(FRAME).residual, wanted.resid)


def test_rows_with_no_names_are_refused_where_they_could_be_in_two_orders():
    frame = FRAME[["year", "a", "price"]]
    X, wanted = frame[["year", "a"]].to_numpy(), smf.ols("price ~ a + year", frame).fit().fittedvalues
    fit = jaxreg.solve(frame, "price", features=["a", "year"])
    with pytest.raises(
        jaxreg.InputError, match=r"could be 'year', 'a', as in the training .* or 'a', 'year'"
    ):
        fit.predict(X)
    assert_allclose(fit.predict(frame[["a", "year"]]), wanted)
    assert_allclose(fit.predict(frame.to_numpy()), wanted)
    assert_allclose(jaxreg.solve(X, frame.price, features=["x2", "x1"]).predict(X), wanted)


@pytest.mark.parametrize(
    "codes", [["01", "02", "A3"], ["18.00.00", "19.00.00"], ["2020-01-31", "2020-02-29"]]
)
@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_category_takes_dates_and_mixed_codes_as_text(codes, form, tmp_path):
    frame = data = FRAME.assign(code=np.resize(codes, len(FRAME)))
    if form != "frame":
        getattr(frame, f"to_{form}")(data := tmp_path / f"t.{form}", index=False)
    jaxreg.solve(data, "price", features=["a", "category(code)"]).save(tmp_path / "model.json")
    fit, wanted = jaxreg.load(tmp_path / "model.json"), smf.ols("price ~ a + code", frame).fit()
    assert fit.feature_names == ["a", *(f"code={code}" for code in codes[1:])]
    assert_allclose([fit.predict(data), fit.predict(frame)], [wanted.fittedvalues] * 2)
    with pytest.raises(jaxreg.InputError, match=r"not a number|not a date|both days and levels"):
        jaxreg.solve(data, "price", features=["code*a", "category(code)"])


def test_category_takes_typed_dates():
    frame = FRAME.assign(day=pd.to_datetime(np.resize(["2020-01-31", "2020-02-29"], len(FRAME))))
    fit, wanted = jaxreg.solve(frame, "price", features=["category(day)"]), smf.ols("price ~ C(day)", frame)
    assert_allclose(fit.predict(frame), wanted.fit().fittedvalues)


def test_an_array_takes_terms_and_is_matched_by_position():
    X = FRAME[["year", "price", "a"]].to_numpy()
    wanted = smf.ols("np.log(price) ~ C(year) + a", FRAME).fit()
    fit = jaxreg.solve(X, "log(x2)", features=["category(x1)", "x3"])
    assert fit.feature_names == ["x1=8", "x1=9", "x1=10", "x3"]
    named = jaxreg.solve(FRAME[["year", "price", "a"]], "log(price)", features=["category(year)", "a"])
    for each in (fit, named):
        assert_allclose(each.predict(X[:, [0, 2]]), wanted.fittedvalues)
        assert each.score(X) == pytest.approx(wanted.rsquared)
    assert np.isnan(fit.predict([[np.nan, 1]]))
    with pytest.raises(jaxreg.InputError, match="row 2: 11 is not one of the known levels"):
        fit.predict([[8, 1], [11, 1]])


def test_a_real_column_wins():
    frame = FRAME.rename(columns={"c": "log(price)", "year": "a/b"})
    fit = jaxreg.solve(frame, "log(price)", features=["a/b", "price/a/b"])
    wanted = smf.ols("c ~ year + I(price/year)", FRAME.assign(year=frame["a/b"])).fit()
    assert_allclose([fit.bias, *fit.weights], wanted.params)


@allow_warnings
def test_a_missing_value_is_missing_in_a_term():
    frame = FRAME.assign(price=FRAME.price.where(FRAME.index != 3), year=FRAME.year.where(FRAME.index != 5))
    assert jaxreg.solve(frame, "a/price", features=["category(year)"]).dropped_rows == [3, 5]


@pytest.mark.parametrize("codes", [["01", "1", "2"], ["1.1", "1.10", "2"]])
def test_codes_that_differ_only_as_text_are_not_merged(codes, tmp_path):
    frame = FRAME.assign(year=codes * 30)
    frame.to_csv(tmp_path / "codes.csv", index=False)
    for table in frame, tmp_path / "codes.csv":
        with pytest.raises(jaxreg.InputError, match="spelt in several ways"):
            jaxreg.solve(table, "price", features=["category(year)"])
    lettered = jaxreg.solve(frame.assign(year="c" + frame.year), "price", features=["category(year)"])
    assert lettered.rank == 3


def test_codes_with_leading_zeros_are_levels():
    fit = jaxreg.solve(FRAME.assign(year=["01", "02", "10"] * 30), "price", features=["category(year)"])
    assert fit.bias == pytest.approx(FRAME.price[::3].mean())


POWERS = ["a", "b", "log(a)", "log1p(b)^2", "b^3", "km/h", "sqrt(km/h)"]


@given(
    st.sampled_from([*POWERS, "1/a", "a^-0.5"]),
    st.lists(st.tuples(st.sampled_from("*/"), st.sampled_from(POWERS))),
)
def test_a_term_has_the_value_of_its_arithmetic_and_its_name_reads_back(first, rest):
    values = {"a": np.array(1.5), "b": np.array(1.25), "km/h": np.array(2.0)}
    text = first + "".join(map("".join, rest))
    term = parse_term(text, {name: name for name in values}.get)
    python = text.replace("km/h", "2.0").replace("^", "**")
    wanted = eval(python, values | {name: getattr(np, name) for name in ("log", "log1p", "sqrt")})
    assert np.prod([factor.of(values[factor.column]) for factor in term]) == pytest.approx(wanted)
    name = term_name(term, {name: Column(name) for name in values})
    assert sorted(parse_term(name, {name: name for name in values}.get)) == sorted(term)


@pytest.mark.parametrize(
    ("target", "features", "message"),
    [
        ("log(year)", None, r"log\(year\) is undefined in row \d+, where 'year' is -1.5"),
        ("price", ["a/zero"], "1/zero is undefined in row 1"),
        ("price/zero", None, "price/zero is undefined in row 1"),
        ("log(price)", ["a", "price^2"], "which the target is made of"),
        ("price/a", ["a", "log(price)"], "which the target is made of"),
        ("log(kind)", None, "holds text"),
        ("price", ["a/kind"], "no reciprocal"),
        ("category(year)", None, "must be a number"),
        ("__import__('os')", None, "no term"),
        ("price", ["kind", "category(kind)"], "twice"),
        (["price", "a"], None, "jaxreg.core"),
        ("price, log(a)", None, "jaxreg.core"),
        (FRAME[["price", "a"]], None, "jaxreg.core"),
        (np.ones((90, 2)).tolist(), None, "jaxreg.core"),
    ],
)
def test_refusals(target, features, message):
    with pytest.raises(jaxreg.InputError, match=message):
        jaxreg.solve(FRAME.assign(zero=0), target, features=features)


def test_too_many_levels():
    with pytest.raises(jaxreg.InputError, match="more than 1,000 levels"):
        jaxreg.solve(np.arange(2000), np.ones(2000), features="category(x1)")


def test_long_identifiers_are_not_merged_into_one_level():
    frame = FRAME.assign(firm=10**17 + np.arange(90) % 3)
    with pytest.raises(jaxreg.InputError, match=r"category\(firm\) has numbers too long"):
        jaxreg.solve(frame, "price", features=["a", "category(firm)"])


def test_the_raw_column_is_not_taken_for_its_term():
    fit = jaxreg.solve(FRAME, "log(price)")
    for ask in (fit.score, fit.diagnostics):
        for y in ("price", FRAME.price):
            with pytest.raises(jaxreg.InputError, match=r"predicts log\(price\)"):
                ask(FRAME, y)
    assert fit.score(FRAME, np.log(FRAME.price)) == pytest.approx(fit.r2)
