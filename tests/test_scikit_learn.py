import numpy as np
import pytest
import torch
from samples import blobs
from sklearn.model_selection import cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from acclimate import AdaptiveClassifier, AdaptiveRegressor, InputError, Target

X, y = blobs()


@parametrize_with_checks([AdaptiveClassifier(), AdaptiveRegressor()])
def test_the_contract(estimator, check):
    check(estimator)


def test_cross_validation_keeps_the_target_whole():
    runs = cross_validate(
        AdaptiveClassifier("source-only"), X, y, cv=2, params={"X_target": Target(X + 1)}, return_estimator=True
    )
    assert [model.summary_["target_rows"] for model in runs["estimator"]] == [len(X)] * 2


def test_set_output_and_weights():
    model = (
        AdaptiveClassifier("source-only")
        .set_output(transform="pandas")
        .fit(X, y, sample_weight=np.where(y == 0, 1.5, 0.5))
    )
    assert model.transform(X).columns[0] == "adaptiveclassifier0"
    assert model.summary_["source_shares"]["0"] == pytest.approx(0.6, abs=0.01)
    with pytest.raises(InputError, match="put it in a list"):
        model.predict("one sentence " * 50)


@pytest.mark.parametrize("finetune", [None, False])
def test_finetune_false_freezes_a_module_of_your_own(finetune):
    own = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    model = AdaptiveClassifier("alda", own, steps=20, finetune=finetune).fit(X, y, X_target=X + 1)
    (used, *_) = (part for part in model.to_module().modules() if [*map(type, part.children())] == [*map(type, own)])
    assert all(map(torch.equal, used.state_dict().values(), own.state_dict().values())) == (finetune is False)
