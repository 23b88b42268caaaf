"""A column or a label keeps its meaning however it is written, or the run stops and names it."""

import numpy as np
import pandas as pd
import pytest
from samples import domains_of, matrix_of, patients, succeed

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.estimators.reading import read_domains
from acclimate.readers import read
from acclimate.readers.data import TableOptions
from acclimate.readers.dates import as_hours
from acclimate.readers.numbers import as_numbers

FRAME = patients()
CLEAN = FRAME.to_csv(index=False)
DOSES = np.random.default_rng(0).uniform(5, 90, 60).round(1)


def doses(source, target):
    domains = domains_of(
        *(pd.DataFrame({"dose": cells, "outcome": FRAME.outcome}) for cells in (source, target)), label="outcome"
    )
    return [as_numbers(table, "dose") for table in (domains.sources[0], domains.target.inputs)]


def written(form, values=DOSES):
    return [form.format(value) for value in values]


@pytest.mark.parametrize("form", ["{} mg", "{}mg/dL", "{} °C", "{:06.1f}", "USD {}", "<{}", "≥ {} m2"])
def test_numbers_with_units_limits_or_padding_are_numbers(form):
    np.testing.assert_allclose(doses(written(form), DOSES), [DOSES, DOSES])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (written("{} mg"), written("{} g")),
        (DOSES, written("{} g")),
        (["5 g", *written("{} mg")[1:]], DOSES),
        (["pending"] * 25 + written("{}")[25:], DOSES),
        (written("{}%"), DOSES),
    ],
)
def test_what_cannot_be_read_rightly_names_its_column(source, target):
    with pytest.raises(InputError, match="column 'dose'"):
        doses(source, target)


@pytest.mark.parametrize("source", [DOSES, DOSES / 100, written("{}%")])
def test_percentages_take_the_scale_of_the_source(source):
    np.testing.assert_allclose(*doses(source, written("{}%")))


def test_roles_that_were_lost():
    extra = {
        "income": np.sort(np.random.default_rng(0).choice(90_000, 60, replace=False)),
        "at": ["8:30", "1:15 PM"] * 30,
    }
    extra |= {
        "scan": [f"{name}/{row}.dcm" for row, name in enumerate(FRAME.outcome)],
        "to": ["a@example.org", "b@example.org"] * 30,
    }
    domains = domains_of(FRAME.assign(**extra), label="outcome")
    assert [domains.layout.roles[name] for name in extra] == ["number", "time", "id", "id"]
    assert as_hours(domains.sources[0], "at")[:2].tolist() == [8.5, 13.25]


def test_day_numbers_are_dates_where_the_target_has_dates():
    days = FRAME.assign(seen=(FRAME.seen - pd.Timestamp("1899-12-30")).dt.days)
    assert domains_of(days, FRAME, label="outcome").layout.roles["seen"] == "date"
    np.testing.assert_equal(doses(DOSES, ["\uff11\uff12\uff0e\uff15"] * 60)[1], 12.5)


def test_one_row_reads_as_the_files_of_the_fit_did(tmp_path):
    style = {"index": False, "sep": ";", "decimal": ",", "date_format": "%d/%m/%Y"}
    FRAME.to_csv(tmp_path / "a.csv", **style)
    AdaptiveClassifier("source-only", label="outcome").fit(tmp_path / "a.csv").save(tmp_path / "run")
    row = FRAME[1:2].assign(**{"blood pressure": 120}, cost=1234, seen=pd.Timestamp("2024-02-01"))
    (tmp_path / "one.csv").write_text(row.to_csv(**style).replace("1234", "1.234"))
    model = load(tmp_path / "run")
    np.testing.assert_array_equal(model.predict_proba(tmp_path / "one.csv"), model.predict_proba(row))


HEADER, BODY = CLEAN.split("\n", 1)
SAVED_AS = {
    "Windows-1252": FRAME.replace("東", "forêt").to_csv(index=False, sep=";").encode("cp1252"),
    "UTF-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "R's row names": FRAME.to_csv(index_label=False).encode(),
    "spaces": FRAME.to_csv(index=False, sep=" ", na_rep="NA")
    .replace(" ", "   ")
    .replace("blood   p", "blood p")
    .encode(),
    "serial dates": FRAME.rename(columns={"seen": "date"})
    .assign(date=(FRAME.seen - pd.Timestamp("1899-12-30")).dt.days)
    .to_csv()
    .encode(),
    "a units row": f"{HEADER}\nmmHg,,EUR,,,,\n{BODY}".encode(),
    "a total row": f"{CLEAN},,,Total,,,\n".encode(),
    "a row of sums": f"{CLEAN}{','.join(FRAME.iloc[:, :3].sum().round(2).astype(str))},,,,ill\n".encode(),
    "a repeated header": f"{HEADER}\n{BODY.replace(chr(10), chr(10) + HEADER + chr(10), 1)}".encode(),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_file_as_it_is_saved_and_published(tmp_path, variant):
    (tmp_path / "t.txt").write_bytes(SAVED_AS[variant])
    expected = FRAME.replace("東", "forêt") if variant == "Windows-1252" else FRAME
    np.testing.assert_equal(matrix_of(tmp_path / "t.txt"), matrix_of(expected))


@pytest.mark.parametrize("seed", range(30))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(
        ["é", "Zürich", "µg", "€", "ñ", "東京", "Москва", "°", "½", "a", "b;c", "🙂"], rng.integers(1, 4)
    )
    frame = pd.DataFrame(rng.normal(size=(rng.integers(3, 400), 3)).round(2)).add_prefix("c").assign(word="x")
    frame.loc[: len(words) - 1, "word"] = words
    frame = frame.sample(frac=1, random_state=seed)
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert read(tmp_path / "t.csv", "", TableOptions(), labelled=False).inputs.columns["word"].to_pylist() == list(
        frame.word
    )


def test_predict_prints_the_encoding_and_other_scripts_are_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(SAVED_AS["Windows-1252"])
    AdaptiveClassifier("source-only", label="outcome").fit(tmp_path / "t.csv").save(tmp_path / "run")
    for command in (["predict", "--out", tmp_path / "p.csv"], ["evaluate"]):
        assert "as Windows-1252, where one word is" in succeed(*command, tmp_path / "run", tmp_path / "t.csv")
    assert "one word" not in (tmp_path / "run" / "summary.json").read_text()
    (tmp_path / "t.csv").write_bytes(FRAME.assign(ward="Северное отделение больницы").to_csv().encode("cp1251"))
    with pytest.raises(InputError, match="--encoding"):
        matrix_of(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"ham,see you at the station at {n}\nspam,win {n} prizes now by calling\n" for n in range(20)),
        "5.1,3.5,a\n4.9,3,b\n" * 9,
    ],
)
def test_a_file_without_a_header_is_refused(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match="Add a header"):
        domains_of(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("parts", "classes"),
    [
        ([["no", "No", "yes", "no"]], ["no", "yes"]),
        ([["1", "1.0", "0", "0.0"]], [0, 1]),
        ([["m", "f", "m", "f"], ["M", "F", "F", "M"]], ["f", "m"]),
        ([[1, 0, 1, 0], ["1", "0", "1.0", "0"]], [0, 1]),
        ([["a", "A", "b", "B"]], ["A", "B", "a", "b"]),
        ([["x", "nan", "y", "inf"]], ["x", "y"]),
        ([[1.0, np.inf, 2.0, np.nan]], [1, 2]),
    ],
)
def test_spellings_of_a_class_are_one_class(parts, classes):
    sources = [(np.arange(8.0).reshape(4, 2), np.array(labels)) for labels in parts]
    assert read_domains(TableOptions(), sources, None).classes.tolist() == classes


def test_a_feature_that_copies_the_label_is_caught():
    assert (
        domains_of(FRAME.assign(result=FRAME.outcome.str.upper()), label="outcome").layout.roles["result"] == "ignored"
    )
    with pytest.raises(InputError, match="'outcome code' of X is the label under other names"):
        domains_of(FRAME.assign(**{"outcome code": (FRAME.outcome == "ill") + 1}), label="outcome")
    assert (
        "'grade' gives the label exactly"
        in domains_of(FRAME.assign(grade=FRAME.outcome + "ish"), label="outcome").warnings[0]
    )
    with pytest.raises(InputError, match="Feature 1 of the source is a copy"):
        AdaptiveClassifier().fit(np.c_[DOSES, np.arange(60) % 2], np.arange(60) % 2)


def test_too_many_categories_are_refused_at_once():
    codes = np.random.default_rng(0).integers(300, size=(2000, 120))
    with pytest.raises(InputError, match="the limit is 20,000"):
        AdaptiveClassifier().fit(pd.DataFrame(codes).map("c{}".format), np.arange(2000) % 2)
