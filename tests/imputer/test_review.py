import io

import pandas as pd
import pytest

from imputo.imputer import review
from imputo.imputer.bulk import BulkOptions, fill_stream
from tests.samples import garden, read, train, with_gaps


def reviewed(model, frame, **options):
    """The summary, and the file that it speaks of."""
    gathered, sink = review.Review(), io.BytesIO()
    fill_stream(model, read(frame.to_csv(index=False)), sink, BulkOptions(certainty=True, **options), review=gathered)
    return gathered.summary(), pd.read_csv(io.BytesIO(sink.getvalue()))


@pytest.mark.parametrize("min_certainty", [0, 0.3])
def test_the_counts_and_the_least_certain_rows_are_those_of_the_file(monkeypatch, min_certainty):
    rows = with_gaps(garden(120), 0.2)
    model = train(rows, columns={"width": {"role": "predictor"}, "fruits": {"role": "ignore"}})
    sent = pd.DataFrame(rows).assign(unknown=["a", None] * 60)
    monkeypatch.setattr("imputo.imputer.chunking.CHUNK_BYTES", 50_000)
    monkeypatch.setattr(review, "MOST_ROWS", 30)
    summary, filled = reviewed(model, sent, min_certainty=min_certainty)

    gaps = pd.DataFrame(summary["gaps"]).set_index("name")
    assert gaps.gaps.to_dict() == sent.isna().sum().to_dict()
    assert gaps.left.to_dict() == filled[sent.columns].isna().sum().to_dict()
    assert gaps.bands.map(sum).equals(gaps.filled) and gaps.filled.sum() > 30

    certainty = filled.filter(like="_certainty").rename(columns=lambda name: name.removesuffix("_certainty"))
    least = certainty.where(filled[certainty.columns].notna()).min(axis=1)
    shown = [row["row"] for row in summary["least_certain"]]
    assert least[shown].tolist() == least.nsmallest(30).tolist()
    for row in summary["least_certain"]:
        assert {name: fill["cell"] for name, fill in row["fills"].items()} == {
            name: filled.loc[row["row"], name]
            for name in sent
            if sent[name].isna()[row["row"]] and filled[name].notna()[row["row"]]
        }


def test_a_column_that_the_table_lacks_counts_as_gaps_in_every_row():
    summary, _ = reviewed(train(garden(40)), pd.DataFrame(garden(40)).drop(columns="size"))
    assert [(column["name"], column["gaps"], column["filled"]) for column in summary["gaps"]] == [("size", 40, 40)]
