"""The data that the plots are tried on, answers by NumPy, and ways to read a drawing."""

import io
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

HOUSING = pd.read_csv(Path(__file__).parents[2] / "data" / "housing.csv")
FRAME, y = HOUSING[["size", "bedrooms", "age"]], HOUSING.price.to_numpy()
X = FRAME.to_numpy(float)
RAW, SCALED = (np.column_stack([np.ones(len(y)), each]) for each in (X, (X - X.mean(0)) / X.std(0)))
EXACT = np.linalg.lstsq(RAW, y)[0]


def cost(A, theta):
    return 0.5 * np.mean((A @ theta - y) ** 2)


def limit(A):
    return 2 / np.linalg.eigvalsh(A.T @ A / len(y))[-1]


def iterates(A, rate, steps):
    path = [np.zeros(A.shape[1])]
    for _ in range(steps):
        path.append(path[-1] - rate * A.T @ (A @ path[-1] - y) / len(y))
    return np.array(path)


def history(rate, steps):
    return np.array([cost(SCALED, theta) for theta in iterates(SCALED, rate, steps)])


def line(ax, start):
    (found,) = [each for each in ax.lines if each.get_label().startswith(start)]
    return np.asarray(found.get_xydata())


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def assert_no_labels_collide(figure):
    figure.draw_without_rendering()
    for ax in figure.axes:
        low, high = sorted(ax.get_xlim())
        ticks = [text for text in ax.get_xticklabels(which="both") if low <= text.get_position()[0] <= high]
        texts = [
            ax.title,
            ax.xaxis.label,
            ax.yaxis.label,
            *(text for text in ticks if not text.get_rotation()),
        ]
        boxes = [text.get_window_extent() for text in texts if text.get_text()]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2)), ax.get_title()
        assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes), ax.get_title()


def band(collection):
    """The lower and upper edges of a `fill_between`."""
    edges = pd.DataFrame(collection.get_paths()[0].vertices).groupby(0)[1]
    return edges.min().to_numpy(), edges.max().to_numpy()
