import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from sklearn_grf._unwrap import find_forest, transform_features
from sklearn_grf.inference import average_treatment_effect

X = np.random.default_rng(0).random((30, 2))


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        make_pipeline(Ridge()),
        make_pipeline(
            "passthrough", StandardScaler(), make_pipeline(PolynomialFeatures(), Ridge())
        ),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 2]}),
        make_pipeline(StandardScaler(), GridSearchCV(Ridge(), {"alpha": [1, 2]})),
    ],
)
def test_last_step_on_transformed_features_is_the_model(model):
    model.fit(X, X[:, 0])
    for wrapper in model, FrozenEstimator(model):
        assert isinstance(find_forest(wrapper), Ridge)
        assert_allclose(
            find_forest(wrapper).predict(transform_features(wrapper, X)), model.predict(X)
        )


def test_models_without_a_causal_forest_are_refused():
    with pytest.raises(NotFittedError, match="refit=True"):
        find_forest(GridSearchCV(Ridge(), {"alpha": [1]}, refit=False).fit(X, X[:, 0]))
    with pytest.raises(TypeError, match="got Ridge"):
        average_treatment_effect(make_pipeline(Ridge()).fit(X, X[:, 0]))
