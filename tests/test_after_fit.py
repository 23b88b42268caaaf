"""check, suggest, audit, adapt and unknown classes."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs, refuse, run, save_pictures, succeed
from scipy.stats import binomtest

from acclimate import AcclimateWarning, AdaptiveClassifier, InputError, load
from acclimate.assessment import audit


def table(n=600, **shift):
    X, y = blobs(n, **shift)
    return pd.DataFrame(X).add_prefix("x").assign(id=[f"{row:05}" for row in range(n)]), np.array(
        ["a", "b", "c", "new"]
    )[y]


(SOURCE, LABELS), (TARGET, TRUTH) = table(), table(shift=2, seed=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("after") / "my run"
    AdaptiveClassifier(steps=60).fit_to_folder(path, [SOURCE.assign(kind=LABELS)], TARGET)
    return path


def test_unshifted_batches_of_any_size_seldom_raise_an_alarm(folder):
    model = load(folder)
    alarms = [model.check(table(n, shift=2, seed=seed)[0])["drifted"] for seed in range(2, 22) for n in (3, 30, 3000)]
    assert np.mean(alarms) <= 0.05


def test_a_batch_in_the_wrong_units_is_named_estimated_and_doubted(folder):
    model, wrong = load(folder), TARGET.assign(**{name: 1000 * TARGET[name] + 500 for name in ("x0", "x1", "x2")})
    result = model.check(wrong)
    assert result["drifted"]
    assert {column["name"] for column in result["columns"]} == {"x0", "x1", "x2"}
    with pytest.warns(AcclimateWarning, match="have drifted.*'x"):
        probabilities = model.predict_proba(wrong)
    assert result["estimated_accuracy_range"][0] <= model.score(wrong, TRUTH) <= result["estimated_accuracy_range"][1]
    assert probabilities.max(1).mean() < 0.55 < 0.85 < model.predict_proba(TARGET).max(1).mean()
    np.testing.assert_allclose(model.predict_proba(wrong[:1]), probabilities[:1], atol=1e-5)


def test_check_by_month_draws_a_report_and_fails_a_scheduled_job(folder, tmp_path):
    year = pd.concat([table(600, shift=2, seed=2)[0], table(300, shift=-4, seed=3)[0]])
    year.assign(day=pd.date_range("2024-01-01", "2024-09-30", 900).date).to_csv(tmp_path / "year.csv", index=False)
    command = ["check", folder, tmp_path / "year.csv", "--by", "day"]
    result = run(*command, "--json", "--min-accuracy", 0.8, "--report", tmp_path / "drift.html")
    groups = json.loads(result.stdout)["groups"]
    assert result.returncode == 3
    assert [(part["group"], part["drifted"]) for part in groups] == [
        (f"2024-0{month}", month > 6) for month in range(1, 10)
    ]
    assert (tmp_path / "drift.html").read_text().count("<circle") == 9
    assert "acclimate adapt" in succeed(*command, "--min-accuracy", 0.01)


def filled(path, truth, blank_from=None):
    """As Excel saves it again in some countries: with semicolons, and the ids' zeros gone."""
    sheet = pd.read_csv(path)
    assert sheet.label.isna().all()
    sheet.assign(label=[*truth[sheet.row[:blank_from]], *[None] * len(sheet)][: len(sheet)]).to_csv(
        path, sep=";", decimal=",", index=False
    )
    return sheet.row.to_numpy()


def test_the_printed_commands_lead_from_suggest_through_adapt_to_audit(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TARGET.to_csv("new data.csv", index=False)
    swapped = np.array([{"a": "b", "b": "a"}.get(name, name) for name in TRUTH])  # nothing but labels can show this

    def follow(printed):
        return succeed(*shlex.split(printed.splitlines()[-1])[1:])

    printed = succeed("suggest", folder, "new data.csv", "--n", 50, "--out", "rows.csv")
    assert "--overwrite" in refuse("suggest", folder, "new data.csv", "--out", "rows.csv")
    trained = filled("rows.csv", swapped, 40)
    assert "Adapting helped" in follow(printed)
    accuracy = load("taught").score(TARGET, swapped)
    assert accuracy > 0.9
    assert "was trained on 40 of these rows" in refuse("audit", "taught", "new data.csv", "--labels", "rows.csv")

    printed = succeed("suggest", "taught", "new data.csv", "--n", 100, "--purpose", "audit", "--out", "audit.csv")
    assert not set(filled("audit.csv", swapped, 80)) & set(trained[:40])
    assert "Adapting beat source-only" in follow(printed)
    low, high = load("taught").audit("new data.csv", labels="audit.csv")["interval"]
    assert low <= accuracy <= high

    SOURCE.assign(kind=LABELS).to_csv("source.csv", index=False)
    succeed(
        "fit",
        "--source",
        "source.csv",
        "--target",
        "new data.csv",
        "--labelled-target",
        "rows.csv",
        "--out",
        "again",
        "--steps",
        60,
    )
    assert load("again").score(TARGET, swapped) > 0.9
    TARGET.assign(id="other" + TARGET.id).to_csv("other.csv", index=False)
    assert "rows that the input lacks" in refuse(
        "adapt", folder, "--target", "other.csv", "--labels", "rows.csv", "--out", "no"
    )


def test_an_audit_refuses_rows_that_would_bias_it(folder):
    model = load(folder)
    for rows in (model.suggest(TARGET, 100), np.arange(100), np.random.default_rng(0).permutation(600)[:100]):
        with pytest.raises(InputError, match="not drawn for an audit"):
            model.audit(TARGET, rows, TRUTH[rows])
    with pytest.raises(InputError, match="as its source"):
        model.suggest(SOURCE, 100, "audit")


@pytest.mark.parametrize("guessed", [1, 0.3])
def test_audit_intervals_hold_and_beat_wilsons_even_where_errors_are_underrated(guessed):
    rng = np.random.default_rng(0)
    doubt = rng.beta(0.3, 1.2, 1500)
    correct, chances = rng.random(1500) > doubt, audit.error_chances(doubt, np.zeros(1500), guessed * doubt.mean())
    weights, held, widths = audit.weights_for(chances), [], []
    for seed in range(300):
        rows = audit.draw(weights, 100, seed)
        assert seed > 30 or (audit.was_drawn(weights, rows) and audit.was_drawn(weights, rows[:15]))
        found = audit.measured_accuracy(correct[rows], rows, weights, chances)
        held.append(found.low <= correct.mean() <= found.high)
        widths.append(found.high - found.low)
    wilson = binomtest(round(100 * correct.mean()), 100).proportion_ci(method="wilson")
    assert np.mean(held) >= 0.93
    assert np.mean(widths) < 0.9 * (wilson.high - wilson.low)


def test_ten_adaptations_without_the_source_do_not_decay(folder, tmp_path):
    model = first = load(folder)
    for step in range(10):
        batch, truth = table(shift=3 * (-1) ** step, seed=step)
        model.adapt(batch).save(tmp_path)
        model = load(tmp_path)
    assert first.score(batch, truth) + 0.15 < model.score(batch, truth) == first.adapt(batch).score(batch, truth)
    assert not model.check(batch)["drifted"]


def test_format_1_says_that_it_has_no_profile():
    model = load(Path(__file__).parent / "saved" / "1-auto")
    for job in (model.adapt, model.check, model.suggest, model.novelty):
        with pytest.raises(InputError, match="format 1, with no source profile"):
            job(blobs()[0])


def test_a_class_that_the_source_lacks_is_warned_of_set_apart_and_learnt(tmp_path):
    target, truth = table(seed=1)
    new = np.arange(600) % 4 == 0
    target.loc[new, ["x0", "x1", "x2", "x3"]] += np.float32([9, -9, 9, -9])
    truth[new] = "new"
    model = AdaptiveClassifier(steps=60).fit_to_folder(tmp_path, [SOURCE.assign(kind=LABELS)], target)
    assert model.summary_["estimated_accuracy"] == pytest.approx(model.score(target, truth), abs=0.08)
    assert "Rows that fit no class" in (tmp_path / "report.html").read_text()
    assert any(
        "fit no class" in warning for warning in AdaptiveClassifier().fit(SOURCE, LABELS).check(target)["warnings"]
    )
    assert np.mean(model.predict(target, unknown="new") == truth) > 0.9
    assert model.novelty(target)[new].mean() > model.novelty(target)[~new].mean() + 0.3
    assert np.mean(model.predict(table(seed=2)[0], unknown="new") == "new") <= 0.02
    model.predict_to_file(target, tmp_path / "p.csv", unknown="new")
    assert (pd.read_csv(tmp_path / "p.csv").prediction == model.predict(target, unknown="new")).all()
    rows = model.suggest(target, 30)
    taught = model.adapt(target, rows, truth[rows])
    assert taught.classes_.tolist() == ["a", "b", "c", "new"]
    assert taught.score(target, truth) > 0.9
    assert len(model.classes_) == 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_takes_labels_by_key_and_saves_a_file_that_adapt_reads(tmp_path):
    from playwright.sync_api import sync_playwright

    save_pictures(tmp_path / "source")
    (save_pictures(tmp_path / "new", labelled=False, seed=1)[0]).rename(tmp_path / "new" / '=<script>"a",.png')
    model = AdaptiveClassifier("source-only", steps=20).fit(tmp_path / "source", X_target=tmp_path / "new")
    sheet, page_file = model.suggest_to_file(tmp_path / "new", tmp_path / "rows.csv", 24)
    empty = pd.read_csv(sheet)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.goto(page_file.as_uri())
        assert page.evaluate("document.querySelector('#item img').decode().then(() => true)")
        for key in ("1", "2", "ArrowLeft", "Backspace", "ArrowRight", "2"):
            page.keyboard.press(key)
        page.fill("#other", "=green")
        page.keyboard.press("Enter")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(sheet)
    saved = pd.read_csv(sheet)
    assert saved.label[:5].fillna("").tolist() == ["blue", "", "red", "'=green", ""]
    pd.testing.assert_frame_equal(saved.drop(columns="label"), empty.drop(columns="label"))
    assert len(model.adapt(tmp_path / "new", labels=sheet).classes_) == 3
