import numpy as np
import pytest
from scipy import stats

from cpb.conformal.quantile import Ranking, Risk, Sample, exact, least_that_works


def rank(unit, alpha, delta=None):
    """The rank that is taken: the scores are 1 to n."""
    unit = np.array(unit)
    scores = np.random.default_rng(0).permutation(len(unit)) + 1.0
    return Ranking(scores, Sample(unit)).threshold(Risk(exact(alpha), delta))


@pytest.mark.parametrize(
    ("n", "alpha", "expected"),
    [(99, 0.45, 55), (9, 0.1, 9), (8, 0.1, np.inf), (19, 0.1, 18), (20, 0.1, 19), (1, 0.5, 1)],
)
def test_rank_of_independent_scores(n, alpha, expected):
    assert rank(range(n), alpha) == expected


def test_each_unit_weighs_the_same_and_an_unseen_one_loses_all():
    # At alpha 0.5 the four units may lose 0.5 * 5 - 1 in all: the first, and half of the second.
    unit, risk = np.repeat([0, 1, 2, 3], [2, 10, 20, 40]), Risk(exact(0.5))
    assert Ranking(np.arange(72.0, 0, -1), Sample(unit)).threshold(risk) == 72 - 2 - 5
    assert Ranking(np.arange(72.0), Sample(unit)).threshold(risk) == 71 - 40 - 10
    assert Ranking(np.arange(72.0), Sample(unit)).threshold(Risk(exact(0.19))) == np.inf


def test_small_units_also_get_the_rank_that_counts_every_item():
    # An unseen unit of 2104 / 72 items leaves 0.5 * (72 + 29.2) - 29.2 of them uncovered.
    sample = Sample(np.repeat([0, 1, 2, 3], [2, 10, 20, 40]), also_by_item=True)
    assert Ranking(np.arange(72.0), sample).threshold(Risk(exact(0.5))) == 71 - 21


@pytest.mark.parametrize(
    ("n", "alpha", "delta"), [(29, 0.1, 0.05), (200, 0.1, 0.1), (999, 0.3, 0.01)]
)
def test_delta_takes_the_smallest_rank_that_the_beta_law_allows(n, alpha, delta):
    k = rank(range(n), alpha, delta)
    assert stats.beta.cdf(1 - alpha, k, n + 1 - k) <= delta
    assert stats.beta.cdf(1 - alpha, k - 1, n + 2 - k) > delta


def test_delta_never_lowers_the_margin():
    assert rank(range(100), 0.1, 0.99) == rank(range(100), 0.1)


@pytest.mark.parametrize(
    ("alpha", "delta", "needed"), [(0.1, None, 9), (0.025, None, 39), (0.1, 0.05, 29)]
)
def test_units_needed_is_where_the_margin_turns_finite(alpha, delta, needed):
    assert Risk(exact(alpha), delta).units_needed == needed
    assert rank(range(needed), alpha, delta) == needed
    assert rank(range(needed - 1), alpha, delta) == np.inf


def test_fractional_losses():
    # Four images; the loss at t is 1/2 for each of 9 and 8 above t, and 1 for 7.
    scores, image = np.array([9, 8, 7, 1, 2.0]), np.array([0, 0, 1, 2, 3])
    ranking = Ranking(scores, Sample(np.arange(4)), image)
    assert [ranking.threshold(Risk(exact(a))) for a in (0.19, 0.2, 0.3, 0.4, 0.6)] == [
        np.inf,
        9,
        8,
        7,
        2,
    ]


def test_advice_rounds_up():
    assert least_that_works(lambda alpha: alpha >= 1 / 13) == 0.077
    assert least_that_works(lambda alpha: False) is None
