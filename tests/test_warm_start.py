"""Adding trees gives the forest that one larger fit would."""

import pickle

import pytest
from all_forests import FORESTS, estimate, make_case
from numpy.testing import assert_array_equal

from sklearn_grf import RegressionForest, _growth


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("forest_class", FORESTS)
def test_added_trees_equal_one_larger_fit(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    grown = pickle.loads(pickle.dumps(case.fit(n_estimators=41, warm_start=True)))
    grown.set_params(n_estimators=150).fit(case.X, case.y, **case.keywords)
    whole = case.fit(n_estimators=150)
    assert_array_equal(grown.apply(case.X), whole.apply(case.X))
    assert_array_equal(estimate(grown, case.X, True), estimate(whole, case.X, True))
    assert_array_equal(grown.oob_prediction_, whole.oob_prediction_)


@pytest.mark.parametrize("n_added", [0, 20])
def test_only_the_added_trees_are_grown(n_added, monkeypatch):
    case = make_case(RegressionForest)
    forest = case.fit(n_estimators=60, warm_start=True, refine=False, random_state=None)
    before, sizes, grow_batch = forest.apply(case.X), [], _growth._grow_batch

    def counted(job, table):
        sizes.append(len(table))
        return grow_batch(job, table)

    monkeypatch.setattr(_growth, "_grow_batch", counted)
    forest.set_params(n_estimators=60 + n_added).fit(case.X, case.y)
    assert sum(sizes) == n_added
    assert_array_equal(forest.apply(case.X)[:, :60], before)


@pytest.mark.parametrize("forest_class", FORESTS)
def test_other_data_are_refused(forest_class):
    case = make_case(forest_class)
    forest = case.fit(warm_start=True)
    before = estimate(forest, case.X)
    with pytest.raises(ValueError, match="same data"):
        forest.set_params(n_estimators=80).fit(case.X, case.y[::-1], **case.keywords)
    assert_array_equal(estimate(forest, case.X), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"n_estimators": 20}, "only add trees"), ({"max_depth": 2}, "same settings")],
)
def test_other_settings_are_refused(change, message):
    case = make_case(RegressionForest)
    with pytest.raises(ValueError, match=message):
        case.fit(warm_start=True).set_params(**change).fit(case.X, case.y)
