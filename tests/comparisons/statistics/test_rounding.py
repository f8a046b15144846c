import numpy as np
import pytest

from exactpost.comparisons.statistics.rounding import Rounding

VALUES = np.random.default_rng(0).lognormal(2, 1, 3000)


@pytest.mark.parametrize(
    ("stored", "step"),
    [
        (VALUES, np.spacing(12.5)),
        (VALUES.astype("f4").astype(float), np.spacing(np.float32(12.5))),
        (np.char.mod("%.6g", VALUES).astype(float), 1e-4),
        (np.char.mod("%.2f", VALUES).astype(float), 1e-2),
    ],
)
def test_the_step_between_stored_values_is_found(stored, step):
    rounding = Rounding.of(stored)
    assert rounding.step(np.array(12.5)) == pytest.approx(step, rel=1e-9, abs=0)
    low, high = rounding.interval(stored)
    assert np.all((low <= VALUES) & (high >= VALUES))
