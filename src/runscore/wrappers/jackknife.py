"""The delete-one-block jackknife, for many estimates at once."""

import numpy as np

from runscore.metrics.view import Readings

FEWEST_BLOCKS = 5


def interval(
    values: Readings, sizes: Readings, level: float, bounds: tuple[float, float]
) -> tuple[Readings, Readings]:
    """The low and high bounds for each reading and output.

    `values[:, 0]` is the estimate from all rows, and `values[:, 1 + j]` that without block j,
    which has `sizes[:, j]` rows.
    """
    from scipy.special import stdtrit  # slow to import

    used = (sizes > 0)[:, :, None]
    blocks = used.sum(axis=1)
    estimate = values[:, 0]
    with np.errstate(all="ignore"):
        shifts = np.where(used, values[:, 1:] - estimate[:, None], 0)
        shifts = np.where(used, shifts - (shifts.sum(axis=1) / blocks)[:, None], 0)
        error = np.sqrt((shifts**2).sum(axis=1) * (blocks - 1) / blocks)
        margin = np.where(
            blocks >= FEWEST_BLOCKS, stdtrit(blocks - 1, (1 + level) / 2) * error, np.nan
        )
        return np.clip(estimate - margin, *bounds), np.clip(estimate + margin, *bounds)
