"""One module for each family of commands. A module here that defines `FAMILY` joins every run."""

from importlib import import_module
from pkgutil import iter_modules

from harness.grammar import Family

FAMILIES: dict[str, Family] = {
    module.name: import_module(f"{__name__}.{module.name}").FAMILY
    for module in iter_modules(__path__)
}
