"""The examples in docstrings print what they show."""

import doctest
import inspect
from importlib import import_module
from pkgutil import walk_packages

import pytest

import sklearn_grf


def find_examples():
    # Public things give the public package as their module, so doctest's own search skips them.
    finder, found = doctest.DocTestFinder(), {}
    for _, name, _ in walk_packages(sklearn_grf.__path__, "sklearn_grf."):
        module = import_module(name)
        for member in (module, *vars(module).values()):
            is_code = inspect.isclass(member) or inspect.isfunction(member)
            if member is module or (is_code and member.__module__.startswith("sklearn_grf")):
                tests = finder.find(member, globs={member.__name__: member})
                found |= {test.docstring: test for test in tests if test.examples}
    return sorted(found.values(), key=lambda test: test.name)


EXAMPLES = find_examples()


def test_the_examples_are_found():
    assert any("CausalForestRegressor" in test.name for test in EXAMPLES)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda test: test.name)
def test_example(example):
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, out=report.append).failed, "".join(report)
