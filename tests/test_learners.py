import lightgbm
import numpy as np
import pytest
import torch
from samples import blobs
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.learners import trees
from acclimate.learners.linear import fit_discriminant

X, y = blobs(300, 4)
X_new, y_new = blobs(300, 4, shift=4, seed=1)


@pytest.mark.parametrize("classes", [2, 4])
def test_our_walk_down_boosted_trees_gives_lightgbms_probabilities(classes, monkeypatch):
    boosters, train = [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *given: boosters.append(train(*given)) or boosters[-1])
    folds = [trees.fit_boosted(X[rows], y[rows] % classes, 0) for rows in (slice(150), slice(150, None))]
    logits = np.mean([booster.predict(X_new, raw_score=True) for booster in boosters], axis=0)
    expected = softmax(logits if classes > 2 else np.stack([0 * logits, logits], axis=1), axis=1)
    np.testing.assert_allclose(trees.Trees.averaged(folds).probabilities(X_new), expected, atol=1e-5)


def test_our_walk_down_a_forest_gives_scikit_learns_probabilities():
    theirs = ExtraTreesClassifier(30, min_samples_leaf=2, max_depth=16, random_state=3).fit(X, y)
    np.testing.assert_allclose(trees.fit_forest(X, y, 3).probabilities(X_new), theirs.predict_proba(X_new), atol=1e-3)


def test_the_discriminant_is_bayes_rule_for_gaussians_with_a_shrunk_covariance():
    means = np.array([X[y == k].mean(0) for k in range(4)])
    within = np.cov((X - means[y]).T, bias=True)
    covariance = 0.9 * within + (0.1 * np.trace(within) / 8 + 1e-3 * X.var(0).mean()) * np.eye(8)
    expected = softmax(np.stack([multivariate_normal(mean, covariance).logpdf(X) for mean in means], axis=1), axis=1)
    np.testing.assert_allclose(fit_discriminant(X, y, 0).probabilities(X), expected, atol=1e-3)


def test_source_only_learns_what_no_linear_model_can():
    rows = np.random.default_rng(0).normal(size=(2000, 4))
    labels = rows[:, 0] * rows[:, 1] > 0
    assert AdaptiveClassifier("source-only").fit(rows[:1000], labels[:1000]).score(rows[1000:], labels[1000:]) > 0.93


@pytest.mark.parametrize(
    "estimator",
    [lightgbm.LGBMClassifier(verbose=-1), RandomForestClassifier(20), make_pipeline(StandardScaler(), LinearSVC())],
    ids=["lightgbm", "forest", "no probabilities"],
)
def test_an_estimator_of_the_users_own_is_adapted_and_saved(estimator, tmp_path):
    plain, adapted = (
        AdaptiveClassifier(method, steps=100, estimator=estimator).fit(X, y, X_target=X_new)
        for method in ("source-only", "auto")
    )
    assert adapted.score(X_new, y_new) > plain.score(X_new, y_new) + 0.1
    assert adapted.summary_["effect"] == "helped"
    assert not hasattr(estimator, "classes_")
    adapted.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_proba(X_new), adapted.predict_proba(X_new))
    with pytest.raises(InputError, match="cannot be exported"):
        adapted.export(tmp_path / "model.onnx")


class Homemade(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_, self.classes_ = LogisticRegression().fit(X, y), np.unique(y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (KNeighborsClassifier(), "keeps rows"),
        (make_pipeline(StandardScaler(), SVC()), "keeps rows"),
        (Homemade(), "Homemade"),
    ],
    ids=["neighbours", "support vectors", "unknown code"],
)
def test_an_estimator_that_cannot_be_saved_safely_says_why(estimator, cause, tmp_path):
    model = AdaptiveClassifier(steps=50, estimator=estimator).fit(X, y, X_target=X_new)
    assert model.score(X_new, y_new) > 0.9
    with pytest.raises(InputError, match=f"cannot be saved.*{cause}"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.glob("model/*"))


def test_an_estimator_must_be_a_classifier_of_fixed_features():
    with pytest.raises(InputError, match="must be a scikit-learn classifier"):
        AdaptiveClassifier(estimator=LinearRegression()).fit(X, y)
    with pytest.raises(InputError, match="needs fixed features"):
        AdaptiveClassifier(estimator=LogisticRegression(), backbone=torch.nn.Linear(8, 4), finetune=True).fit(X, y)


def test_a_saved_model_holds_no_row(tmp_path):
    model = AdaptiveClassifier(steps=50).fit(X, y, X_target=X_new, X_labelled=X_new[:9], y_labelled=y_new[:9])
    model.save(tmp_path)
    (weights,) = (path.read_bytes() for path in tmp_path.glob("*.safetensors"))
    scaled = model.model_.preparation.scaler(torch.from_numpy(np.vstack([X, X_new]))).numpy()
    assert not any(row.tobytes() in weights for row in np.vstack([X, X_new, scaled]))
