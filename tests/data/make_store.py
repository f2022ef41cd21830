"""Writes the fixture of a store format: python -m tests.data.make_store NUMBER

Run it once for each format that is released, and never again for that number.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from imputo.example import example_rows
from tests.service import serving

METHODS = {"auto": {}, "ua-adv-mlp": {"cycles": 2}, "mcd-vae": {"epochs": 5}, "mean": {}}
COLUMNS = {"größe": {"type": "ordinal", "order": ["S", "M", "L"]}, "bmi": {"min": 10, "max": 80}}
BULK = {"kind": "impute", "dataset": "patients", "model": "auto@prod", "certainty": True, "format": "csv"}
ROWS = [
    {"age": 50, "waist": None, "seen": "20.03.2024"},
    {"bmi": 31.5, "smoker": "yes", "größe": "L"},
    {"insured": None},
]


def table():
    """Every type of column, in a dialect that the store has to remember."""
    lines = ["id;age;waist;bmi;smoker;seen;insured;größe"]
    for number, row in enumerate(example_rows(80)):
        cells = [str(row[name] or "").replace(".", ",") for name in ("id", "age", "waist", "bmi", "smoker")]
        cells.append(f"{13 + number % 15}.{1 + number % 12:02}.2024" if number % 9 else "")
        cells += [["true", "false", "true", ""][number % 4], ["S", "M", "L", "M", ""][number % 5]]
        lines.append(";".join(cells))
    return "\n".join(lines).encode()


def main(number):
    target = Path(__file__).parent / f"store-format-{number}"
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as server:
        dataset = server.post("/datasets?name=patients", content=table()).raise_for_status().json()["id"]
        for method, options in METHODS.items():
            server.model(dataset=dataset, name=method, method=method, options=options, columns=COLUMNS)
        server.put("/models/auto/aliases/prod").raise_for_status()
        expected = {"bulk": BULK, "bulk_job": server.finished(**BULK)["id"], "imputes": []}
        for model in (*METHODS, "auto@prod"):
            request = {"model": model, "rows": ROWS, "draws": 1, "seed": 0}
            answer = server.post("/impute", json=request).raise_for_status().json()
            expected["imputes"].append({"request": request, "answer": answer})
        assert server.stop() == 0
        with closing(sqlite3.connect(Path(folder) / "registry.db")) as registry:
            registry.execute("VACUUM")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder, target, ignore=shutil.ignore_patterns("log", "scratch"))
    target.with_suffix(".json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main(int(sys.argv[1]))
