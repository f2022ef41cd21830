"""Fetches the papers' public tables into a folder, as CSV files whose last column is `label`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn import datasets

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
BROWNLEE = "https://raw.githubusercontent.com/jbrownlee/Datasets/master"


def tables() -> Iterator[tuple[str, pd.DataFrame, str | int]]:
    """Each table's name, its cells without identifiers, and its label column."""
    wdbc = datasets.load_breast_cancer(as_frame=True)
    yield "wdbc", wdbc.frame.assign(target=wdbc.target_names[wdbc.target]), "target"
    yield "california", datasets.fetch_california_housing(as_frame=True).frame, "MedHouseVal"
    yield "parkinsons", pd.read_csv(f"{UCI}/parkinsons/parkinsons.data", index_col="name"), "status"
    yield "yeast", pd.read_csv(f"{UCI}/yeast/yeast.data", sep=r"\s+", header=None, index_col=0), 9
    yield "wisc", pd.read_csv(f"{BROWNLEE}/breast-cancer-wisconsin.data", header=None, index_col=0, na_values="?"), 10
    yield "pima", pd.read_csv(f"{BROWNLEE}/pima-indians-diabetes.csv", header=None), 8


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame, label in tables():
        frame.drop(columns=label).assign(label=frame[label].to_numpy()).to_csv(folder / f"{name}.csv", index=False)
        print(f"{name}: {frame.shape[0]} rows, {frame.shape[1]} columns")
