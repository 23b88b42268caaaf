"""Domains that share one file, and logs that are cut into windows."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import blobs, domains_of, refuse, succeed

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.training.folds import splits


def sites():
    parts = [blobs(shift=shift, seed=seed) for seed, shift in enumerate((0, 1, -1, 3))]
    frames = [
        pd.DataFrame(X).add_prefix("x").assign(site=site, kind=y)
        for site, (X, y) in zip(["a", "b", "c", "VA"], parts, strict=True)
    ]
    return pd.concat(frames, ignore_index=True)


def fitted(tmp_path, frame, *options):
    frame.to_csv(tmp_path / "all.csv", index=False)
    printed = succeed(
        "fit",
        "--source",
        tmp_path / "all.csv",
        "--label",
        "kind",
        "--out",
        tmp_path / "run",
        "--steps",
        40,
        "--overwrite",
        *options,
    )
    return printed, pd.read_csv(tmp_path / "run" / "predictions.csv")


def test_one_site_is_the_target_and_its_labels_change_nothing(tmp_path):
    frame, options = sites(), ["--domain", "site", "--target-domain", "va"]
    printed, predictions = fitted(tmp_path, frame, *options)
    assert "Left out 3 sources in turn" in printed
    assert predictions.id.tolist() == [*range(360, 480)]
    assert (predictions.prediction == frame.kind[360:].to_numpy()).mean() > 0.9
    assert "site" not in load(tmp_path / "run").feature_names_in_
    pd.testing.assert_frame_equal(
        fitted(tmp_path, frame.assign(kind=frame.kind.mask(frame.site == "VA", 0)), *options)[1], predictions
    )


def test_with_no_target_the_unlabelled_rows_are_the_target(tmp_path):
    frame = sites().astype({"kind": "Int64"})
    assert fitted(tmp_path, frame.assign(kind=frame.kind.mask(frame.index % 4 == 1)))[1].id.tolist() == [
        *range(1, 480, 4)
    ]
    in_python = AdaptiveClassifier(steps=40).fit(frame.drop(columns="kind"), frame.kind.mask(frame.index % 4 == 1))
    assert in_python.summary_["target_rows"] == 120
    frame.to_csv(tmp_path / "all.csv", index=False)
    assert "Every row" in refuse(
        "fit", "--source", tmp_path / "all.csv", "--label", "kind", "--out", tmp_path / "other"
    )


def test_compare_leaves_out_each_domain(tmp_path):
    sites()[240:].to_csv(tmp_path / "all.csv", index=False)
    options = ["--label", "kind", "--domain", "site", "--methods", "auto", "--seeds", 1, "--steps", 40, "--json"]
    rows = json.loads(succeed("compare", "--source", tmp_path / "all.csv", *options))
    assert [(row["target"], row["method"]) for row in rows] == [
        (site, method) for site in ("c", "VA") for method in ("source-only", "auto")
    ]
    assert rows[-1]["gain"] > 0.1


def log(lengths=(95, 130, 70, 160), gain=1.0):
    """Recordings of a slow wave and then a fast one, with a pause 45 samples into each."""
    frames = []
    for number, length in enumerate(lengths):
        step = np.arange(2 * length)
        wave = gain * np.sin(step * np.where(step < length, 0.3, 1.5) + number)
        time = pd.Timestamp("2024-01-01") + pd.to_timedelta(step + 600 * (step >= 45), "s")
        frames.append(
            pd.DataFrame(
                {
                    "time": time,
                    "session": number,
                    "x": wave,
                    "step": step + 0.5,
                    "kind": np.where(step < length, "slow", "fast"),
                }
            )
        )
    return pd.concat(frames, ignore_index=True)


def test_no_window_crosses_a_pause_a_recording_or_a_label():
    frame = log()
    domains = domains_of(frame, frame, label="kind", window=20, stride=5)
    expected = sum((run - 20) // 5 + 1 for length in (95, 130, 70, 160) for run in (45, length - 45, length))
    steps = domains.sources[0][np.arange(len(domains.labels[0]))][:, 1]
    assert len(steps) == expected
    assert (np.diff(steps) == 1).all()
    assert not ((steps[:, 0] < 45) & (steps[:, -1] > 45)).any()
    unlabelled = domains_of(frame, frame.assign(kind="slow"), label="kind", window=20, stride=5)
    np.testing.assert_array_equal(domains.target.spans, unlabelled.target.spans)
    with pytest.raises(InputError, match="no unbroken run of 500"):
        domains_of(frame, label="kind", window=500)


def test_predictions_give_each_windows_start_and_end(tmp_path):
    log(gain=2).drop(columns=["kind", "step"]).to_csv(tmp_path / "new.csv", index=False)
    predictions = fitted(
        tmp_path, log().drop(columns="step"), "--target", tmp_path / "new.csv", "--window", 20, "--stride", 10
    )[1]
    assert predictions.iloc[1].tolist()[:4] == ["0:10", "2024-01-01 00:00:10", "2024-01-01 00:00:29", "slow"]
    model = load(tmp_path / "run")
    assert model.predict(tmp_path / "new.csv").tolist() == predictions.prediction.tolist()
    assert model.evaluate(log(gain=2))["accuracy"] > 0.9


def test_overlapping_windows_are_validated_in_blocks():
    vectors, labels = np.random.default_rng(0).normal(size=(600, 3)), np.arange(600) // 300
    for _, held in splits(vectors, labels, 3, 0, in_blocks=True):
        assert np.isin(held + 1, held).mean() > 0.95
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"x": rng.normal(size=3000), "kind": np.repeat(rng.permutation(np.arange(30) % 2), 100)})
    assert AdaptiveClassifier(label="kind", window=50, stride=2).fit(noise).summary_["held_out_source_accuracy"] < 0.75
