"""Saved and compacted models."""

import copy
import io
import pickle
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from all_forests import FORESTS, MOMENT_FORESTS, estimate, make_case
from mixed_case import make_mixed_case
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from sklearn_grf import CausalForestRegressor, QuantileForest, RegressionForest
from sklearn_grf._persistence import FORMAT_VERSION

SAVED = Path(__file__).parent / "data" / "saved_models"
ADVICE = (
    "A committed model no longer loads or predicts as it did. If its format has been released, "
    "raise FORMAT_VERSION and migrate it in sklearn_grf/_persistence.py. If not, rewrite the files "
    "with `PYTHONPATH=tests python tests/data/saved_models.py`."
)


@cache
def fitted(forest_class):
    case = make_mixed_case(forest_class)
    return case.fit(), case.X


def assert_same_forest(loaded, forest, X):
    assert_array_equal(estimate(loaded, X, True), estimate(forest, X, True))
    assert_array_equal(estimate(loaded), estimate(forest))
    assert_array_equal(loaded.apply(X), forest.apply(X))
    assert_array_equal(loaded.forest_weights_[:5].toarray(), forest.forest_weights_[:5].toarray())


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, saved):
        super().__init__(io.BytesIO(saved))
        self.modules = set()

    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


@pytest.mark.parametrize("forest_class", FORESTS)
def test_a_pickle_names_no_private_module(forest_class):
    forest, X = fitted(forest_class)
    unpickler = RecordingUnpickler(pickle.dumps(forest))
    assert_same_forest(unpickler.load(), forest, X)
    assert {module for module in unpickler.modules if "sklearn_grf" in module} == {"sklearn_grf"}


@pytest.mark.parametrize("forest_class", FORESTS)
def test_a_memory_mapped_model_is_read_in_place(forest_class, tmp_path):
    forest, X = fitted(forest_class)
    joblib.dump(forest, tmp_path / "forest")
    loaded = joblib.load(tmp_path / "forest", mmap_mode="r")
    assert not loaded._trees.nodes.flags.writeable
    assert_same_forest(loaded, forest, X)


def test_an_unfitted_forest_keeps_its_parameters():
    forest = CausalForestRegressor(10, alpha=0.1)
    assert pickle.loads(pickle.dumps(forest)).get_params() == forest.get_params()


@pytest.mark.parametrize("forest_class", FORESTS)
def test_committed_models_still_predict(forest_class):
    paths = list(SAVED.glob(f"*/{forest_class.__name__}.pickle"))
    assert paths, ADVICE
    for path in paths:
        try:
            forest, X, expected = pickle.loads(path.read_bytes())
            assert_allclose(estimate(forest, X, True), expected, rtol=1e-5, atol=1e-9)
        except Exception as error:
            error.add_note(f"{path.parent.name}/{path.name}: {ADVICE}")
            raise


def load_changed(forest_class, path, change):
    """Load a forest whose saved state has `change(value)` in place of the value at `path`."""
    parent = state = copy.deepcopy(fitted(forest_class)[0].__getstate__())
    *steps, last = path.split("/")
    for step in steps:
        parent = parent[step]
    parent[last] = change(parent[last])
    forest = forest_class()
    forest.__setstate__(state)
    return forest


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=rf"format version {FORMAT_VERSION + 1}.*Upgrade"):
        load_changed(RegressionForest, "format_version", lambda version: version + 1)


def shorter(values):
    return values[:-1]


def far_off(values):
    return values + 30_000


TREES = "_model/forest/trees"
FAULTS = [
    *((RegressionForest, f"{TREES}/{name}", shorter) for name in ("table", "nodes")),
    (RegressionForest, f"{TREES}/level_sets", lambda words: words[:0]),
    (RegressionForest, f"{TREES}/level_sets", lambda words: words.astype(np.uint8)),
    *((RegressionForest, f"{TREES}/nodes/{name}", far_off) for name in ("left", "feature")),
    (RegressionForest, f"{TREES}/nodes/threshold", far_off),
    (RegressionForest, f"{TREES}/nodes/left", np.zeros_like),  # a loop
    (RegressionForest, f"{TREES}/nodes/right", lambda children: children - 30_000),
    (RegressionForest, f"{TREES}/nodes/categorical", np.ones_like),
    *(
        (RegressionForest, f"{TREES}/table/{name}", far_off)
        for name in ("node_start", "leaf_start", "level_start", "root", "n_nodes", "n_leaves")
    ),
    (RegressionForest, "_model/forest/leaf_moments", shorter),
    (RegressionForest, "_model/record", str.upper),
    (RegressionForest, "_model/variance/trees_per_bag", lambda size: 7),
    (RegressionForest, "_encoding/levels", lambda levels: [None, None, list(range(99))]),
    (RegressionForest, "_data/X", far_off),
    (RegressionForest, "_data/weights", lambda _: np.ones(5)),
    (CausalForestRegressor, "_model/forest/leaf_moments", lambda moments: moments[:, :1].copy()),
    (CausalForestRegressor, "_model/forest/system/left", far_off),
    (CausalForestRegressor, "_model/forest/system/n_treatments", far_off),
    (QuantileForest, "_model/forest/members", far_off),
    (QuantileForest, "_model/forest/members", shorter),
    (QuantileForest, "_model/forest/member_start", np.flip),
    (QuantileForest, "_model/outcome", shorter),
]


@pytest.mark.parametrize(("forest_class", "path", "change"), FAULTS)
def test_inconsistent_arrays_are_refused(forest_class, path, change):
    load_changed(forest_class, path, lambda value: value)
    with pytest.raises(ValueError, match="corrupt or inconsistent"):
        load_changed(forest_class, path, change)


def arrays_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) else []


@pytest.mark.parametrize("forest_class", MOMENT_FORESTS)
def test_a_compact_model_predicts_alike_without_training_rows(forest_class):
    n_rows = 307  # a prime, which no other axis has for its length
    case = make_case(forest_class, n_rows)
    weights, clusters = 1.0 + np.arange(n_rows) % 3, np.arange(n_rows)
    forest = case.with_data(sample_weight=weights, clusters=clusters).fit()
    small = pickle.loads(pickle.dumps(forest.compact()))
    assert_array_equal(estimate(small, case.X, True), estimate(forest, case.X, True))
    assert any(n_rows in array.shape for array in arrays_in(forest.__getstate__()))
    assert not any(n_rows in array.shape for array in arrays_in(small.__getstate__()))
    assert not any(row.tobytes() in pickle.dumps(small) for row in case.X[:20])
    with pytest.raises(NotFittedError, match="compact"):
        small.predict_oob()
