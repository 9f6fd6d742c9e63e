"""One module for each data type. Its `WORKLOADS`, mixes and weights, join the `types` suite."""

from importlib import import_module
from pkgutil import iter_modules

from ..workloads import Mix, Weight

FAMILIES: dict[str, tuple[Mix | Weight, ...]] = {
    module.name: import_module(f"{__name__}.{module.name}").WORKLOADS
    for module in iter_modules(__path__)
}
