"""Libraries whose private methods Talweg overrides are pinned: a minor release may change them."""

import importlib
import inspect
import pkgutil
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import app
import worker
from benchmarks.harness.deployment import ROOT


def list_project_classes():
    for package in (app, worker):
        for module_info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module_info.name.endswith("__main__"):
                continue
            module = importlib.import_module(module_info.name)
            for _, cls in inspect.getmembers(module, inspect.isclass):
                if cls.__module__ == module_info.name:
                    yield cls


def list_overridden_packages(cls):
    """Yield the top-level package of each base class in which `cls` overrides a private method."""
    for name, member in vars(cls).items():
        is_private = name.startswith("_") and not name.endswith("_")
        # A method that a library generates, such as by a metaclass, has that library's module.
        if is_private and inspect.isfunction(member) and member.__module__ == cls.__module__:
            for base in cls.__mro__[1:]:
                if name in vars(base):
                    yield base.__module__.partition(".")[0]


@pytest.mark.slow
def test_libraries_with_overridden_private_methods_are_pinned_to_minor_version():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    specifiers = {item.name: item.specifier for item in map(Requirement, dependencies)}
    packages = set()
    for cls in list_project_classes():
        packages.update(list_overridden_packages(cls))
    libraries = {package.replace("_", "-") for package in packages - {"app", "worker"}}
    assert libraries >= {"kombu", "numba", "uvicorn"}
    for library in libraries:
        installed = Version(version(library))
        next_minor_version = f"{installed.major}.{installed.minor + 1}"
        assert next_minor_version not in specifiers[library], library
