"""Sphinx settings. The build uses no network; browsers fetch MathJax for the formulas."""

import sklearn_grf

project = "sklearn_grf"
copyright = "the sklearn_grf developers, BSD-3-Clause"
release = sklearn_grf.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "myst_parser",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give types in users' terms
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False  # the class template lists them

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "sklearn_grf"
html_static_path = ["_static"]
html_css_files = ["layout.css"]
html_sidebars: dict[str, list[str]] = {"quick_start": []}
html_show_sourcelink = False
html_theme_options = {"navbar_align": "left", "show_toc_level": 2}
