"""Inputs whose cells have types, which must not pass through text."""

import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from PIL import Image
from samples import blobs, domains_of, matrix_of, patients, pictures, refuse, succeed

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.readers import read
from acclimate.readers.data import TableOptions
from acclimate.readers.numbers import as_numbers

FRAME = patients()
X, y = blobs()


@pytest.mark.parametrize(
    "convert",
    [
        polars.from_pandas,
        pa.Table.from_pandas,
        lambda frame: polars.from_pandas(frame).with_columns(polars.col("ward").cast(polars.Categorical)),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"ward": "category"}).assign(seen=frame.seen.dt.date),
        lambda frame: frame.assign(cost=[None if np.isnan(cost) else Decimal(str(cost)) for cost in frame.cost]),
    ],
)
def test_a_table_of_any_library_reads_alike(convert):
    np.testing.assert_equal(matrix_of(convert(FRAME)), matrix_of(FRAME))


def test_a_workbook_number_is_not_read_under_the_decimal_mark_of_its_text(tmp_path):
    pd.DataFrame({"a": [1.234, "2,5", 3], "b": [1.234, 2.345, "n/a"]}).to_excel(tmp_path / "t.xlsx", index=False)
    table = read(tmp_path / "t.xlsx", "", TableOptions(), labelled=False).inputs
    np.testing.assert_equal([as_numbers(table, name) for name in "ab"], [[1.234, 2.5, 3], [1.234, 2.345, np.nan]])


def test_merged_cells_hold_for_their_rows_and_a_merged_heading_is_no_header(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [["site", "readings", None], [None, "a", "b"], ["north", 1, 2], [None, 3, 4], ["south", 5, 6]]:
        sheet.append(row)
    for cells in ("A1:A2", "B1:C1", "A3:A4"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    table = read(tmp_path / "t.xlsx", "", TableOptions(), labelled=False).inputs
    cells = {name: column.to_pylist() for name, column in table.columns.items()}
    assert cells == {"site": ["north", "north", "south"], "a": [1, 3, 5], "b": [2, 4, 6]}


def test_the_sheet_is_the_visible_one_that_has_the_data_or_is_asked_for(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Two wards"]}).to_excel(book, sheet_name="Notes", index=False)
        for name, rows in {"March": 30, "April": 40, "old": 60}.items():
            FRAME[:rows].to_excel(book, sheet_name=name, index=False)
        book.book["old"].sheet_state = "hidden"
    model = AdaptiveClassifier("source-only", label="outcome").fit(FRAME)
    model.save(tmp_path / "run")
    command = ["predict", tmp_path / "run", path, "--out", tmp_path / "p.csv"]
    assert "'March', 'April'. Name one with --sheet" in refuse(*command)
    assert "Wrote 40 predictions" in succeed(*command, "--sheet", "april")


def test_vectors_images_and_parts_in_parquet(tmp_path):
    (tmp_path / "parts").mkdir()
    for part in (0, 1):
        pd.DataFrame({"v": list(X[part::2]), "outcome": y[part::2]}).to_parquet(tmp_path / "parts" / f"{part}.parquet")
    np.testing.assert_array_equal(matrix_of(tmp_path / "parts")[0], np.r_[X[::2], X[1::2]])

    def stored(pixels):
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
        return {"bytes": buffer.getvalue(), "path": None}

    images, names = pictures()
    pd.DataFrame({"image": [*map(stored, images)], "label": names}).to_parquet(tmp_path / "i.parquet")
    model = AdaptiveClassifier("source-only", steps=30, label="label").fit(tmp_path / "i.parquet")
    np.testing.assert_array_equal(model.predict_proba(tmp_path / "i.parquet"), model.predict_proba(images))


def test_lists_of_differing_lengths_are_refused_unless_ignored():
    frame = FRAME.assign(doses=[[1.5] * (row % 3) for row in range(60)])
    with pytest.raises(InputError, match="'doses': its lists differ in length"):
        domains_of(frame, label="outcome")
    assert domains_of(frame, label="outcome", ignore=["doses"]).layout.roles["doses"] == "ignored"


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(7, 67, name="case"), pd.Index([f"c{n}" for n in range(7, 67)], name="case")]
)
def test_a_named_index_is_the_id(tmp_path, index):
    FRAME.set_axis(index).to_parquet(tmp_path / "t.parquet")
    for given in (FRAME.set_axis(index), tmp_path / "t.parquet"):
        assert domains_of(FRAME, given, label="outcome").target.ids[0] == str(index[0])


def test_masked_and_sparse_arrays():
    model = AdaptiveClassifier("source-only").fit(scipy.sparse.csr_matrix(X), y)
    np.testing.assert_array_equal(model.predict_proba(scipy.sparse.coo_array(X)), model.predict_proba(X))
    np.testing.assert_array_equal(
        model.predict_proba(np.ma.masked_less(X, -2)), model.predict_proba(np.where(X < -2, np.nan, X))
    )


def test_a_sparse_matrix_is_never_made_dense():
    huge = scipy.sparse.eye_array(5_000_000, 20_000, format="csr")
    assert read(huge, "X", TableOptions(), labelled=False).inputs[np.array([3])].sum() == 1
    with pytest.raises(InputError, match="the limit is 20,000"):
        read(scipy.sparse.eye_array(10, 1_000_000), "X", TableOptions(), labelled=False)


def test_columns_without_names_go_by_position():
    features = FRAME.drop(columns="outcome")
    model = AdaptiveClassifier("source-only").fit(features, FRAME.outcome)
    assert list(model.feature_names_in_) == list(features)
    np.testing.assert_array_equal(model.predict_proba(features.to_numpy()), model.predict_proba(features))
    with pytest.raises(InputError, match="X has 5 features"):
        model.predict(features.to_numpy()[:, 1:])
    on_array = AdaptiveClassifier("source-only").fit(X, y)
    np.testing.assert_array_equal(on_array.predict_proba(pd.DataFrame(X).add_prefix("c")), on_array.predict_proba(X))


def test_a_hugging_face_split_keeps_its_class_names():
    datasets = pytest.importorskip("datasets")
    images, names = pictures()
    split = datasets.Dataset.from_dict({"image": [*map(Image.fromarray, images)], "label": names.tolist()})
    split = split.class_encode_column("label").shuffle(seed=0)
    model = AdaptiveClassifier("alda", steps=30, label="label").fit(split, X_target=split.remove_columns("label"))
    assert (model.predict(images) == names).all()


def test_a_dataset_is_read_as_its_tensors_are():
    source = torch.utils.data.TensorDataset(torch.from_numpy(X), torch.from_numpy(y))
    lazily, whole = AdaptiveClassifier().fit(source, X_target=source), AdaptiveClassifier().fit(X, y, X_target=X)
    np.testing.assert_array_equal(lazily.predict_proba(source), whole.predict_proba(X))


@pytest.mark.parametrize("method", ["auto", "cdan-e"])
def test_a_trained_classifier_is_adapted_and_given_back_as_itself(method, tmp_path):
    def network():
        return torch.nn.Sequential(
            torch.nn.Linear(8, 32), torch.nn.BatchNorm1d(32), torch.nn.ReLU(), torch.nn.Linear(32, 3)
        )

    torch.manual_seed(0)
    (source, labels), (target, truth), own = blobs(400), blobs(400, shift=-4, seed=1), network()
    optimizer = torch.optim.Adam(own.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(own(torch.from_numpy(source)), torch.from_numpy(labels)).backward()
        optimizer.step()
    before = own.eval()(torch.from_numpy(target)).detach()
    model = AdaptiveClassifier(method, steps=60, estimator=own).fit(source, labels, X_target=target)
    fresh = network().eval()
    fresh.load_state_dict(model.to_module().state_dict())
    predicted = fresh(torch.from_numpy(target)).argmax(1).numpy()
    assert (before.argmax(1).numpy() == truth).mean() + 0.03 < (predicted == truth).mean()
    np.testing.assert_array_equal(predicted, model.predict(target))
    torch.testing.assert_close(own(torch.from_numpy(target)), before)
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path, backbone=network()).predict(target), predicted)
