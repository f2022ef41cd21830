"""Time and peak memory of registering a table of 50 columns, over HTTP: python -m benchmarks.tables [ROWS ...]

The table is made up: an identifier, a time to the second, 36 numbers, 6 counts and 6 categories, with a tenth of the
cells missing. Each upload gets a new server.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bulk import connected
from benchmarks.usage import measuring

PART_ROWS = 50_000


def parts(rows):
    random = np.random.default_rng(0)
    for start in range(0, rows, PART_ROWS):
        count = min(PART_ROWS, rows - start)
        table = pd.DataFrame(random.normal(0, 10, (count, 36)).round(3)).add_prefix("x")
        table["at"] = pd.to_datetime(1_700_000_000 + random.integers(0, 3 * 10**7, count), unit="s")
        for number in range(6):
            table[f"n{number}"] = pd.array(random.poisson(5, count), "Int64")
            table[f"c{number}"] = random.choice(["red", "green", "blue"], count)
        yield table.mask(random.random(table.shape) < 0.1).assign(id=[f"order-{start + n}" for n in range(count)])


def write(path, rows):
    if path.suffix == ".parquet":
        return pq.write_table(pa.concat_tables(map(pa.Table.from_pandas, parts(rows))), path)
    for number, table in enumerate(parts(rows)):
        if path.suffix == ".csv":
            table.to_csv(path, mode="a", header=not number, index=False)
        else:
            table.to_json(path, mode="a", orient="records", lines=True, date_format="iso")
    return None


def measure(rows, form):
    with tempfile.TemporaryDirectory() as name:
        write(source := Path(name) / f"table.{form}", rows)
        with connected(Path(name)) as (client, server):
            idle = server.memory_info().rss / 2**20
            with measuring(server) as figures:
                assert client.upload(source)["row_count"] == rows
        return {"file MB": source.stat().st_size / 2**20, "idle MB": idle} | figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--formats", default="csv,parquet,jsonl")
    arguments = parser.parse_args()
    found = {(form, rows): measure(rows, form) for form in arguments.formats.split(",") for rows in arguments.rows}
    print(pd.DataFrame(found).T.round(1).to_string())


if __name__ == "__main__":
    main()
