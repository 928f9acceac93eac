"""The docstring of every public name, and of its public methods, agrees with the signature."""

import dataclasses
import importlib
import inspect
from functools import cached_property
from importlib.util import find_spec
from types import FunctionType

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

MODULES = [
    "mmspace",
    "mmspace.datasets",
    "mmspace.estimators",
    "mmspace.plot",
    "mmspace.studies",
    "mmspace.testing",
    pytest.param("mmspace.torch", marks=pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")),
]

# These are numpydoc's codes.
SECTIONS = {"GL06", "GL07", "GL08", "SS01"}  # A summary, then known sections in their order.
PARAMETERS = {"PR01", "PR02", "PR03", "PR04", "PR07", "PR10"}  # All and only, in order, typed and described.
RETURNS = {"RT01", "RT03"}


def public_objects(module_name):
    module = importlib.import_module(module_name)
    objects = {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}
    return {path: item for path, item in objects.items() if not inspect.ismodule(item)}


def lineage(cls):
    """A class and its bases, as far as mmspace defines them."""
    return [owner for owner in cls.__mro__ if owner.__module__.partition(".")[0] == "mmspace"]


def public_members(cls):
    """The owner, the name and the value of each method and property that mmspace gives to a class."""
    kinds = FunctionType | property | cached_property | classmethod | staticmethod
    for owner in lineage(cls):
        for name, member in vars(owner).items():
            if (name == "__call__" or not name.startswith("_")) and isinstance(member, kinds):
                yield owner, name, getattr(owner, name)


def sections_of(item):
    return NumpyDocString(inspect.getdoc(item) or "")


def listed_attributes(cls):
    """The names that have a type and a description under Attributes, in a class or in its bases."""
    entries = [entry for owner in lineage(cls) for entry in sections_of(owner)["Attributes"]]
    return {name for entry in entries if entry.type and entry.desc for name in entry.name.split(", ")}


def result_fields(item):
    """The public fields of a record that users receive and do not build. Otherwise None."""
    if not inspect.isclass(item) or sections_of(item)["Parameters"]:
        return None
    if dataclasses.is_dataclass(item):
        return [field.name for field in dataclasses.fields(item) if not field.name.startswith("_")]
    return getattr(item, "_fields", None)


def faults_of(path, codes):
    return [f"{path}: {message}" for code, message in validate(path)["errors"] if code in codes]


def faults_of_member(owner, name, member):
    path = f"{owner.__module__}.{owner.__qualname__}.{name}"
    if not callable(member):
        is_described = inspect.getdoc(member) or name in listed_attributes(owner)
        return [] if is_described else [f"{path} has no docstring, and is not under Attributes"]
    if member.__doc__ or not inspect.getdoc(member):
        return faults_of(path, SECTIONS | PARAMETERS | RETURNS)
    inherited = sections_of(member)["Parameters"]
    documented = [parameter for entry in inherited for parameter in entry.name.split(", ")]
    actual = [parameter for parameter in inspect.signature(member).parameters if parameter != "self"]
    return (
        [] if documented == actual else [f"{path} takes {actual}, and inherits a docstring for {documented}"]
    )


@pytest.mark.parametrize("module", MODULES)
def test_public_names_match_their_signatures(module):
    faults = []
    for path, item in public_objects(module).items():
        exempt = set() if result_fields(item) is None else {"PR01"}
        faults += faults_of(path, (SECTIONS | PARAMETERS | RETURNS) - exempt)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("module", MODULES)
def test_public_methods_match_their_signatures(module):
    classes = filter(inspect.isclass, public_objects(module).values())
    members = {(owner, name): member for cls in classes for owner, name, member in public_members(cls)}
    faults = [fault for key, member in members.items() for fault in faults_of_member(*key, member)]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("module", MODULES)
def test_results_list_their_fields(module):
    faults = []
    for path, item in public_objects(module).items():
        if missing := [name for name in result_fields(item) or () if name not in listed_attributes(item)]:
            faults.append(f"{path} gives no type and description of {missing} under Attributes")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("module", MODULES)
def test_public_names_have_related_names_and_examples(module):
    faults = [
        f"{path} has no {section}"
        for path, item in public_objects(module).items()
        for section in ("See Also", "Examples")
        if not sections_of(item)[section]
    ]
    assert not faults, "\n".join(faults)
