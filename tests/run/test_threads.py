"""Work shared among the cores."""

import operator
import time

import pytest

from jaxreg.runtime.threads import reduce_in_parallel


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 9])
def test_items_are_combined_in_order_and_calls_may_nest(threads):
    def row(first):
        return reduce_in_parallel(lambda second: [(first, second)], range(5), operator.add, threads)

    found = reduce_in_parallel(row, range(7), operator.add, threads)
    assert found == [(first, second) for first in range(7) for second in range(5)]


def test_no_work_goes_on_after_a_failure():
    begun, ended = [], []

    def work(item):
        if item == 0:
            raise ZeroDivisionError
        begun.append(item)
        time.sleep(0.02)
        ended.append(item)

    with pytest.raises(ZeroDivisionError):
        reduce_in_parallel(work, range(2000), lambda *_: None, threads=2)
    assert begun == ended
    assert 0 < len(ended) < 1000
