"""Displays for fitted forests. Drawing them needs matplotlib."""

from ._calibration import EffectCalibrationDisplay
from ._curve import EffectCurveDisplay
from ._distribution import EffectDistributionDisplay
from ._overlap import OverlapDisplay
from ._toc import TOCDisplay
from ._weights import ForestWeightsDisplay

__all__ = [
    "EffectCalibrationDisplay",
    "EffectCurveDisplay",
    "EffectDistributionDisplay",
    "ForestWeightsDisplay",
    "OverlapDisplay",
    "TOCDisplay",
]
