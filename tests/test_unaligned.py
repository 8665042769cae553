"""Arrays at odd addresses, as in a network message. `make sanitize` sees any that are read."""

import pickle

import numpy as np
import pytest
from all_forests import FORESTS, estimate, make_case
from numpy.testing import assert_array_equal

from sklearn_grf import CausalForestRegressor
from sklearn_grf._features import FeatureEncoding
from sklearn_grf.inference import best_linear_projection, rank_average_treatment_effect


def shifted_bytes(buffer):
    return memoryview(bytearray(1) + bytes(buffer))[1:]


def unaligned(array):
    return np.frombuffer(shifted_bytes(array.tobytes()), array.dtype).reshape(array.shape)


def test_only_unaligned_features_are_copied():
    X = np.random.default_rng(0).random((5, 3))
    encoding = FeatureEncoding.fit(X, None)
    assert encoding.transform(X) is X
    assert not unaligned(X).flags.aligned
    assert encoding.transform(unaligned(X)).flags.aligned


@pytest.mark.parametrize("forest_class", FORESTS)
def test_unaligned_data_give_the_same_forest(forest_class):
    case = make_case(forest_class)
    data = {"X": case.X, "y": case.y, **case.keywords}
    moved = case.with_data(**{name: unaligned(values) for name, values in data.items()})
    forest, expected = moved.fit(), case.fit()
    assert_array_equal(estimate(forest, moved.X, True), estimate(expected, case.X, True))
    assert_array_equal(forest.forest_weights_ @ moved.X, expected.forest_weights_ @ case.X)


@pytest.mark.parametrize("forest_class", FORESTS)
def test_a_model_loads_from_unaligned_buffers(forest_class):
    case, buffers = make_case(forest_class), []
    forest = case.fit()
    saved = pickle.dumps(forest, protocol=5, buffer_callback=buffers.append)
    loaded = pickle.loads(saved, buffers=[shifted_bytes(buffer.raw()) for buffer in buffers])
    assert_array_equal(estimate(loaded, case.X, True), estimate(forest, case.X, True))
    arrays = [value for value in vars(loaded).values() if isinstance(value, np.ndarray)]
    assert all(array.flags.aligned for array in arrays)


def test_statistics_take_unaligned_arguments():
    case = make_case(CausalForestRegressor)
    forest, first = case.fit(), case.X[:, 0].copy()

    def statistics(X, priorities):
        rate = rank_average_treatment_effect(forest, priorities, random_state=0)
        return str(best_linear_projection(forest, X)), str(rate)

    assert statistics(unaligned(case.X), unaligned(first)) == statistics(case.X, first)
