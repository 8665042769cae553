"""Averages, projections and tests for fitted causal forests."""
