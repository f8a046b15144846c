"""Autocorrelation times, from the power of a series' slowest cosine waves.

The differences between chain means, and each chain's slow cosine coefficients, are nearly
independent normals whose variance is that of the series' sum. Averaging the squares of the m
slowest gives a t statistic with m degrees of freedom (Müller 2007; Lazarus et al. 2018).
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from exactpost.arrays import Array

# Waves that hold this share of the variance lie where the spectrum is flat, to 1% for an AR(1).
_SHARE_OF_VARIANCE = 0.1
# More waves add almost no power, and dilute a weak slow component.
_MOST_WAVES = 256
# The chance, for each cut tried, of taking noise for a slow component before raising an alarm.
_WARY_LEVEL = 0.004


@dataclass(frozen=True)
class Times:
    """Autocorrelation times and their degrees of freedom, both shaped (2, series).

    Row 0 allows for a slow component only where one is beyond doubt, and sets error bounds.
    Row 1 allows for one on weaker signs. An alarm needs both rows to agree.
    `uneven` marks series whose chains plainly disagree or drift.
    """

    time: Array
    dof: Array
    uneven: Array

    def at_least(self, floor: Array | float) -> "Times":
        return Times(np.maximum(self.time, floor), self.dof, self.uneven)

    def scaled(self, factor: Array | float) -> "Times":
        return Times(self.time * factor, self.dof, self.uneven)

    def or_longer(self, other: "Times") -> "Times":
        longer = other.time > self.time
        return Times(
            np.where(longer, other.time, self.time),
            np.where(longer, other.dof, self.dof),
            self.uneven | other.uneven,
        )


def autocorrelation_times(series: Array, firm_level: float) -> Times:
    """Of series shaped (series, chain, draw). One that never moves has one draw's worth a chain."""
    _, chains, length = series.shape
    centred = series - series.mean((1, 2), keepdims=True)
    most = max(1, min(_MOST_WAVES, _SHARE_OF_VARIANCE * chains * length))
    slowest = min(length, int(most // chains) + 1 + (chains == 1 and most < 1))
    waves = fft.dct(centred, norm="ortho")[..., :slowest]
    # Centring leaves chains - 1 degrees of freedom in the constant wave, and a lone chain none.
    dof = chains * np.arange(1, slowest + 1) - 1
    power = np.einsum("sck,sck->sk", waves, waves).cumsum(1, dtype=float)[:, dof > 0]
    dof = dof[dof > 0]
    total = np.einsum("scn,scn->s", centred, centred).astype(float)
    still = (series == series[:, :1, :1]).all((1, 2)) | (total == 0)
    share = power / np.where(still, 1, total)[:, None]
    share[still] = 1

    flat = np.minimum((share < _SHARE_OF_VARIANCE).sum(1), len(dof) - 1)
    firm, wary = _cuts(share, dof, flat, (min(firm_level, _WARY_LEVEL), _WARY_LEVEL))
    times = share * (chains * length - 1) / dof
    rows = np.arange(len(series))
    cuts = np.stack([firm, wary])
    uneven = (firm < flat) & (dof[firm] < 3 * chains) & (times[rows, firm] > 3)
    return Times(times[rows, cuts], dof[cuts].astype(float), uneven)


def _cuts(share: Array, dof: Array, flat: Array, levels: tuple[float, float]) -> list[Array]:
    """Step back from `flat` to the wave below which the power most plainly rises, if it does."""
    rows = np.arange(len(share))
    tried = np.unique(np.geomspace(1, len(dof), 9).astype(int)) - 1
    cuts = []
    for level in levels:
        cut = flat
        for _ in range(2):
            faster = dof[cut, None] - dof[tried]
            rest = 1 - share[:, tried] / np.maximum(share[rows, cut], 1e-300)[:, None]
            # Under a flat spectrum, the share of power in the faster waves is a beta variate.
            chance = special.betainc(np.maximum(faster, 1) / 2, dof[tried] / 2, rest.clip(0, 1))
            chance[faster <= 0] = 1
            rises = chance.min(1) < level
            cut = np.where(rises, tried[chance.argmin(1)], cut)
            if not rises.any():
                break
        cuts.append(cut)
    return cuts
