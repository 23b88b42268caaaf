import json

import numpy as np
import pandas as pd
import pytest
import torch
from samples import refuse, succeed
from sklearn.linear_model import Ridge

from acclimate import AdaptiveRegressor, InputError, load
from acclimate.readers.labels import guess_task
from acclimate.tasks.regression import Regression


def spectra(n=300, offset=0.0, seed=0):
    """Three compounds' peaks, of which the first is the outcome. Another instrument adds its own baseline."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(9)
    amounts, peaks = rng.uniform(1, 3, (n, 3)), np.exp(-np.square(np.arange(30) - np.c_[[8, 14, 20]]) / 30)
    return amounts @ peaks + rng.normal(0, 0.02, (n, 30)) + offset * fixed.uniform(size=30), 100 * amounts[:, 0]


(X, y), (X_new, y_new) = spectra(), spectra(offset=0.5, seed=1)


def test_soft_bins_keep_the_amount_and_give_the_longhand_loss():
    task = Regression.of(y)
    answers, logits = torch.from_numpy(task.answers(y)), torch.randn(300, task.n_outputs)
    np.testing.assert_allclose(task.from_answers(answers.numpy()) * y.std() + y.mean(), y, rtol=1e-5)
    logs, below = logits.log_softmax(1), answers.floor().clamp(max=task.n_outputs - 2)
    each = [
        (1 - (at - low)) * row[int(low)] + (at - low) * row[int(low) + 1]
        for row, at, low in zip(logs, answers, below, strict=True)
    ]
    torch.testing.assert_close(task.loss(logits, answers, 0.1), -torch.stack(each).mean())


@pytest.mark.parametrize("method", ["alda", "cdan-e"])
def test_a_network_learns_the_amount_through_soft_bins(method):
    target, truth = spectra(offset=0.02, seed=1)
    assert AdaptiveRegressor(method, steps=300).fit(X, y, X_target=target).score(target, truth) > 0.9


@pytest.mark.parametrize("settings", [{}, {"estimator": Ridge()}])
def test_a_calibration_transfers_to_another_instrument(settings, tmp_path):
    model = AdaptiveRegressor(steps=200, **settings).fit(X, y, X_target=X_new)
    plain = AdaptiveRegressor("source-only").fit(X, y, X_target=X_new)
    assert model.evaluate(X_new, y_new)["rmse"] < 0.6 * plain.evaluate(X_new, y_new)["rmse"]
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_interval(X_new), model.predict_interval(X_new))


def test_with_no_shift_nothing_is_adapted_and_intervals_hold_their_level():
    target, truth = spectra(2000, seed=1)
    model = AdaptiveRegressor().fit(X, y, X_target=target)
    low, high = model.summary_["estimated_rmse_range"]
    assert model.summary_["effect"] == "none"
    assert low <= model.evaluate(target, truth)["rmse"] * 1.05 and model.evaluate(target, truth)["rmse"] <= high
    for level in (0.5, 0.9):
        ends = model.predict_interval(target, level)
        assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) == pytest.approx(level, abs=0.08)


def test_the_commands_and_ten_labels_against_a_shift_in_the_outcome(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dearer = 1.2 * y_new + 50
    for name, features, amounts in (("a", X, y), ("b", X_new, dearer)):
        pd.DataFrame(features).add_prefix("nm").assign(price=amounts).to_csv(
            f"{name}.csv", index=False, sep=";", decimal=","
        )
    printed = succeed(
        "fit", "--source", "a.csv", "--target", "b.csv", "--label", "price", "--out", "run", "--steps", 60
    )
    assert "so this is regression" in printed
    assert "cannot be seen without labels" in printed
    assert list(pd.read_csv("run/predictions.csv")) == ["id", "prediction", "low", "high"]
    assert "Estimated RMSE" in (tmp_path / "run" / "report.html").read_text()

    def label(*options):
        succeed("suggest", *options, "--out", "rows.csv", "--overwrite")
        pd.read_csv("rows.csv").assign(label=lambda sheet: dearer[sheet.row]).to_csv("rows.csv", index=False)

    label("run", "b.csv", "--n", 10)
    succeed("adapt", "run", "--target", "b.csv", "--labels", "rows.csv", "--out", "taught")
    before, after = (
        json.loads(succeed("evaluate", run, "b.csv", "--json", "--report", "e.html"))["rmse"]
        for run in ("run", "taught")
    )
    assert after < before / 5
    label("taught", "b.csv", "--n", 100, "--purpose", "audit")
    result = json.loads(succeed("audit", "taught", "b.csv", "--labels", "rows.csv", "--json"))
    assert result["interval"][0] <= after <= result["interval"][1]
    assert result["effect"] == "helped"
    assert "Drift in 300 rows" in succeed("check", "taught", "a.csv", "--report", "c.html")
    assert "--max-rmse" in refuse("check", "taught", "a.csv", "--min-accuracy", 0.5)
    assert "Wrote" in succeed("export", "taught", "--out", "m.onnx")
    assert "RMSE" in succeed(
        "compare",
        "--source",
        "a.csv",
        "--target",
        "b.csv",
        "--label",
        "price",
        "--methods",
        "dann",
        "--seeds",
        1,
        "--steps",
        20,
    )


def test_the_task_is_told_from_the_labels_or_asked_for():
    rng = np.random.default_rng(0)
    assert guess_task(np.arange(620) % 31, "y") == guess_task(np.array(["a", "b"] * 9), "y") == "classification"
    assert guess_task(rng.normal(size=99), "y") == guess_task(rng.integers(10**6, size=500), "y") == "regression"
    with pytest.raises(InputError, match="--task classification or --task regression"):
        guess_task(rng.normal(45, 9, 500).astype(int), "y")
