"""The engine: arrays in, arrays out, without the GIL and without scikit-learn."""
