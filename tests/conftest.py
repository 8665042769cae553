import os

os.environ["MPLBACKEND"] = "agg"  # no test opens a window
