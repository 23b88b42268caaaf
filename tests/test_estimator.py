import random
import warnings

import joblib
import numpy as np
import pytest
import sklearn
import torch
from samples import blobs, pictures, waves
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.methods import Method
from acclimate.methods.registry import build_method
from acclimate.training.network import Neck, Network
from acclimate.training.objective import Objective
from acclimate.training.sampling import batches

X, y = blobs()
X_new, y_new = blobs(shift=1, seed=1)


def fit(method="alda", X=X, y=y, target=X_new, **options):
    return AdaptiveClassifier(method, **{"steps": 40, **options}).fit(X, y, X_target=target)


def test_scikit_learn_conventions(tmp_path):
    model = AdaptiveClassifier("cdan-e", steps=60)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert clone(model).get_params() == model.get_params()
    assert model.fit(X, y, X_target=X_new) is model
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.n_features_in_ == 8
    assert model.score(X_new, y_new) > 0.9
    assert model.transform(X_new).shape == (120, 256)
    np.testing.assert_allclose(model.predict_proba(X_new).sum(1), 1)
    joblib.dump(model, tmp_path / "model.joblib")
    np.testing.assert_array_equal(
        joblib.load(tmp_path / "model.joblib").predict_proba(X_new), model.predict_proba(X_new)
    )


def test_a_pipeline_transforms_the_target_too():
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("adapt", AdaptiveClassifier("alda", steps=40))]
        pipeline = Pipeline(steps, transform_input=["X_target"]).fit(X, y, X_target=X_new)
    scale = StandardScaler().fit(X).transform
    np.testing.assert_array_equal(
        pipeline.predict_proba(X_new), fit(X=scale(X), target=scale(X_new)).predict_proba(scale(X_new))
    )


@pytest.mark.parametrize(
    "names", [["cat", "dog"], [False, True], [-7, 40], [0.0, 1.0], np.array([3, 9], np.uint8)], ids=str
)
def test_labels_come_back_with_their_type(names, tmp_path):
    labels = np.array(names)[y % 2]
    fit(y=labels).save(tmp_path)
    predicted = load(tmp_path).predict(X_new)
    assert predicted.dtype == labels.dtype
    assert set(predicted) == set(labels)


def test_the_seed_decides_the_model_and_the_callers_generators_are_untouched():
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before, first = states(), fit("auto", steps=20)
    assert states() == before
    torch.rand(3)
    np.testing.assert_array_equal(first.predict_proba(X_new), fit("auto", steps=20).predict_proba(X_new))
    assert not np.array_equal(first.predict_proba(X_new), fit("auto", steps=20, random_state=1).predict_proba(X_new))


@pytest.mark.parametrize(("X", "y"), [blobs(), pictures(), waves()], ids=["features", "images", "signals"])
def test_source_only_never_looks_at_the_target(X, y):
    first, *others = (fit("source-only", X, y, target, steps=10).predict_proba(X) for target in (None, X[:5], X // 2))
    for other in others:
        np.testing.assert_array_equal(first, other)


@pytest.mark.parametrize(("X", "y"), [blobs(), pictures(), waves()], ids=["features", "images", "signals"])
@pytest.mark.parametrize("method", ["auto", "cdan-e"])
def test_one_row_gives_what_it_gives_in_a_batch(X, y, method):
    model = fit(method, X, y, X // 2, steps=20)
    np.testing.assert_allclose(model.predict_proba(X[3:4]), model.predict_proba(X)[3:4], atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "alda"])
@pytest.mark.parametrize(("n_source", "n_target"), [(3, 1), (5, 65), (65, 2)])
@pytest.mark.parametrize("make", [blobs, waves])
def test_tiny_and_lopsided_domains(make, method, n_source, n_target):
    target = make(n_target)[0]
    probabilities = fit(method, *make(n_source), target, steps=4).predict_proba(target)
    np.testing.assert_allclose(probabilities.sum(1), np.ones(n_target))


def test_training_draws_every_row_of_both_domains():
    seen = set()

    class Spy(torch.nn.Linear):
        def forward(self, rows):
            if self.training:
                seen.update(rows[:, 0].tolist())
            return super().forward(rows)

    rows = np.linspace(1, 2, 1000, dtype=np.float32)[:, None]
    source = np.arange(1000) % 100 == 0
    fit("dann", rows[source], np.arange(10) % 2, rows[~source], backbone=Spy(1, 4), steps=16, settings={"noise": 0})
    assert len(seen) == 1000


@pytest.mark.parametrize("seed", range(5))
def test_sampling_is_even_or_follows_its_weights(seed):
    rng = np.random.default_rng(seed)
    n, size = rng.integers(2, 50, 2)
    weights = rng.random(n)
    for given, expected in ((None, np.ones(n)), (weights, weights / weights.mean())):
        stream = batches(n, size, rng, given)
        counts = np.bincount(np.concatenate([next(stream) for _ in range(20 * n)]), minlength=n) / (20 * size)
        np.testing.assert_allclose(counts, expected, atol=0 if given is None else 0.25)


def test_a_class_with_one_row_and_classes_missing_from_the_target():
    names = np.array(["b", "c", "d"])[y]
    names[0] = "a"
    kept = y_new == 2
    result = fit(y=names, target=X_new[y_new > 0], steps=100).evaluate(X_new[kept], ["d"] * kept.sum())
    assert result["accuracy"] >= 0.85
    assert result["per_class"]["d"]["n"] == 40


def test_divergence_stops_names_the_term_and_keeps_the_last_good_state():
    class Explodes(Method):
        def terms(self, batch):
            return {"fuse": batch.target.logits.sum() * (torch.nan if batch.ramp > 0.99 else 0)}

    with pytest.warns(UserWarning, match="diverged: its fuse loss .* at step 100"):
        model = fit(Explodes, steps=200)
    assert model.score(X_new, y_new) > 0.9


def test_collapse_is_put_in_plain_words():
    class Collapses(Method):
        def terms(self, batch):
            return {"one class": -50 * batch.target.logits.log_softmax(1)[:, 0].mean()}

    with pytest.warns(UserWarning, match="collapsed to one class"):
        fit(Collapses, steps=100)


def test_a_saturated_discriminator_is_put_in_plain_words():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit("dann:strength=0", target=X_new + 50, steps=200, settings={"per_domain": False})
    assert any("saturated" in str(warning.message) for warning in caught)


def test_the_users_module_is_trained_as_a_copy_and_loads_with_its_class(tmp_path):
    def module():
        return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1))

    (images, labels), mine = pictures(), module()
    before = mine[0].weight.clone()
    model = fit("cdan", images, labels, images, backbone=mine)
    assert model.score(images, labels) == 1
    assert torch.equal(mine[0].weight, before)
    model.save(tmp_path)
    with pytest.raises(InputError, match=r"backbone=YourModule"):
        load(tmp_path)
    np.testing.assert_array_equal(load(tmp_path, backbone=module()).predict_proba(images), model.predict_proba(images))


def test_each_source_gets_its_own_batch_and_method():
    sizes = []

    class Counts(Method):
        def terms(self, batch):
            sizes.append((id(self), sorted(set(batch.labels.tolist()))))
            return {"nothing": 0 * batch.target.logits.sum()}

    AdaptiveClassifier(Counts, steps=1, settings={"reweight": False}).fit(
        X, y, X_target=X_new, domains=np.where(y == 0, "first", "second")
    )
    (first, first_classes), (second, second_classes) = sizes
    assert first != second
    assert (first_classes, second_classes) == ([0], [1, 2])


def test_labelled_target_rows_teach_what_the_source_cannot():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    source, target = rng.normal(size=(2, 200, 4)).astype(np.float32)
    source[:, 0] += 6 * labels
    target[:, 0] += 6 * (1 - labels)  # the classes have traded places
    plain = AdaptiveClassifier(steps=100).fit(source, labels, X_target=target[10:])
    helped = AdaptiveClassifier(steps=100).fit(
        source, labels, X_target=target[10:], X_labelled=target[:10], y_labelled=labels[:10]
    )
    assert plain.score(target, labels) < 0.75 < 0.85 < helped.score(target, labels)


def test_missing_and_wild_values_do_not_swamp_the_network():
    source, target = X.copy(), X_new.copy()
    source[::9, 0], source[5, 1], target[::5, 2], target[::7, 3], target[1, 4] = np.nan, 1e12, np.nan, 1e6, np.inf
    assert fit(X=source, target=target, steps=100).score(target, y_new) > 0.85


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": y[:5]}, "one label for each"),
        ({"y": 0 * y}, "only one class"),
        ({"y": X[:, 0]}, "looks continuous"),
        ({"target": None}, "X_target"),
        ({"target": X_new[:, :3]}, "has 3 features, but acclimate is expecting 8"),
        ({"target": X_new[:0]}, "empty"),
        ({"target": waves()[0]}, "one kind"),
        ({"target": X_new[0]}, "single row"),
        ({"X": np.zeros((120, 20_001), np.uint8)}, "limit is 20,000"),
        ({"X": np.zeros((30_000, 1)), "y": np.arange(30_000) // 2, "target": X[:, :1]}, "limit is 10,000"),
        ({"steps": 0}, "steps must be"),
        ({"settings": {"rat": 1}}, "no training setting"),
        ({"device": "cuda:99"}, "not available"),
        ({"finetune": True}, "no images or text"),
        ({"recipe": "other"}, "no recipe"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        fit(**changes)


def test_a_run_without_a_warm_up_still_estimates_its_accuracy():
    model = fit(steps=200, settings={"warm_up": 0})
    assert model.summary_["held_out_source_accuracy"] > 0.85
    assert abs(model.summary_["estimated_accuracy"] - model.score(X_new, y_new)) < 0.1


def test_a_whole_step_compiles_as_one_graph():
    objective = Objective(Network(torch.nn.Identity(), 8, Neck(16), 3), [build_method("alda+cdan-e+mcc", 16, 3, {})])
    step = [(torch.from_numpy(X),), (torch.from_numpy(X_new),)], [torch.from_numpy(y)], torch.tensor(0.3)
    torch.testing.assert_close(torch.compile(objective, fullgraph=True, backend="eager")(*step), objective(*step))
