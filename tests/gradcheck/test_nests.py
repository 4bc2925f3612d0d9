import pytest

from jaxreg.gradcheck import check_gradient
from tests.gradcheck.lines import assert_names
from tests.gradcheck.nests import WORDS, draw, good_jvp


@pytest.mark.parametrize("seed", range(16))
def test_a_planted_fault_is_named_and_nothing_else_raises_an_alarm(seed):
    build, fault, w, _ = draw(seed)
    report = check_gradient(build(good_jvp), w)
    assert report.ok and report.source is None, report
    assert_names(check_gradient(build(fault), w), fault, WORDS[fault])
