"""Sphinx settings. Neither the build nor the pages use the network."""

import re

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator
from sphinx_gallery.sorting import ExplicitOrder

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
# Some file systems cannot tell this class from the function `summary`.
autosummary_filename_map = {"sklearn_grf.inference.Summary": "sklearn_grf.inference.Summary-class"}
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False  # the class template lists them

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": ExplicitOrder(["plot_quick_start.py", "plot_drivers.py", "*"]),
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
html_math_renderer = "mathml"


def write_mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, whereas Sphinx's default has them download MathJax."""
    tex = re.sub(r"\\big\b", "", node.astext())  # a size that docutils does not know
    tex = re.sub(r"(\\(?:bar|hat|tilde) \w)_", r"{\1{}}_", tex)  # or it puts a subscript underneath
    translator.body.append(tex2mathml(tex, as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
