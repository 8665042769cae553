import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_grf import CausalForestRegressor, InstrumentalForest, cross_fit, make_target
from sklearn_grf.metrics import IVLossScorer, OOBScorer, RATEScorer, RLossScorer, r_loss, rate_score

N = 2000
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 2))
EFFECT = 1 + X[:, 0]
W = rng.integers(2, size=N)
Y = (W - 0.5) * EFFECT + rng.normal(size=N)
KNOWN = {"treatment": W, "outcome_hat": 0, "treatment_hat": 0.5}
TARGET = make_target(Y, **KNOWN)
TRAIN, TEST = slice(500), slice(500, None)


class Line(BaseEstimator):
    def __init__(self, intercept, slope=0):
        self.intercept, self.slope = intercept, slope

    def predict(self, X):
        return self.intercept + self.slope * X[:, 0]


def test_r_loss_is_the_weighted_squared_residual():
    weights = 1 + 8 * (EFFECT > 1)
    expected = np.average((Y - (W - 0.5) * EFFECT) ** 2, weights=weights)
    assert r_loss(Y, EFFECT, sample_weight=weights, **KNOWN) == pytest.approx(expected)
    score = RLossScorer(debias=False)(Line(1, 1), X, TARGET, sample_weight=weights)
    assert score == pytest.approx(-expected)


def test_r_loss_of_several_arms():
    arms, effects = np.arange(N) % 3, np.c_[EFFECT, -EFFECT]
    expected = np.mean((Y - ((np.eye(3)[arms, 1:] - 1 / 3) * effects).sum(axis=1)) ** 2)
    loss = r_loss(Y, effects, treatment=arms, outcome_hat=0, treatment_hat=[1 / 3] * 3)
    assert loss == pytest.approx(expected)


def test_rate_score_is_the_area_under_the_toc():
    constant = np.mean(Y * (4 * W - 2))
    scores = (constant + (4 * W - 2) * (Y - (W - 0.5) * constant))[np.argsort(-EFFECT)]
    top = np.arange(1, N + 1)
    toc = np.cumsum(scores) / top - scores.mean()
    assert rate_score(TARGET, EFFECT) == pytest.approx(toc.mean())
    assert rate_score(TARGET, EFFECT, weighting="qini") == pytest.approx(np.mean(toc * top / N))
    assert RATEScorer()(Line(-7, 100), X, TARGET) == pytest.approx(toc.mean())


@pytest.mark.parametrize("flip", [False, True])
def test_iv_loss_finds_the_effect_under_confounding(flip):
    generator = np.random.default_rng(1)
    hidden, z = generator.normal(size=N), generator.integers(2, size=N)
    dose = 2 * z + hidden
    hats = {"outcome_hat": 1, "treatment_hat": 1, "instrument_hat": 0.5}
    target = make_target(dose + 3 * hidden, treatment=dose, instrument=z ^ flip, **hats)
    scores = [IVLossScorer(debias=False)(Line(effect), X, target) for effect in range(-1, 5)]
    assert np.argmax(scores) - 1 == 1
    forest = InstrumentalForest(20, refine=False, random_state=0).fit(X[TRAIN], target[TRAIN])
    assert forest.score(X, target) == IVLossScorer(debias=False)(forest, X, target)
    with pytest.raises(ValueError, match="Use IVLossScorer"):
        RLossScorer()(forest, X, target)


@pytest.mark.filterwarnings("ignore:Too few trees")
def test_debiasing_makes_a_small_forest_score_like_a_large_one():
    def score(n_trees, seed, debias):
        forest = CausalForestRegressor(n_trees, refine=False, random_state=seed)
        forest.fit(X[TRAIN], TARGET[TRAIN])
        return RLossScorer(debias)(forest, X[TEST], TARGET[TEST])

    plain, debiased = (
        score(1000, 0, debias) - np.mean([score(10, seed, debias) for seed in range(30)])
        for debias in (False, True)
    )
    assert abs(debiased) < 0.5 * plain


def test_residuals_do_not_depend_on_the_candidate_or_its_pipeline():
    target = make_target(Y + 3 * X[:, 1], treatment=W)
    implied = []
    for columns, leaf in (([0, 1], 5), ([0], 50)):
        forest = CausalForestRegressor(20, min_samples_leaf=leaf, refine=False, random_state=leaf)
        model = make_pipeline(FunctionTransformer(lambda X, c=columns: X[:, c]), forest)
        model.fit(X[TRAIN], target[TRAIN])
        forest.predict = lambda X: X[:, 0]
        implied.append(RLossScorer(debias=False)(model, X[:300], target[:300]))
    assert implied[0] == implied[1]


def test_oob_scorer_reads_through_a_pipeline():
    model = make_pipeline(CausalForestRegressor(50, random_state=0)).fit(X[TRAIN], TARGET[TRAIN])
    assert OOBScorer()(model, X, TARGET) == model[-1].oob_score_


def test_cross_fit_adds_out_of_fold_predictions_and_keeps_known_ones():
    labels, cv = np.array(["placebo", "drug"])[W], KFold(3)
    options = {"treatment": labels, "control": "placebo", "outcome_estimator": LinearRegression()}
    target = cross_fit(X, Y, treatment_estimator=LogisticRegression(), cv=cv, **options)
    assert_allclose(target["outcome_hat"], cross_val_predict(LinearRegression(), X, Y, cv=cv))
    expected = cross_val_predict(LogisticRegression(), X, W, cv=cv, method="predict_proba")
    assert_allclose(target["treatment_hat"], expected[:, 1])
    forest = CausalForestRegressor(50, refine=False, random_state=0).fit(X, target)
    assert_array_equal(forest.treatment_hat_, target["treatment_hat"])
    assert forest.oob_prediction_.mean() == pytest.approx(1, abs=0.2)
    assert_array_equal(cross_fit(X, Y, treatment_hat=0.4, **options)["treatment_hat"], 0.4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: r_loss(Y, EFFECT, treatment=W), "outcome_hat and treatment_hat"),
        (lambda: r_loss(TARGET, EFFECT[:5]), "shape"),
        (lambda: r_loss(TARGET, EFFECT * np.nan), "2,000 of 2,000 rows"),
        (lambda: rate_score(Y, EFFECT, **(KNOWN | {"treatment_hat": W})), "overlap"),
        (lambda: RLossScorer()(Line(1), X, TARGET), "debias=False"),
        (lambda: IVLossScorer(debias=False)(Line(1), X, TARGET), "needs an instrument"),
        (lambda: RATEScorer()(Line(1), X, Y), "make_target"),
        (lambda: cross_fit(X, Y), "treatment is required"),
        (lambda: cross_fit(X, TARGET, horizon=1), "event and horizon"),
        (lambda: cross_fit(X, TARGET, instrument_estimator=Line(1)), "does not apply"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
