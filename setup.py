"""Build the Cython engine. All other metadata is in pyproject.toml."""

import os
import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# No fused multiply-add, so that every platform rounds alike.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]
if sys.platform != "win32":
    FLAGS.append("-Wno-address-of-packed-member")  # nodes keep their integers 4-byte aligned

setup(
    ext_modules=cythonize(
        [Extension("*", ["sklearn_grf/_tree/*.pyx"], extra_compile_args=FLAGS)],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
