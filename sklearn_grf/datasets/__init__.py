"""Simulated data with known effects."""

from ._drivers import make_drivers

__all__ = ["make_drivers"]
