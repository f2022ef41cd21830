"""The examples in /docs, which run one after the other as they stand."""

from typing import Any

from imputo.example import example_rows

DATASET: dict[str, Any] = {"name": "patients", "rows": example_rows(60)}
JOB: dict[str, Any] = {
    "dataset": "patients",
    "name": "patients",
    "columns": {"bmi": {"min": 10, "max": 80, "tolerance": 2}},
}
JOBS: dict[str, Any] = {
    "train": {"summary": "Train a model", "value": JOB},
    "impute": {
        "summary": "Fill a dataset",
        "value": {"kind": "impute", "dataset": "patients", "model": "patients", "format": "csv", "certainty": True},
    },
    "evaluate": {
        "summary": "Compare methods",
        "value": {
            "kind": "evaluate",
            "dataset": "patients",
            "options": {"methods": [{"method": "auto", "options": {"effort": "fast"}}], "repeats": 2},
        },
    },
}
IMPUTE: dict[str, Any] = {
    "model": "patients",
    "rows": [{"id": "a7", "age": 50, "waist": 101.5, "bmi": None, "systolic": 148, "smoker": None}],
    "draws": 2,
    "seed": 0,
}
POOL: dict[str, Any] = {"estimates": [26.1, 26.5, 25.9], "variances": [0.8, 0.9, 0.7], "df_complete": 59}
