"""Every forest behaves as scikit-learn expects of an estimator."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from all_forests import FORESTS, estimate, make_case
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_grf import CausalForestRegressor

every_forest = pytest.mark.parametrize("forest_class", FORESTS)


class Supplied:
    """The checks pass X and y only, so this makes up the other per-row arguments."""

    def made_up(self, y):
        if y is None:
            return None, {}
        alternating = np.arange(len(np.asarray(y))) % 2
        values = {"treatment": alternating, "instrument": alternating, "event": alternating >= 0}
        keywords = {name: values[name] for name in values if name in self._fields}
        return np.abs(np.asarray(y)) if "event" in keywords else y, keywords

    def fit(self, X, y, sample_weight=None):
        y, keywords = self.made_up(y)
        return super().fit(X, y, sample_weight, **keywords)

    def score(self, X, y):
        y, keywords = self.made_up(y)
        return super().score(X, y, **keywords)

    def predict(self, X):
        estimates = super().predict(X)  # forests for several effects keep an axis for just one
        return estimates[:, 0] if estimates.shape[1:] == (1,) else estimates


def checkable(forest_class):
    case = make_case(forest_class)
    if case.keywords:
        name = f"Supplied{forest_class.__name__}"
        forest_class = type(name, (Supplied, forest_class), {"__module__": __name__})
        globals()[name] = forest_class  # where pickle looks for it
    # Most of a check's time goes to refined nuisances, which the causal forests share.
    refine = not case.keywords or case.forest_class is CausalForestRegressor
    return forest_class(**case.parameters | {"n_estimators": 20, "refine": refine})


CHECKED = [checkable(forest_class) for forest_class in FORESTS]


def expected_failures(forest):
    reason = "Subsamples draw rows, so a weight is not a repeated row; scikit-learn's forests too."
    kinds = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(CHECKED, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Too few trees", "ignore:Poor overlap")
@pytest.mark.parametrize("forest", CHECKED, ids=lambda forest: type(forest).__name__)
def test_column_names(forest):
    check_dataframe_column_names_consistency(type(forest).__name__, forest)


@every_forest
def test_parameters(forest_class):
    forest = forest_class(30)
    first, *rest = inspect.signature(forest_class).parameters.values()
    assert first.name == "n_estimators"
    assert all(parameter.kind is parameter.KEYWORD_ONLY for parameter in rest)
    assert repr(forest) == f"{forest_class.__name__}(n_estimators=30)"
    assert clone(forest.set_params(alpha=0.1)).get_params() == forest.get_params()
    assert forest != clone(forest)
    assert len({forest, forest}) == 1
    with pytest.raises(ValueError, match="Invalid parameter 'trees'"):
        forest.set_params(trees=1)


@every_forest
def test_every_bad_parameter_is_named(forest_class):
    case = make_case(forest_class, 100)
    for name in case.make().get_params():
        with pytest.raises((ValueError, TypeError), match=f"{name}|RandomState"):
            case.fit(**{name: "nonsense"})


@every_forest
def test_looking_at_a_forest_computes_nothing(forest_class):
    case = make_case(forest_class)
    for forest in (case.make(), case.fit()):
        public = [name for name in dir(forest) if not name.startswith("_")]
        assert forest_class.__name__ in estimator_html_repr(forest)
        assert "predict_oob" in public
        assert not vars(forest).get("_cache")


@every_forest
def test_an_unfitted_forest_says_so(forest_class):
    case = make_case(forest_class)
    forest = case.make()
    assert not any(hasattr(forest, name) for name in ("forest_weights_", "oob_score_"))
    for call in (forest.predict, forest.apply, forest.get_forest_weights):
        with pytest.raises(NotFittedError):
            call(case.X)
    with pytest.raises(NotFittedError):
        forest.predict_oob()
    with pytest.raises(NotFittedError):
        forest.score(case.X, case.target())


@every_forest
def test_set_params_leaves_a_fit_alone(forest_class):
    case = make_case(forest_class)
    forest = case.fit()
    before = estimate(forest, case.X, True), forest.get_forest_weights(case.X).toarray()
    forest.set_params(n_estimators=2, refine=False, max_samples=0.1, honest=False, ci_group_size=1)
    forest = pickle.loads(pickle.dumps(forest))
    assert_array_equal(estimate(forest, case.X, True), before[0])
    assert_array_equal(forest.get_forest_weights(case.X).toarray(), before[1])


@every_forest
def test_pipeline_with_sparse_one_hot_columns(forest_class):
    case = make_case(forest_class)
    frame = pd.DataFrame({"x": case.X[:, 0], "city": (case.X[:, 1] * 20).astype(int).astype(str)})
    encoder = make_column_transformer(
        (OneHotEncoder(), ["city"]), remainder="passthrough", sparse_threshold=1
    )
    pipeline = make_pipeline(encoder, case.make()).fit(frame, case.target())
    dense = encoder.transform(frame).toarray()
    direct = case.with_data(X=dense).fit()
    assert_array_equal(pipeline.predict(frame), direct.predict(dense))
    assert pipeline.score(frame, case.target()) == direct.score(dense, case.y, **case.keywords)


@every_forest
def test_routing_needs_no_requests(forest_class):
    rows = np.arange(300)
    case = make_case(forest_class).with_data(sample_weight=1 + rows % 3, clusters=rows)
    forest, folds = case.make(refine=False), [(rows[:200], rows[200:])]
    packed = cross_validate(forest, case.X, case.target(), cv=folds, error_score="raise")
    with config_context(enable_metadata_routing=True):
        routed = cross_validate(
            forest, case.X, case.y, cv=folds, params=case.keywords, error_score="raise"
        )
        pipeline = make_pipeline(FunctionTransformer(), forest).fit(case.X, case.y, **case.keywords)
        with_std = estimate(pipeline, case.X, return_std=True)
        score = pipeline.score(case.X, case.y, **case.keywords)
    assert_allclose(routed["test_score"], packed["test_score"])
    assert_array_equal(with_std, estimate(case.fit(refine=False), case.X, return_std=True))
    assert score == pytest.approx(forest.score(case.X, case.target()))
