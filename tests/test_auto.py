import numpy as np
import pandas as pd
import pytest
from samples import blobs
from sklearn.datasets import load_iris

from acclimate import AdaptiveClassifier, scores
from acclimate.assessment.metrics import evaluate
from acclimate.auto.choice import choose
from acclimate.profiles.source import HeldOutScores
from acclimate.selection import choice as selection
from acclimate.selection.evidence import Candidate, Evidence
from acclimate.training.folds import splits

STEPS = 200


def both(source, target):
    return (AdaptiveClassifier(method, steps=STEPS).fit(*source, X_target=target) for method in ("source-only", "auto"))


def test_it_repairs_a_drift_and_knows_that_it_did():
    target, truth = blobs(300, 4, shift=4, seed=1)
    plain, auto = both(blobs(300, 4), target)
    summary, result = auto.summary_, auto.evaluate(target, truth)
    assert result["accuracy"] > plain.score(target, truth) + 0.2
    low, high = summary["estimated_accuracy_range"]
    assert summary["source_only_estimated_accuracy"] < low <= result["accuracy"] <= high
    assert (summary["shift"]["size"], summary["effect"]) == ("large", "helped")
    assert summary["verdict"].startswith("Adapting helped")
    assert result["calibration_error"] < 0.08
    assert auto.predict_proba(target).max(1).mean() == pytest.approx(summary["estimated_accuracy"], abs=0.01)


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.7, 0.25, 0.05, 0], [0.25] * 4], ids=str)
def test_other_class_shares_are_estimated_and_do_no_harm(shares):
    target, truth = blobs(400, len(shares), shares=shares, seed=1)
    plain, auto = both(blobs(300, len(shares)), target)
    assert auto.score(target, truth) >= plain.score(target, truth) - 0.02
    np.testing.assert_allclose(list(auto.summary_["target_shares"].values()), shares, atol=0.06)


def test_a_class_that_is_rare_in_the_source_is_found_in_the_target():
    target, truth = blobs(400, 4, shift=1, seed=1)
    _, auto = both(blobs(600, 4, shares=[0.4, 0.3, 0.29, 0.01]), target)
    assert auto.summary_["target_shares"]["3"] > 0.15  # from 1% of the source
    assert auto.score(target, truth) > 0.92


def test_shares_turned_upside_down_are_not_taken_for_drift():
    X, y = load_iris(return_X_y=True)
    source, target = np.r_[:4, 50:60, 100:150], np.r_[4:50, 60:70, 100:104]
    model = AdaptiveClassifier(steps=STEPS).fit(X[source], y[source], X_target=X[target])
    assert model.summary_["target_shares"]["0"] == pytest.approx(46 / 60, abs=0.05)


def test_the_estimate_allows_for_a_rare_class():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.05).astype(int)
    X = rng.normal(size=(2000, 10)) + 0.3 * y[:, None]
    model = AdaptiveClassifier("source-only", steps=STEPS).fit(X[::2], y[::2], X_target=X[1::2])
    assert model.summary_["estimated_accuracy"] == pytest.approx(model.score(X[1::2], y[1::2]), abs=0.06)


def test_it_does_not_claim_to_have_learnt_noise():
    rng = np.random.default_rng(0)
    model = AdaptiveClassifier(steps=STEPS).fit(
        rng.normal(size=(400, 6)), rng.integers(2, size=400), X_target=rng.normal(size=(300, 6))
    )
    assert model.summary_["estimated_accuracy"] < 0.62
    assert model.summary_["shift"]["size"] == "small"


def test_a_target_of_something_else_draws_a_warning():
    unrelated = np.random.default_rng(0).normal(size=(300, 64))
    with pytest.warns(UserWarning, match="looks like no class of the source"):
        AdaptiveClassifier("alda", steps=STEPS).fit(*blobs(400, 20, 64), X_target=unrelated)


def test_with_no_shift_source_only_is_kept_and_the_range_is_narrow():
    target, truth = blobs(600, width=3, seed=1)
    plain, auto = both(blobs(600, width=3), target)
    low, high = auto.summary_["estimated_accuracy_range"]
    assert (auto.summary_["effect"], auto.summary_["columns"]) == ("none", [])
    assert high - 0.12 < low <= auto.score(target, truth) <= high
    np.testing.assert_array_equal(auto.predict_proba(target), plain.predict_proba(target))


def rare(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.02
    return rng.normal(size=(n, 4)) + 0.7 * y[:, None], y


def test_a_98_percent_majority_is_no_collapse():
    summary = AdaptiveClassifier().fit(*rare(3000, 0), X_target=rare(3000, 1)[0]).summary_
    assert not any("collapse" in warning for warning in summary["warnings"])
    assert summary["target_shares"]["True"] == pytest.approx(0.02, abs=0.008)


@pytest.mark.parametrize("drift", [0, 1])
def test_the_balanced_metric_decides_and_estimates_for_balanced_accuracy(drift):
    target, truth = rare(4000, 1)
    target += drift * np.array([1, -1, 2, 1])
    plain, balanced = (
        AdaptiveClassifier(metric=metric).fit(*rare(4000, 0), X_target=target) for metric in ("accuracy", "balanced")
    )
    result = balanced.evaluate(target, truth)["balanced_accuracy"]
    low, high = balanced.summary_["estimated_accuracy_range"]
    assert plain.evaluate(target, truth)["balanced_accuracy"] + 0.1 < result
    assert low <= result <= high
    assert balanced.summary_["estimated_accuracy"] == pytest.approx(result, abs=0.15)


@pytest.mark.parametrize("lost", [None, "renamed", "half"])
def test_a_lost_deciding_column_is_named_and_lowers_the_estimate(lost):
    def table(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=300)
        return pd.DataFrame({"grade": np.array(["low", "high"])[y], "age": rng.normal(size=300)}), y

    target, truth = table(1)
    target["grade"] = target.grade.mask(target.index % 2 == 0) if lost == "half" else lost and target.grade + " risk"
    with pytest.warns(UserWarning, match="The column 'grade'"):
        model = AdaptiveClassifier().fit(*table(0), X_target=target)
    low, high = model.summary_["estimated_accuracy_range"]
    assert low <= model.score(target, truth) <= high
    assert model.summary_["estimated_accuracy"] < (0.85 if lost == "half" else 0.6)


def test_a_lost_column_that_decides_nothing_leaves_the_estimate_high():
    (X, y), (target, _) = blobs(300), blobs(300, seed=1)
    noise = np.random.default_rng(0).normal(size=(300, 1))
    model = AdaptiveClassifier(steps=STEPS).fit(np.hstack([X, noise]), y, X_target=np.hstack([target, np.nan * noise]))
    assert model.summary_["columns"][0] == {"name": "feature 8", "distance": 1, "lost": 1}
    assert model.summary_["estimated_accuracy"] > 0.9


@pytest.mark.parametrize("kind", ["copies", "shuffled copies", "recordings"])
def test_repeated_and_serial_rows_do_not_pass_for_skill(kind):
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(60, 12)), 15, axis=0), np.repeat(rng.integers(2, size=60), 15)
    order = rng.permutation(900) if kind == "shuffled copies" else np.arange(900)
    X = X + 0.2 * rng.normal(size=X.shape) * (kind == "recordings")
    summary = AdaptiveClassifier().fit(X[order], y[order], X_target=rng.normal(size=(300, 12))).summary_
    assert max(summary["estimated_accuracy"], summary["held_out_source_accuracy"]) < 0.68


@pytest.mark.parametrize("seed", range(8))
def test_folds_hold_each_row_out_at_most_once_and_always_train_on_every_class(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(6), rng.integers(4, size=rng.integers(100))]
    vectors = rng.normal(size=(len(labels), 5))[rng.integers(len(labels), size=len(labels))]
    folds = splits(vectors, labels, 3, seed)
    assert np.bincount(np.concatenate([held for _, held in folds]), minlength=1).max() <= 1
    for kept, held in folds:
        assert sorted([*kept, *held]) == list(range(len(labels)))
        assert set(labels[kept]) == set(range(6))


def test_labelled_rows_narrow_the_range_and_correct_the_estimate():
    target, truth = blobs(400, shift=2, seed=1)
    truth = np.where(
        np.random.default_rng(0).random(400) < 0.5, truth, np.arange(400) // 3 % 3
    )  # unseen without labels
    alone, told = (
        AdaptiveClassifier(steps=STEPS).fit(*blobs(300), X_target=target[80:], **labels)
        for labels in ({}, {"X_labelled": target[:80], "y_labelled": truth[:80]})
    )
    low, high = told.summary_["estimated_accuracy_range"]
    assert low <= told.score(target[80:], truth[80:]) <= high < alone.summary_["estimated_accuracy"]
    assert high - low < 0.2


def voting(labels, wrong=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return 0.1 + 0.7 * np.eye(3)[np.where(rng.random(len(labels)) < wrong, rng.integers(3, size=len(labels)), labels)]


def test_the_choice_prefers_consistency_and_never_a_collapsed_model():
    rows, labels = blobs(200)
    nearest = scores.neighbours(rows)
    pool = [voting(labels, 0.3), voting(0 * labels), voting(labels, 0.5, 1), voting(labels), voting(labels, 0.05, 2)]
    choice = choose(pool, nearest)
    assert choice.chosen == [3, 4]
    assert choice.faults == [None, "collapsed", None, None, None]
    assert choose(pool[:2], nearest).chosen == [0]
    assert choose([voting(labels), voting(labels)], nearest).chosen == [0]


def test_lumping_classes_together_does_not_win_the_choice():
    rows, labels = blobs(200)
    lumped, right = voting(labels.clip(max=1)), voting(labels, 0.02)
    assert choose([voting(labels, 0.5), lumped, right], scores.neighbours(rows), np.full(3, 1 / 3)).chosen[0] == 2


def test_labelled_rows_settle_what_consistency_cannot_and_a_diverged_model_is_left_out():
    rows, labels = blobs(200)
    outputs = [voting(labels, 0.6), voting((labels + 1) % 3), voting(labels), voting(labels)]
    pool = [Candidate(str(at), each, self_trained=at > 0, diverged=at == 3) for at, each in enumerate(outputs)]
    held_out = HeldOutScores(200, 0.95, 0.95, 0.95, 0.9, 0.0, 0.0, True)
    for told, winner in ((labels[-9:], 2), ((labels[-9:] + 1) % 3, 1)):
        evidence = Evidence(pool, scores.neighbours(rows), np.full(3, 1 / 3), held_out, 0.5, labels=told)
        assert selection.choose(evidence).chosen == [winner]


@pytest.mark.parametrize("seed", range(6))
def test_auto_never_ships_a_model_estimated_to_be_worse(seed):
    rng = np.random.default_rng(seed)
    target = blobs(150, width=3, shift=rng.uniform(0, 2), shares=rng.dirichlet([1, 1, 1]), seed=seed + 1)[0]
    summary = (
        AdaptiveClassifier(steps=50, metric=["accuracy", "balanced"][seed % 2])
        .fit(*blobs(150, width=3), X_target=target)
        .summary_
    )
    assert summary["estimated_accuracy"] >= summary["source_only_estimated_accuracy"]
    assert (summary["effect"] == "none") == (summary["chosen"] == ["source-only"])


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_longhand(seed):
    rng = np.random.default_rng(seed)
    pool, rows = rng.dirichlet(np.ones(4), (3, 30)), rng.normal(size=(30, 5))
    predicted, nearest = pool[0].argmax(1), scores.neighbours(rows, 3)
    assert not (nearest == np.arange(30)[:, None]).any()
    agreeing = sum(predicted[row] == predicted[other] for row in range(30) for other in nearest[row])
    assert scores.neighbour_agreement(pool[0], nearest) == pytest.approx(agreeing / 90)
    assert scores.pool_agreement(pool[0], pool) == np.mean(predicted == pool.mean(0).argmax(1))
    np.testing.assert_allclose(scores.smooth(pool[0], nearest).sum(1), 1, rtol=1e-5)
    calibrated = scores.with_temperature(pool[0], scores.temperature_for(pool[0], 0.7))
    assert calibrated.max(1).mean() == pytest.approx(0.7, abs=1e-3)
    assert (calibrated.argmax(1) == predicted).all()


def test_calibration_error_by_hand():
    assert scores.calibration_error(np.array([0.9, 0.9, 0.5, 1.0]), np.array([1, 0, 1, 1])) == pytest.approx(
        (0.8 + 0.5) / 4
    )


@pytest.mark.parametrize("seed", range(5))
def test_evaluation_matches_longhand(seed):
    rng, classes = np.random.default_rng(seed), np.array(["a", "b"])
    p, labels = rng.random(50), rng.choice(classes, 50, p=[0.7, 0.3])
    result = evaluate(np.split(np.stack([1 - p, p], axis=1), [20]), labels, classes)
    is_b, right = labels == "b", (p > 0.5) == (labels == "b")
    assert result["accuracy"] == right.mean()
    assert result["balanced_accuracy"] == pytest.approx((right[is_b].mean() + right[~is_b].mean()) / 2)
    assert result["roc_auc"] == pytest.approx((p[is_b, None] > p[~is_b]).mean())
    assert result["average_precision"] == pytest.approx(np.mean([is_b[p >= cut].mean() for cut in p[is_b]]))
    assert result["brier"] == pytest.approx(np.square(p - is_b).mean())
    assert result["majority_class_accuracy"] == max(is_b.mean(), (~is_b).mean())
    assert result["confusion"]["a"]["b"] == (~is_b & ~right).sum()
    for end in result["accuracy_interval"]:  # Wilson's ends are where the score test just rejects
        assert abs(right.mean() - end) == pytest.approx(1.96 * (end * (1 - end) / 50) ** 0.5, rel=1e-3)


def test_evaluation_counts_unknown_labels_as_errors_and_needs_two_classes_for_a_ranking():
    result = evaluate([np.array([[0.9, 0.1], [0.8, 0.2]])], np.array(["a", "new"]), np.array(["a", "b"]))
    assert (result["accuracy"], result["unknown_labels"], result["roc_auc"]) == (0.5, ["new"], None)


def test_evaluating_on_training_rows_says_so():
    X, y = blobs(900)
    model = AdaptiveClassifier("source-only").fit(X, y)
    assert "training rows" in model.evaluate(X[::-3], y[::-3])["notes"][0]
    assert model.evaluate(*blobs(900, seed=1))["notes"] == []
