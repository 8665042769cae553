"""Imports run one way, and use only scikit-learn's public names."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "sklearn_grf"
# From the bottom up. A module imports from its own layer and those before it.
LAYERS = [
    {"_typing"},
    {"_tree", "datasets"},
    {"core"},  # every other module and package
    {"_forests"},
    {"inference", "metrics", "_cross_fit"},
    {"plot"},
    {"__init__"},
]


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


def imports_of(path):
    """Yield the full name of everything that a module imports."""
    package = name_of(path).rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


IMPORTS = {name_of(path): set(imports_of(path)) for path in sorted(PACKAGE.rglob("*.py"))}
MODULES = set(IMPORTS) | {name_of(path) for path in PACKAGE.rglob("*.pyx")}


def module_of(name):
    parent = name.rpartition(".")[0]
    candidates = (name, f"{name}.__init__", parent, f"{parent}.__init__")
    return next(candidate for candidate in candidates if candidate in MODULES)


GRAPH = {
    module: {module_of(name) for name in names if name.split(".")[0] == PACKAGE.name}
    for module, names in IMPORTS.items()
}


def layer_of(module):
    ranks = {name: rank for rank, names in enumerate(LAYERS) for name in names}
    return ranks.get(module.split(".")[1], ranks["core"])


def test_modules_import_from_no_higher_layer():
    edges = [(module, target) for module, targets in GRAPH.items() for target in targets]
    assert ("sklearn_grf._growth", "sklearn_grf._tree._grow") in edges
    assert [edge for edge in edges if layer_of(edge[0]) < layer_of(edge[1])] == []


def test_imports_have_no_cycle():
    order = list(TopologicalSorter(GRAPH).static_order())  # raises CycleError
    assert set(order) >= set(IMPORTS)


def test_nothing_private_comes_from_scikit_learn():
    names = {name for names in IMPORTS.values() for name in names if name.startswith("sklearn.")}
    assert "sklearn.base.BaseEstimator" in names
    assert [name for name in names if "._" in name] == []


def parts_that_import(library):
    return {
        module.split(".")[1]
        for module, names in IMPORTS.items()
        if any(name.split(".")[0] == library for name in names)
    }


def test_the_engine_knows_no_scikit_learn():
    assert "_tree" not in parts_that_import("sklearn")


def test_optional_libraries_stay_optional():
    assert parts_that_import("matplotlib") == {"plot"}
    assert not parts_that_import("dask") | parts_that_import("distributed")
