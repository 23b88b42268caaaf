"""Measuring a model from a few labels: which rows to draw, whether given rows were so drawn, and the interval.

A seed picks one of a fixed set of lotteries, in which each row has a ticket. Rows are drawn in order of their ticket
over their weight (Ohlsson's sequential Poisson sampling). So any first part of a draw is a draw too, and a draw can be
recognised from its rows alone.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

_Z = 1.96
_LOTTERIES = 4096


class Measured(NamedTuple):
    value: float
    low: float
    high: float


def error_chances(doubt: np.ndarray, disputed: np.ndarray, error_rate: float) -> np.ndarray:
    """A guess at each row's chance of being wrong. A poor guess widens the interval, and never biases it."""
    guess = doubt + 0.25 * disputed + 0.02
    return np.asarray((guess * max(error_rate, 0.03) / guess.mean()).clip(0.01, 0.7))


def weights_for(chances: np.ndarray) -> np.ndarray:
    """Neyman's allocation, held back since the chances are guesses."""
    deviations = np.sqrt(chances * (1 - chances))
    return np.asarray(0.75 * deviations / deviations.mean() + 0.25)


def draw(weights: np.ndarray, count: int, seed: int) -> np.ndarray:
    tickets = _tickets(np.array([seed % _LOTTERIES]), np.arange(len(weights)))[0]
    return np.argsort(tickets / weights, kind="stable")[:count]


def _tickets(lotteries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Evenly spread from 0 to 1, by SplitMix64, which gives any ticket without those before it."""
    bits = ((lotteries.astype(np.uint64)[:, None] << 40) + rows.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return np.asarray((bits ^ (bits >> 31)) / 2.0**64)


def was_drawn(weights: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the rows are most of the start of some draw, which rows chosen in any other way almost never are."""
    latest = (_tickets(np.arange(_LOTTERIES), rows[:300]) / weights[rows[:300]]).mean(1)
    for lottery in np.argsort(latest)[:5]:
        ranks = np.argsort(draw(weights, len(weights), int(lottery)))[rows]
        reach = np.quantile(ranks, 0.95) + 1  # another processor may round a few weights otherwise
        beyond_chance = (reach / len(weights)) ** (0.9 * len(rows)) < 1e-4 / _LOTTERIES
        if reach <= 1.02 * len(rows) + 1 or (reach <= 2 * len(rows) and beyond_chance):
            return True
    return False


def measured_mean(
    values: np.ndarray, rows: np.ndarray, weights: np.ndarray, guesses: np.ndarray
) -> tuple[float, float]:
    """The mean over all rows of what is known only for `rows`, and its variance, by regression on the `guesses`."""
    inclusion = (
        (len(rows) * weights[rows] / weights.sum()).clip(max=1) if len(rows) < len(weights) else np.ones(len(rows))
    )
    shares = 1 / inclusion / (1 / inclusion).sum()
    centred = guesses[rows] - shares @ guesses[rows]
    # The slope is pulled toward 1, as if 20 more labels had borne the guesses out.
    pull = 20 / len(rows) * guesses.var() + 1e-9
    slope = (shares @ (centred * values) + pull) / (shares @ np.square(centred) + pull)
    residuals = values - shares @ values - slope * centred
    variance = np.sum((1 - inclusion) * np.square(shares * residuals)) * len(rows) / max(len(rows) - 2, 1)
    return float(shares @ values + slope * (guesses.mean() - shares @ guesses[rows])), float(variance)


def measured_accuracy(correct: np.ndarray, rows: np.ndarray, weights: np.ndarray, chances: np.ndarray) -> Measured:
    """Wilson's interval, for as many random rows as would have given this variance."""
    value, variance = measured_mean(correct.astype(float), rows, weights, 1 - chances)
    value = float(np.clip(value, correct.min(), correct.max()))
    unlabelled = 1 - len(rows) / len(weights)
    if not unlabelled:
        return Measured(value, value, value)
    # A few errors say little of the gain over random rows, so it starts from none.
    rarer = min(correct.sum(), len(rows) - correct.sum())
    effect = (rarer * variance * len(rows) / max(value * (1 - value), 1e-9) + 3 * unlabelled) / (rarer + 3)
    count = len(rows) / effect
    centre = (value + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * np.sqrt(value * (1 - value) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return Measured(value, float(np.clip(centre - reach, 0, value)), float(np.clip(centre + reach + 1e-9, value, 1)))


def measured_gain(gains: np.ndarray, rows: np.ndarray, weights: np.ndarray, differ: np.ndarray) -> Measured:
    """The mean of `gains`, which are 0 wherever the two models do not `differ`."""
    among, share = differ[rows], float(differ.mean())
    if among.sum() < 3:
        bound = share * max(1.0, float(np.abs(gains).max()))
        return Measured(float(gains.mean()), -bound, bound)
    place = np.cumsum(differ) - 1
    value, variance = measured_mean(gains[among], place[rows[among]], weights[differ], np.zeros(differ.sum()))
    # Labels that all point one way still leave doubt.
    variance += np.square(gains[among]).mean() * (1 - among.sum() / differ.sum()) * 4 / among.sum() ** 2
    reach = student.ppf(0.975, among.sum() - 1) * np.sqrt(variance)
    return Measured(share * value, float(share * (value - reach)), float(share * (value + reach)))


def measured_rmse(errors: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Measured:
    """On the logarithm's scale, since squared errors are skewed."""
    value, variance = measured_mean(np.square(errors), rows, weights, np.zeros(len(weights)))
    factor = np.exp(student.ppf(0.975, max(1, len(rows) // 4)) * np.sqrt(variance) / max(value, 1e-30))
    return Measured(*np.sqrt([value, value / factor, value * factor]).tolist())
