import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    KFold,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_grf import (
    CausalForestRegressor,
    CausalSurvivalForest,
    InstrumentalForest,
    LinearModelForest,
    MultiArmCausalForest,
    cross_fit,
    make_target,
)
from sklearn_grf.metrics import IVLossScorer, OOBScorer, RATEScorer, RLossScorer

N = 600
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 2))
EFFECT = 4.0 * (X[:, 0] > 0)
W = rng.integers(2, size=N)
NOISE = rng.normal(size=N) / 2
Y = (W - 0.5) * EFFECT + NOISE
KNOWN = {"treatment": W, "outcome_hat": np.zeros(N), "treatment_hat": np.full(N, 0.5)}
TARGET = make_target(Y, **KNOWN)
CLUSTERS = np.char.add("c", (np.arange(N) % 100).astype(str))
SMALL = {"n_estimators": 40, "refine": False, "random_state": 0}
FOREST = CausalForestRegressor(**SMALL)
# The first candidate cannot split, so a search that falls back on it fails these tests.
GRID = {"min_samples_leaf": [1000, 5]}
PIPELINE = Pipeline([("scale", StandardScaler()), ("inner", Pipeline([("forest", FOREST)]))])
PIPELINE_GRID = {"inner__forest__min_samples_leaf": [1000, 5]}
HALVING = {"min_resources": 300, "factor": 2, "random_state": 0}
SEARCHES = [
    (GridSearchCV, {}),
    (RandomizedSearchCV, {"n_iter": 2, "random_state": 0}),
    (HalvingGridSearchCV, HALVING),
    (HalvingRandomSearchCV, HALVING | {"n_candidates": 2}),
]
SCORERS = [None, RLossScorer(), RATEScorer(), OOBScorer()]


@pytest.fixture(params=[False, True], ids=["routing_off", "routing_on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def chose_small_leaves(search):
    scores = search.cv_results_["mean_test_score"]
    return np.isfinite(scores).all() and list(search.best_params_.values()) == [5]


@pytest.mark.parametrize("scoring", SCORERS)
@pytest.mark.parametrize(("kind", "options"), SEARCHES)
def test_searches_tune_a_pipeline(kind, options, scoring, routing):
    search = kind(PIPELINE, PIPELINE_GRID, scoring=scoring, cv=2, **options)
    assert chose_small_leaves(search.fit(X, TARGET))


def test_several_scorers_in_two_processes(routing):
    scoring = {"r_loss": RLossScorer(), "rate": RATEScorer(), "oob": OOBScorer()}
    search = GridSearchCV(PIPELINE, PIPELINE_GRID, scoring=scoring, refit="r_loss", cv=2)
    serial = search.fit(X, TARGET).cv_results_
    parallel = search.set_params(n_jobs=2).fit(X, TARGET).cv_results_
    for name in scoring:
        assert parallel[f"rank_test_{name}"].tolist() == [2, 1]
        assert_allclose(parallel[f"mean_test_{name}"], serial[f"mean_test_{name}"])


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("scoring", [None, RLossScorer()])
def test_a_treatment_keyword_tunes_or_stops_with_advice(scoring, n_jobs, routing):
    search = GridSearchCV(FOREST, GRID, scoring=scoring, cv=2, n_jobs=n_jobs)
    if routing:
        assert chose_small_leaves(search.fit(X, Y, treatment=W))
    else:
        with pytest.raises(ValueError, match=r"search.fit\(X, make_target\(y, treatment="):
            search.fit(X, Y, treatment=W)


def test_a_direct_score_raises():
    with pytest.raises(ValueError, match="no treatment"):
        clone(FOREST).fit(X, TARGET).score(X, Y)


@pytest.mark.parametrize("scoring", [None, {"score": RLossScorer()}])
def test_keyword_weights_are_never_dropped_from_the_score(scoring, routing):
    weights = 1 + 2 * EFFECT
    search = GridSearchCV(FOREST, GRID, scoring=scoring, refit=False, cv=2)
    expected = search.fit(X, make_target(TARGET, sample_weight=weights)).cv_results_
    try:
        search.fit(X, TARGET, sample_weight=weights)
    except ValueError as error:  # older searches give the weights to fit alone
        if routing or "no sample_weight" not in str(error):
            raise
    else:
        assert_allclose(search.cv_results_["mean_test_score"], expected["mean_test_score"])


@pytest.mark.parametrize("scoring", SCORERS[:3])
def test_folds_must_not_cut_through_clusters(scoring, routing):
    target = make_target(TARGET, clusters=CLUSTERS)
    search = GridSearchCV(PIPELINE, PIPELINE_GRID, scoring=scoring, return_train_score=True)
    with pytest.raises(ValueError, match="GroupKFold"):
        search.set_params(cv=KFold(2)).fit(X, target)
    search.set_params(cv=GroupKFold(2)).fit(X, target, groups=CLUSTERS)
    assert chose_small_leaves(search)
    assert np.isfinite(search.cv_results_["mean_train_score"]).all()


def test_keyword_clusters_are_checked_too(routing):
    with pytest.raises(ValueError, match="GroupKFold" if routing else "no clusters"):
        GridSearchCV(FOREST, GRID, cv=2).fit(X, TARGET, clusters=CLUSTERS)


@pytest.mark.parametrize("scoring", SCORERS[:3])
def test_nested_search(scoring, routing):
    search = GridSearchCV(PIPELINE, PIPELINE_GRID, scoring=scoring, cv=2)
    # scikit-learn 1.6 routes no keywords to the default score of a Pipeline or a search.
    y, params = (Y, KNOWN) if routing and scoring else (TARGET, None)
    result = cross_validate(
        search, X, y, scoring=scoring, params=params, cv=2, return_estimator=True
    )
    assert all(map(chose_small_leaves, result["estimator"]))
    expected = (scoring or type(search).score)(result["estimator"][0], X[:300], TARGET[:300])
    assert result["test_score"][0] == pytest.approx(expected)


@pytest.mark.parametrize("scoring", SCORERS[:3])
def test_permutation_importance_finds_the_modifier(scoring, routing):
    model = clone(PIPELINE).fit(X[:300], TARGET[:300])
    result = permutation_importance(
        model, X[300:], TARGET[300:], scoring=scoring, n_repeats=2, n_jobs=2, random_state=0
    )
    modifier, noise = result.importances_mean
    assert modifier > 3 * abs(noise)


def test_out_of_bag_search_needs_shared_residuals():
    rows = np.arange(N)
    search = GridSearchCV(FOREST, GRID, scoring=OOBScorer(), cv=[(rows, rows)])
    assert chose_small_leaves(search.fit(X, Y, treatment=W))
    assert search.best_score_ == search.best_estimator_.oob_score_
    search.set_params(estimator=clone(FOREST).set_params(random_state=None))
    with pytest.raises(ValueError, match="same residuals"):
        search.fit(X, Y, treatment=W)


def family():
    arms = np.array(["none", "a", "b"])[np.arange(N) % 3]
    taken, doses = W * (NOISE > -0.7), np.c_[W, np.arange(N) % 4]
    time, censoring = 1 + W * EFFECT + abs(NOISE), np.linspace(2, 30, N)[np.argsort(X[:, 1])]
    two_outcomes = np.c_[(arms == "a") * EFFECT + NOISE, NOISE[::-1]]
    survival = {"treatment": W, "event": time <= censoring, "horizon": 5.5}
    return [
        (
            InstrumentalForest(**SMALL),
            taken * EFFECT + NOISE,
            {"treatment": taken, "instrument": W},
        ),
        (MultiArmCausalForest(**SMALL), two_outcomes, {"treatment": arms, "control": "none"}),
        (LinearModelForest(**SMALL), Y, {"treatment": doses}),
        (CausalSurvivalForest(horizon=5.5, **SMALL), np.minimum(time, censoring), survival),
    ]


@pytest.mark.parametrize(("forest", "y", "keywords"), family())
def test_every_causal_forest_can_be_tuned(forest, y, keywords):
    target = cross_fit(X, y, outcome_estimator=LinearRegression(), random_state=0, **keywords)
    loss = IVLossScorer if "instrument" in keywords else RLossScorer
    scoring = {"loss": loss(), "plain": loss(debias=False), "rate": RATEScorer()}
    results = GridSearchCV(forest, GRID, scoring=scoring, refit=False, cv=2).fit(X, target)
    for name in scoring:
        assert results.cv_results_[f"rank_test_{name}"].tolist() == [2, 1]
