"""Files as their publishers saved them."""

import numpy as np
import pytest

AIR = ["PT08.S1(CO)", "PT08.S2(NMHC)", "T", "RH"]


@pytest.mark.parametrize(
    ("file", "target", "features", "na_values", "rows", "r2"),
    [
        ("winequality-red.csv", "quality", None, (), 1599, 0.3605517030),
        ("auto-mpg.data", "x1", None, (), 392, 0.8214780765),
        ("AirQualityUCI.csv", "C6H6(GT)", AIR, ("-200",), 8991, 0.9657974388),
        ("ENB2012_data.xlsx", "Y1", [f"X{n}" for n in range(1, 9)], (), 768, 0.9162021649),
        ("california_housing.csv", "median_house_value", None, (), 20433, 0.6464638320),
    ],
)
def test_rows_and_r2(file, target, features, na_values, rows, r2, reference, load):
    result = load(reference / "real" / file, features and [*features, target], na_values=na_values)
    complete = result.values[~np.isnan(result.values).any(axis=1)]
    y, design = complete[:, result.names.index(target)], [np.ones(len(complete))]
    for column, values in zip(result.columns, complete.T, strict=True):
        if column.name != target:
            design += [values == level for level in range(1, len(column.levels))] or [values]
    X = np.column_stack(design)
    assert len(y) == rows
    assert 1 - np.var(y - X @ np.linalg.lstsq(X, y)[0]) / np.var(y) == pytest.approx(r2, abs=1e-9)
