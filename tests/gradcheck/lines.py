"""Find the line that a report should name, from a comment on it."""

import inspect
from pathlib import Path


def line_of(function, mark="# here"):
    """`"file.py:12 in "`, for the marked line in the function's source."""
    function = inspect.unwrap(function)
    lines, first = inspect.getsourcelines(function)
    [offset] = [number for number, line in enumerate(lines) if line.rstrip().endswith(mark)]
    return f"{Path(inspect.getsourcefile(function)).name}:{first + offset} in "


def assert_names(report, function, *words):
    assert (report.verdict, report.ok) == ("wrong", False), report
    assert (report.source or "").startswith(line_of(function)), report
    assert all(word in report.operation for word in words), report
    assert f"{report.source}: {report.operation}" in str(report)
