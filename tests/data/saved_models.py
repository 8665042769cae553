"""Save a tiny model of each forest, with its estimates, for tests/test_persistence.py.

Run `PYTHONPATH=tests python tests/data/saved_models.py`. Once a format is released its files stay
as they are, since they stand for the models that users hold.
"""

import pickle
import warnings
from pathlib import Path

from all_forests import FORESTS, estimate
from mixed_case import make_mixed_case

from sklearn_grf._persistence import FORMAT_VERSION

FOLDER = Path(__file__).with_suffix("") / f"format_{FORMAT_VERSION}"

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # so few trees leave some rows unserved
    FOLDER.mkdir(parents=True, exist_ok=True)
    for forest_class in FORESTS:
        case = make_mixed_case(forest_class, n_rows=120)
        forest, X = case.fit(n_estimators=12, min_samples_leaf=3), case.X[:10].copy()
        saved = pickle.dumps((forest, X, estimate(forest, X, return_std=True)), protocol=5)
        (FOLDER / f"{forest_class.__name__}.pickle").write_bytes(saved)
