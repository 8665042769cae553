import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from sklearn_grf._features import FeatureEncoding
from sklearn_grf._nuisance import cross_fit_predict

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
Y = X[:, 0] + rng.normal(size=200)
W = 1.0 * (Y > 0)
CLUSTERS = np.arange(200) // 5


def predict(model, target, features=X, kind="mean", **options):
    encoding = FeatureEncoding.fit(features, "from_dtype")
    defaults = {"cv": 5, "weights": None, "clusters": None, "strata": None, "seed": 0, "n_jobs": 1}
    target = target.reshape(len(target), -1) if kind == "mean" else target
    encoded, options = encoding.transform(features), defaults | options
    return cross_fit_predict(
        model, features, encoded, encoding, target, kind=kind, name="outcome_estimator", **options
    )


def test_agrees_with_cross_val_predict():
    both, cv = np.c_[Y, W], KFold(4)
    assert_allclose(predict(Ridge(), both, cv=cv), cross_val_predict(Ridge(), X, both, cv=cv))
    expected = cross_val_predict(LogisticRegression(), X, W, cv=cv, method="predict_proba")
    assert_allclose(predict(LogisticRegression(), W, cv=cv), expected[:, 1:])


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
def test_no_row_is_predicted_from_its_cluster(cv):
    twins, outcome = X[CLUSTERS], Y[CLUSTERS]
    nearest = predict(KNeighborsRegressor(1), outcome, twins, cv=cv, clusters=CLUSTERS)
    assert (nearest[:, 0] != outcome).all()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        DummyRegressor(),
        make_pipeline(StandardScaler(), make_pipeline(DummyRegressor())),
        GridSearchCV(make_pipeline(DummyRegressor()), {}, cv=2),
        KNeighborsRegressor(150),
    ],
)
def test_weights_reach_the_model(model, routing):
    weights = 1 + 8 * W
    with config_context(enable_metadata_routing=routing):
        means = predict(model, W, weights=weights)
    assert means.mean() == pytest.approx(np.average(W, weights=weights), abs=0.03)


def test_zero_weights_drop_rows_and_units_do_not_matter():
    weights, kept = (1 + W) * (np.arange(200) % 5 > 0), np.arange(200) % 5 > 0
    dropped = predict(Ridge(), Y[kept], X[kept], weights=weights[kept])
    assert_allclose(predict(Ridge(), Y, weights=1e-12 * weights)[kept], dropped)


@pytest.mark.parametrize("model", [DummyClassifier(), DummyRegressor()])
@pytest.mark.parametrize("clusters", [None, CLUSTERS])
def test_a_rare_arm_is_in_every_training_fold(model, clusters):
    arms = W.astype(int)
    arms[[3, 77]] = 2
    for seed in range(10):
        shares = predict(model, arms, kind="arms", strata=arms, clusters=clusters, cv=2, seed=seed)
        assert_allclose(shares[:, 2], 0.01)
        assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        HistGradientBoostingRegressor(learning_rate=1, max_iter=3),
        make_pipeline(
            FunctionTransformer(lambda X: X[["city"]]), OneHotEncoder(), LinearRegression()
        ),
    ],
)
def test_strings_and_missing_values(model, library):
    city = np.arange(200) % 3
    columns = {"x": np.where(W, np.nan, Y), "city": np.array(list("abc"))[city].tolist()}
    outcome = 1.0 * (city == 1)
    assert_allclose(predict(model, outcome, library.DataFrame(columns))[:, 0], outcome, atol=1e-5)


def test_the_seed_fixes_unseeded_models_and_leaves_them_unfitted():
    model = RandomForestRegressor(3)
    assert_array_equal(predict(model, Y), predict(model, Y, n_jobs=2))
    assert model.random_state is None
    assert not hasattr(model, "estimators_")


@pytest.mark.filterwarnings("ignore:The groups parameter")
@pytest.mark.parametrize(
    ("model", "target", "options", "message"),
    [
        (FrozenEstimator(Ridge().fit(X, Y)), Y, {}, "outcome_hat"),
        (LinearSVC(), W, {}, "without predict_proba"),
        (LogisticRegression(), Y, {}, "Use a regressor"),
        (LogisticRegression(), np.eye(200)[0], {}, "1 of 200 rows"),
        (Ridge(), Y, {"cv": ShuffleSplit(random_state=0)}, "exactly once"),
        (Ridge(), Y, {"cv": KFold(3), "clusters": CLUSTERS}, "GroupKFold"),
        (Ridge(), Y, {"clusters": CLUSTERS % 3}, "clusters with weight, which is 3"),
    ],
)
def test_unusable_models_and_folds_are_refused(model, target, options, message):
    with pytest.raises(ValueError, match=message):
        predict(model, target, **options)
