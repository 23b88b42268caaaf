import csv
import json

import numpy as np
import pandas as pd
import pytest
from samples import domains_of, matrix_of, patients, refuse, succeed

from acclimate import AdaptiveClassifier, InputError
from acclimate.readers import read
from acclimate.readers.data import TableOptions
from acclimate.readers.dates import as_days
from acclimate.readers.numbers import as_numbers
from acclimate.storage.predictions import as_cell

FRAME = patients()
CLEAN = FRAME.to_csv(index=False)


def table_of(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(tmp_path / "t.csv", "", TableOptions(**options), labelled=False).inputs


def roles_of(frame):
    return domains_of(frame, frame, label="outcome").layout.roles


SAVED_AS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "a title": "Patients, by ward\nExported today\n\n" + CLEAN,
    "a padded title": "Patients,,,,,,\n,,,,,,\n" + CLEAN,
    "a sep line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n  \n", 5),
    "an index": FRAME.to_csv(),
    "a shuffled index": FRAME.set_axis(np.random.default_rng(0).permutation(1000)[:60]).to_csv(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header case and spaces": FRAME.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "yes and no": CLEAN.replace("True", "Yes").replace("False", "NO"),
    "thousands": FRAME.assign(cost=FRAME.cost.map("${:,.2f}".format, na_action="ignore")).to_csv(index=False),
    **{
        f"missing as {word}": FRAME.to_csv(index=False, na_rep=word) for word in ("NA", "n/a", "?", "NULL", "#N/A", "-")
    },
    **{
        f"dates as {spelling}": FRAME.to_csv(index=False, date_format=spelling)
        for spelling in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z")
    },
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_csv_as_people_save_it(tmp_path, variant):
    (tmp_path / "t.CSV").write_bytes(SAVED_AS[variant].encode())
    np.testing.assert_equal(matrix_of(tmp_path / "t.CSV"), matrix_of(FRAME))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl", "t.csv.gz"])
def test_other_formats(tmp_path, name):
    write = {
        "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
        "t.parquet": FRAME.to_parquet,
        "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
        "t.csv.gz": FRAME.to_csv,
    }
    write[name](tmp_path / name)
    np.testing.assert_equal(matrix_of(tmp_path / name), matrix_of(FRAME))


def with_line(number, text):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[: number - 1], text, *lines[number:]]).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(3, "1,2,3"), r"line 3 has 3 cells"),
        (with_line(2, "1,2,3,a,b,c,d,e"), r"line 2 has 8 cells"),
        (with_line(9, '1,2,3,"north,True,2024-01-01,ill'), r"line 9: a quote is not closed"),
        (
            with_line(9, "twelve,2,3,north,True,2024-01-01,ill"),
            r"line 9, column 'blood pressure': 'twelve' is not a number",
        ),
        (with_line(9, "1,2,3,north,True,2024-02-31,ill"), r"line 9, column 'seen'.*not a date"),
        (with_line(9, "1,2,3,X,True,2024-01-01,ill").replace(b"X", b"\x81"), r"line 9: .*not UTF-8.*--encoding"),
        (FRAME.assign(seen="01/02/2024").to_csv(index=False).encode(), r"column 'seen'.*--date-order"),
        (b'a,outcome\n"1,234",x\n"2,345",y\n', r"line 2, column 'a'.*--decimal"),
        (b"a,a,outcome\n1,2,x\n", "more than one column named 'a'"),
        (b"3.5,1.2,9,x\n1,2,3,y\n", "Add a header"),
        (b"a,outcome\n", "no rows"),
        (b"", "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        matrix_of(tmp_path / "t.csv")


def test_the_remedies_work(tmp_path):
    assert as_days(table_of(tmp_path, "a\n01/02/1970\n", date_order="day"), "a") == [31]
    assert as_days(table_of(tmp_path, "a\n01/02/1970\n", date_order="month"), "a") == [1]
    assert as_numbers(table_of(tmp_path, "a;b\n1.234;x\n", decimal=","), "a") == [1234]
    assert as_numbers(table_of(tmp_path, "a;b\n1.234;0,5\n"), "a") == [1234]
    assert list(table_of(tmp_path, "größe\n1\n".encode("utf-16"), encoding="utf-16").columns) == ["größe"]


@pytest.mark.parametrize("seed", range(10))
def test_any_cells_survive_a_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [["x" + "".join(rng.choice(list('ab ,;\t"\n|é語'), 8)) for _ in range(3)] for _ in range(20)]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=",;\t"[seed % 3]).writerows([["a", "b", "c"], *rows])
    table = read(tmp_path / "t.csv", "", TableOptions(), labelled=False).inputs
    assert [list(row) for row in zip(*(cells.to_pylist() for cells in table.columns.values()), strict=True)] == rows


def test_ids_and_row_numbers_are_not_features():
    rng = np.random.default_rng(0)
    extra = {
        "n": np.arange(60) + 500,
        "PatientID": rng.integers(1e6, size=60),
        "token": [f"k{i}x" for i in range(60)],
        "zip": ["01234", "09999"] * 30,
        "void": None,
    }
    assert roles_of(FRAME.assign(**extra)) == {
        **dict.fromkeys(["blood pressure", "visits", "cost"], "number"),
        **{"ward": "category", "smoker": "boolean", "seen": "date", "n": "row number"},
        **{"PatientID": "id", "token": "id", "zip": "category", "void": "empty"},
    }


def test_columns_match_by_name_and_the_targets_label_is_never_a_feature():
    target = patients(seed=1)
    shuffled = target.assign(outcome=target.outcome[::-1].to_numpy(), extra=1).rename(columns=str.upper).iloc[:, ::-1]
    first, *others = (
        AdaptiveClassifier(steps=10).fit(FRAME, FRAME.outcome, X_target=given).predict_proba(given)
        for given in (target, shuffled, target.drop(columns="outcome"))
    )
    for other in others:
        np.testing.assert_array_equal(first, other)


def test_unseen_categories_empty_columns_and_missing_columns():
    target = patients(seed=1)
    odd = target.assign(ward="elsewhere", cost=None, seen=None)
    model = AdaptiveClassifier("cdan-e", steps=100).fit(FRAME, FRAME.outcome, X_target=odd)
    assert model.score(odd, target.outcome) > 0.85
    with pytest.raises(InputError, match="has no column 'visits'"):
        model.predict(target.drop(columns="visits"))


def test_a_column_with_many_values_stays_narrow():
    frame = pd.DataFrame({"code": [f"c{i // 2}" for i in range(40_000)], "outcome": [0, 1] * 20_000})
    model = AdaptiveClassifier("source-only", steps=1, label="outcome", categorical=["code"]).fit(frame)
    assert model.transform(frame[:1]).shape[1] == 256


def fit_files(tmp_path, source, target, *options):
    source.to_csv(tmp_path / "s.csv", index=False)
    target.to_csv(tmp_path / "t.csv", index=False)
    return [
        "fit",
        "--source",
        tmp_path / "s.csv",
        "--target",
        tmp_path / "t.csv",
        "--out",
        tmp_path / "out",
        "--steps",
        60,
        "--method",
        "alda",
        *options,
    ]


@pytest.mark.parametrize(
    ("labels", "written"), [(["NA", "01"], {"NA", "01"}), (["=1+1", "-1"], {"'=1+1", "-1"}), (["-1", "1"], {"-1", "1"})]
)
def test_labels_and_ids_come_back_as_written_and_stay_text(tmp_path, labels, written):
    source = FRAME.assign(outcome=["", "", *labels * 29], key=[f"@{i:03}" for i in range(60)])
    printed = succeed(*fit_files(tmp_path, source, source.drop(columns="outcome"), "--id", "key", "--ignore", "visits"))
    assert "Left out 2 of the 60 rows" in printed
    assert "label: 'outcome'" in printed
    assert "ignored: 'visits'" in printed
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv", dtype=str, keep_default_na=False)
    assert set(predictions["prediction"]) == written
    assert predictions["id"][7] == "'@007"
    assert json.loads(succeed("evaluate", tmp_path / "out", tmp_path / "s.csv", "--json"))["n"] == 58


def test_a_label_typed_another_way_is_the_same_class_but_short_codes_stay_apart():
    frame = FRAME.assign(outcome=["WELL", "well.", "cafe\u0301", "a", "A", *["well", "café", "well", "a", "A"] * 11])
    domains = domains_of(frame, label="outcome")
    assert domains.classes.tolist() == ["A", "a", "café", "well"]
    assert "Took the label 'WELL' to be 'well'." in domains.notes


def test_an_id_column_that_only_the_target_has_is_carried(tmp_path):
    succeed(*fit_files(tmp_path, FRAME, FRAME.drop(columns="outcome").assign(ID=[f"00{i}" for i in range(60)])))
    assert pd.read_csv(tmp_path / "out" / "predictions.csv", dtype=str)["id"][7] == "007"


def test_a_target_of_one_column_may_have_a_title(tmp_path):
    (tmp_path / "t.csv").write_text("Ward 7\n# exported today\nVisits\n3\n4\n")
    domains = domains_of(FRAME[["visits", "outcome"]], tmp_path / "t.csv")
    assert as_numbers(domains.target.inputs, "visits").tolist() == [3, 4]


def test_only_formulas_are_escaped():
    assert [as_cell(text) for text in ("-1.5", "-1+A1", "+1", " =A1", "\tx", "a=b")] == [
        "-1.5",
        "'-1+A1",
        "'+1",
        "' =A1",
        "'\tx",
        "a=b",
    ]


def test_the_label_is_asked_for_unless_it_is_plain(tmp_path):
    assert "--label" in refuse(*fit_files(tmp_path, FRAME, FRAME))
    assert "'cost', 'outcome'" in refuse(*fit_files(tmp_path, FRAME, FRAME.drop(columns=["cost", "outcome"])))
    assert "looks continuous" in refuse(
        *fit_files(tmp_path, FRAME, FRAME, "--task", "classification", "--label", "cost")
    )
    assert "has no column 'result'" in refuse(*fit_files(tmp_path, FRAME, FRAME, "--label", "result"))
