import numpy as np
import pytest
from samples import blobs
from sklearn import metrics
from sklearn.datasets import load_iris

from acclimate import AdaptiveClassifier, scores
from acclimate.auto.choice import choose
from acclimate.evaluation import evaluate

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
    assert summary["shift"]["size"] == "large"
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
    assert auto.summary_["target_shares"]["3"] == pytest.approx(0.25, abs=0.04)
    assert auto.score(target, truth) > 0.95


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


def voting(labels, wrong=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return 0.1 + 0.7 * np.eye(3)[np.where(rng.random(len(labels)) < wrong, rng.integers(3, size=len(labels)), labels)]


def test_the_choice_prefers_consistency_and_never_a_collapsed_or_diverged_model():
    rows, labels = blobs(200)
    nearest = scores.neighbours(rows)
    pool = [
        voting(labels, 0.3),
        voting(0 * labels),
        voting(labels, 0.5, 1),
        voting(labels),
        voting(labels, 0.05, 2),
        voting(labels),
    ]
    choice = choose(pool, nearest, diverged=[False] * 5 + [True])
    assert choice.chosen == [3, 4]
    assert choice.faults == [None, "collapsed", None, None, None, "diverged"]
    assert choose(pool[:2], nearest).chosen == [0]
    assert choose([voting(labels), voting(labels)], nearest).chosen == [0]


def test_lumping_classes_together_does_not_win_the_choice():
    rows, labels = blobs(200)
    lumped, right = voting(labels.clip(max=1)), voting(labels, 0.05)
    right = scores.with_temperature(right, np.resize([[0.5], [2]], (200, 1)))  # so the pool's mean favours neither
    pool = [voting(labels, 0.5), lumped, lumped, right, right]
    assert choose(pool, scores.neighbours(rows), target_shares=np.full(3, 1 / 3)).chosen == [3, 4]


def test_labelled_rows_settle_what_consistency_cannot():
    rows, labels = blobs(200)
    nearest, swapped = scores.neighbours(rows), voting((labels + 1) % 3)
    pool = [voting(labels, 0.6), swapped, swapped, voting(labels), voting(labels)]
    assert choose(pool, nearest, known=(nearest[:9], labels[:9])).chosen == [3, 4]
    assert choose(pool, nearest, known=(nearest[:9], (labels[:9] + 1) % 3)).chosen == [1, 2]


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


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("seed", range(5))
def test_evaluation_matches_scikit_learn(seed):
    rng, classes = np.random.default_rng(seed), np.array(["a", "b", "c", "d"])
    predicted, labels = rng.integers(4, size=50), rng.choice(["a", "c", "new"], 50, p=[0.8, 0.1, 0.1])
    result = evaluate(predicted, rng.random(50), labels, classes)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(labels, classes[predicted]))
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, classes[predicted]))
    assert result["macro_f1"] == pytest.approx(metrics.f1_score(labels, classes[predicted], average="macro"))
    assert result["confusion"]["a"]["b"] == ((labels == "a") & (predicted == 1)).sum()
