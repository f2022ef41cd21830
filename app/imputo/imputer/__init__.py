"""A fitted model of a table: fit, impute, save, load."""

from imputo.imputer.fitting import fit
from imputo.imputer.model import Imputer
from imputo.imputer.options import FillOptions
from imputo.imputer.result import Result

__all__ = ["FillOptions", "Imputer", "Result", "fit"]
