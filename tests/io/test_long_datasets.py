import pandas as pd

from imputo.io import datasets


def test_a_very_long_dataset_is_typed_from_its_top_and_its_gaps_are_all_counted(tmp_path, monkeypatch):
    table = pd.DataFrame({"size": [1.5, None, 2.5, 4.0, 7.5] * 9000, "kind": ["a", "b", None, "a", "b"] * 9000})
    table.to_csv(tmp_path / "sent", index=False)
    whole = datasets.store_file(tmp_path / "sent", tmp_path / "stored")
    monkeypatch.setattr(datasets, "MOST_TYPED_ROWS", 30_000)
    summary = datasets.summarise(tmp_path / "stored")
    assert summary.columns == whole.columns and [own["missing_count"] for own in summary.columns] == [9000, 9000]
    [warning] = summary.warnings
    assert not whole.warnings and "first 20,000 of 45,000 rows" in warning["message"]
