from xml.etree import ElementTree

import pandas as pd
from numpy.testing import assert_allclose

import jaxreg
from tests.oracles import allow_warnings, table

NAMES = ["<script>a</script>", "R&D", "$x$", "bell\a"]


def test_a_fit_shows_as_a_named_table_in_which_names_stay_text():
    X, y = table()
    fit = jaxreg.solve(pd.DataFrame(X, columns=NAMES).assign(**{"<y>": y}), cov_type="HC3")
    page = ElementTree.fromstring(fit._repr_html_())
    head, *body = [[cell.text for cell in row] for row in page.iter("tr")]
    assert head == ["term", *fit.summary().columns]
    assert [row[0] for row in body] == ["intercept", *NAMES[:3], repr(NAMES[3])]
    assert_allclose([list(map(float, row[1:])) for row in body], fit.summary(), rtol=1e-2)
    assert page.find("p/b").text == repr(fit).splitlines()[0] == "Target <y>, 120 rows"
    assert [line.split() for line in repr(fit).splitlines()[2:8]] == [head, *body]
    assert "HC3" in repr(fit)


@allow_warnings
def test_long_tables_are_cut_and_a_diverged_fit_shows_why():
    wide = repr(jaxreg.solve(*table(30, 300), l2=1))
    assert len(wide.splitlines()) < 55 and "x300" in wide and "301 terms" in wide and "l2 = 1" in wide
    diverged = jaxreg.fit(*table(), learning_rate=100)
    assert "Diverged" in repr(diverged) and "<table" not in diverged._repr_html_()
