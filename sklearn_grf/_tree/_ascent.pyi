from .._typing import Floats, Ints

class Ascent:
    coefficients: Floats
    gradient: Floats
    inclusion: Floats
    def __init__(
        self,
        gram: Floats,
        cross: Floats,
        groups: Ints,
        eigenvalues: Floats,
        eigenvectors: Floats,
        grid: Floats,
        n_features: int,
    ) -> None: ...
    def sweep(self, noise: float, priors: Floats) -> Floats: ...
