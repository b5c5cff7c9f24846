import numpy as np
import pytest
from av2.datasets.motion_forecasting.eval import metrics as theirs

from steadysight.metrics.forecasting import forecast_errors


@pytest.mark.parametrize("seed", range(3))
def test_the_errors_are_av2s(seed):
    rng = np.random.default_rng(seed)
    futures, truth = rng.normal(0, 2, (40, 6, 30, 2)), rng.normal(0, 2, (40, 30, 2))
    rows = []
    for pair in zip(futures, truth, strict=True):
        each = [
            f(*pair)
            for f in (theirs.compute_ade, theirs.compute_fde, theirs.compute_is_missed_prediction)
        ]
        rows.append(np.array(each)[:, each[1].argmin()])
    assert list(forecast_errors(futures, truth).values()) == pytest.approx(np.mean(rows, 0))
