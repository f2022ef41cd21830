"""The form on a dataset's page as a job's request, and back.

A column's fields are named by its position, as in `role-3`, since its name may be anything. An empty field leaves the
matter to Imputo.
"""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from imputo.api.routes.models import NAME_PATTERN
from imputo.errors import InvalidInputError, quoted
from imputo.methods.catalogue import DEFAULT_METHOD
from imputo.registry.records import Dataset, Job
from imputo.schema.options import ColumnOptions
from imputo.tables.cells import key_of

Fields = Mapping[str, str]

_LISTS = ("gap_markers", "not_gaps", "order")
_SEARCHES = ("find_structure", "find_rules")


def checked_name(name: str) -> str:
    """Of a model or an alias."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInputError(
            f"{quoted(name)} cannot be a name. Use up to 100 letters, digits, dots and dashes, without spaces."
        )
    return name


def default_name(dataset: Dataset) -> str:
    """A pipeline that asks for the newest `visits` must not get what someone tried in the browser."""
    stem = re.sub(r"[^\w.]+", "-", PurePath(dataset.name or "").stem).strip("-.")[:80]
    return f"{stem or 'table'}-workbench"


def default_fields(dataset: Dataset) -> dict[str, str]:
    return {"name": default_name(dataset), f"compare-{DEFAULT_METHOD}": "true"} | dict.fromkeys(_SEARCHES, "true")


def _column_options(dataset: Dataset, fields: Fields) -> dict[str, dict[str, Any]]:
    declared: dict[str, dict[str, Any]] = {}
    for position, column in enumerate(dataset.columns):
        for option in ColumnOptions.model_fields:
            if text := fields.get(f"{option}-{position}", "").strip():
                listed = [part.strip() for part in text.split(";" if ";" in text else ",") if part.strip()]
                declared.setdefault(column["name"], {})[option] = listed if option in _LISTS else text
    return declared


def detailed_columns(dataset: Dataset, fields: Fields) -> set[str]:
    """Those with a setting beyond their type and role, which the form shows unfolded."""
    return {name for name, options in _column_options(dataset, fields).items() if options.keys() - {"type", "role"}}


def _learning(dataset: Dataset, fields: Fields) -> dict[str, Any]:
    rules = [line.strip() for line in fields.get("rules", "").splitlines() if line.strip()]
    searches = {search: search in fields for search in _SEARCHES}
    return {"dataset": dataset.id, "columns": _column_options(dataset, fields), "rules": rules or None} | searches


def _with_effort(method: str, fields: Fields) -> dict[str, Any]:
    has_effort = method == DEFAULT_METHOD and fields.get("effort")
    return {"method": method, "options": {"effort": fields["effort"]} if has_effort else {}}


def train_request(dataset: Dataset, fields: Fields) -> dict[str, Any]:
    name = checked_name(fields.get("name", "").strip() or default_name(dataset))
    return _learning(dataset, fields) | _with_effort(fields.get("method") or DEFAULT_METHOD, fields) | {"name": name}


def evaluate_request(dataset: Dataset, fields: Fields) -> dict[str, Any]:
    ticked = [name.removeprefix("compare-") for name in fields if name.startswith("compare-")]
    methods = [_with_effort(method, fields) for method in ticked]
    return _learning(dataset, fields) | {"kind": "evaluate", "options": {"methods": methods}}


def _field_text(value: Any) -> str:
    if not isinstance(value, list):
        return key_of(value)
    parts = list(map(key_of, value))
    return "; ".join(parts) + ";" if any("," in part for part in parts) else ", ".join(parts)


def fields_of(job: Job, dataset: Dataset) -> dict[str, str]:
    """The form as it would have been filled in for this train or evaluate job."""
    asked, fields = job.request, default_fields(dataset)
    for position, column in enumerate(dataset.columns):
        for option, value in asked.get("columns", {}).get(column["name"], {}).items():
            fields[f"{option}-{position}"] = _field_text(value)
    for search in _SEARCHES:
        if not asked.get(search, True):
            del fields[search]
    rules = asked.get("rules") or []
    fields["rules"] = "\n".join(
        rule if isinstance(rule, str) else "if {if} then {then}".format(**rule) for rule in rules
    )
    return fields | {"method": job.method or "", "effort": asked.get("options", {}).get("effort", "")}
