import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from samples import reviews, waves

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.encoders import Signals, Text


@pytest.mark.parametrize(("bf16", "tolerance"), [("0", 1e-5), ("1", 0.05)])
def test_text_gets_its_prefix_and_mean_pooling_whatever_its_batch(tiny_bert, monkeypatch, bf16, tolerance):
    monkeypatch.setenv("ACCLIMATE_BF16", bf16)
    texts = [*reviews(8)[0], "", "good " * 500]
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(tiny_bert),
        transformers.AutoModel.from_pretrained(tiny_bert),
    )
    alone = [
        model(**tokenizer(f"query: {text}", truncation=True, max_length=40, return_tensors="pt"))[0][0].mean(0)
        for text in texts
    ]
    np.testing.assert_allclose(
        Text.of(tiny_bert, False).embed(texts, torch.device("cpu")), torch.stack(alone).detach(), atol=tolerance
    )


@pytest.mark.parametrize("finetune", [False, True])
def test_a_list_of_strings(tiny_bert, tmp_path, finetune):
    target, truth = reviews(noun="film", seed=1)
    model = AdaptiveClassifier("cdan-e", tiny_bert, steps=60, finetune=finetune).fit(*reviews(), X_target=target)
    assert model.score(target, truth) > 0.9
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_proba(target), model.predict_proba(target))


@pytest.mark.parametrize("finetune", [False, True])
def test_a_table_uses_both_its_text_and_its_other_columns(tiny_bert, finetune):
    texts, opinion = reviews(120)
    price = np.where(np.arange(120) % 4 < 2, 10.0, 90.0)
    frame, labels = pd.DataFrame({"review": texts, "price": price}), np.char.add(opinion, price.astype(str))
    model = AdaptiveClassifier("source-only", tiny_bert, steps=150, finetune=finetune).fit(frame, labels)
    assert model.score(frame, labels) > 0.9


def test_a_backbone_of_the_wrong_kind_is_refused(tiny_vit):
    with pytest.raises(InputError, match="not a text model"):
        AdaptiveClassifier("source-only", tiny_vit).fit(*reviews())


@pytest.mark.parametrize("backbone", ["auto", "signal-cnn"])
def test_signals_adapt_to_another_sensor_with_gaps(tmp_path, backbone):
    target, truth = waves(gain=2.5, seed=1)
    target[::3, 0, 5:9] = np.nan
    AdaptiveClassifier("cdan-e", backbone, steps=60, batch_size=16).fit(*waves(), X_target=target).save(tmp_path)
    assert load(tmp_path).score(target, truth) > 0.9
    with pytest.raises(InputError, match="2 channels × 20 steps"):
        load(tmp_path).predict(target[:, :, :20])


@pytest.mark.parametrize("length", [1, 2, 48])
def test_signal_augmentation_stays_near_the_signal(length):
    signals = waves()[0][:, :, :length] + 100
    (changed,) = Signals.fit([signals], None).augment((torch.from_numpy(signals),))
    assert changed.shape == signals.shape
    assert 0 < (changed - torch.from_numpy(signals)).abs().max() < 5
