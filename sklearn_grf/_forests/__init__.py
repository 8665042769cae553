"""The estimators. Each declares what is particular to it; the bases run the rest."""
