"""The quick array tools give what the plain ways give."""

import numpy as np
import pytest

from cpb.support.arrays import count_each, factorise, factorise_numbers, map_rows, stable_order


@pytest.mark.parametrize("count", [0, 1, 255, 256, 3000])
@pytest.mark.parametrize(("low", "high"), [(0, 5), (-40, 40), (-(2**50), 2**50)])
def test_numbers_are_factorised_in_the_order_of_first_appearance(count, low, high):
    values = np.random.default_rng(0).integers(low, high, count)
    distinct, place = factorise_numbers(values)
    expected_distinct, expected_place = factorise(values.tolist())
    assert (distinct.tolist(), place.tolist()) == (expected_distinct, expected_place.tolist())


def test_the_stable_order_is_numpys():
    values = np.random.default_rng(0).integers(-1, 30, 1000, np.int32)
    assert np.array_equal(stable_order(values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize("rows", [0, 5, 200_001])
def test_a_function_of_rows_gives_the_same_in_blocks(rows):
    first, second = np.random.default_rng(0).random((2, rows, 4))
    assert np.array_equal(map_rows(np.less, first, second), first < second)


def test_minus_one_is_not_counted():
    assert count_each(np.array([2, -1, 2, 0]), 4).tolist() == [1, 0, 2, 0]
