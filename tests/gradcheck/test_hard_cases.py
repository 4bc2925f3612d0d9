import pytest

from jaxreg.gradcheck import check_gradient
from tests.gradcheck.cases import CORRECT, WRONG


@pytest.mark.parametrize("case", WRONG, ids=lambda case: case.name)
def test_a_planted_bug_is_blamed_located_and_described(case):
    report = check_gradient(case.fun, case.params, case.grad)
    assert (report.verdict, report.culprit) == ("wrong", case.culprit), report
    assert report.location.startswith(case.location) if case.location else report.location is None
    assert case.hint in report.hint


@pytest.mark.parametrize("with_closed_form", [True, False])
@pytest.mark.parametrize("case", CORRECT, ids=lambda case: case.name)
def test_a_hard_correct_gradient_passes(case, with_closed_form):
    report = check_gradient(case.fun, case.params, case.grad if with_closed_form else None)
    assert (report.verdict, report.culprit, report.location) == ("ok", None, None), report
    assert ("kink" in report.hint) == (case.hint == "kink")
