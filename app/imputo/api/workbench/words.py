"""The pages' words for what the API names otherwise."""

import math
import re
from typing import Any

from imputo.errors import counted
from imputo.registry.records import Model
from imputo.reports.pages import number
from imputo.schema.variables import Kind, Role
from imputo.tables.cells import Cell, key_of

TYPES: dict[Kind, str] = {
    "number": "Number",
    "integer": "Whole number",
    "category": "Category",
    "ordinal": "Ordered category",
    "boolean": "Yes or no",
    "datetime": "Date or time",
    "text": "Free text",
}
ROLES: dict[Role, str] = {
    "fill": "Used and filled",
    "predictor": "Used, not filled",
    "ignore": "Left out",
    "group": "Groups the rows",
    "time": "Each row's time",
}
FORMATS = {
    "csv": "CSV",
    "xlsx": "Excel",
    "sav": "SPSS",
    "dta": "Stata",
    "parquet": "Parquet",
    "json": "JSON",
    "jsonl": "JSON Lines",
}
STATUSES = {
    "queued": "Waiting",
    "running": "Running",
    "succeeded": "Done",
    "failed": "Failed",
    "cancelled": "Cancelled",
}
BASELINES = {
    "mean": "the mean or the commonest value",
    "group-mean": "each group's mean or commonest value",
    "interpolation": "a straight line through time",
}
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars"}
_ONLY_READ = {"xls": "Excel", "sas": "SAS"}
_FOR_PROGRAMMERS = re.compile(r"\b(GET|POST|PUT|PATCH|DELETE) /|/docs\b|^With curl,")


def plain(message: str) -> str:
    """Names a field as the form does, and leaves out the sentences about routes, unless they are all there is."""
    message = re.sub(r"^rules\.(\d+):", lambda found: f"Rule {int(found[1]) + 1}:", message)
    message = re.sub(r"^columns\.(.+?)\.([a-z_]+):", r"Column \1, \2:", message)
    sentences = re.split(r"(?<=\.) ", message)
    return " ".join(sentence for sentence in sentences if not _FOR_PROGRAMMERS.search(sentence)) or message


def cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else key_of(cell)


def chance(certainty: float) -> str:
    """Rounded down, so that a fill never shows more certainty than its colour."""
    return f"{math.floor(100 * certainty + 1e-9)}%"


def tolerance(column: dict[str, Any]) -> str:
    if column["type"] == "integer" and column["tolerance"] < 1:
        return "A fill is right only if it is exact."
    unit = " days" if column["type"] == "datetime" else ""
    return f"A fill is right if it is within {number(column['tolerance'])}{unit} of the truth."


def model_name(model: Model) -> str:
    return f"{model.name}:{model.version}" if model.name else f"Model {model.id[:8]}"


def how_read(read_as: dict[str, Any]) -> str:
    facts = [(FORMATS | _ONLY_READ)[read_as["format"]]]
    if sheet := read_as.get("sheet"):
        facts.append(f"from the sheet “{sheet}”")
    if encoding := read_as.get("encoding"):
        facts.append(f"in {encoding.upper()}")
    if delimiter := read_as.get("delimiter"):
        facts.append(f"with {DELIMITERS.get(delimiter, f'“{delimiter}”')} between the cells")
    if skipped := read_as.get("skip_lines"):
        facts.append(f"below {counted(skipped, 'line')} of titles")
    if read_as.get("header") is False:
        facts.append("without a row of names")
    return ", ".join(facts)
