import logging
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from samples import pictures, stripes

from acclimate import AdaptiveClassifier, load, scores
from acclimate.assessment.estimate import Assessor
from acclimate.encoders import Photos
from acclimate.encoders.blocks import HALF_SIZE, LAST_BLOCKS, cut
from acclimate.encoders.varying import varied
from acclimate.estimators.encoding import encode
from acclimate.estimators.plan import make_plan
from acclimate.estimators.reading import read_domains
from acclimate.learners.depth import backbone_step, choose_depth
from acclimate.learners.network import Backbones
from acclimate.learners.tuned import Tuned
from acclimate.profiles.source import HeldOutScores
from acclimate.readers.data import TableOptions
from acclimate.runtime.rows import Rows
from acclimate.selection.choice import choose
from acclimate.selection.evidence import Candidate, Evidence
from acclimate.training.activations import cache_views, view_count
from acclimate.training.checkpoints import Checkpoints

SOURCE, LABELS = pictures(40)
TARGET = pictures(40, seed=1)[0] + np.uint8([0, 90, 0])


def force(monkeypatch, depth):
    monkeypatch.setattr("acclimate.learners.tuning.choose_depth", lambda run, *_: cut(run.preparation.encoder, depth))


def tuned_part(model):
    return next(part for part in model.model_.predictor.modules() if isinstance(part, Tuned))


@pytest.mark.parametrize(
    ("backbone", "depth"), [("tiny_resnet", LAST_BLOCKS), ("tiny_resnet", HALF_SIZE), ("tiny_vit", LAST_BLOCKS)]
)
def test_it_joins_the_frozen_candidates_and_is_saved(backbone, depth, request, tmp_path, monkeypatch, caplog):
    force(monkeypatch, depth)
    model = AdaptiveClassifier(backbone=request.getfixturevalue(backbone), finetune=True, steps=10)
    with caplog.at_level(logging.INFO, "acclimate"):
        model.fit(SOURCE, LABELS, TARGET)
    assert f"trains {depth}, and will take about" in caplog.text
    names = [candidate["name"] for candidate in model.summary_["candidates"]]
    assert (names[0], names[-1]) == ("source-only", "cdan-e+mcc (fine-tuned)")
    assert model.score(TARGET, LABELS) > 0.9
    model.save(tmp_path / "run")
    np.testing.assert_allclose(load(tmp_path / "run").predict_proba(TARGET), model.predict_proba(TARGET), atol=1e-5)
    assert model.adapt(SOURCE).check(SOURCE)["drifted"] is False


def test_retraining_every_layer_beats_the_frozen_source_model(tiny_resnet, monkeypatch):
    force(monkeypatch, HALF_SIZE)
    source, (target, truth) = stripes(120), stripes(120, faded=True, seed=1)
    frozen = AdaptiveClassifier("source-only", tiny_resnet).fit(*source)
    tuned = AdaptiveClassifier("cdan-e", tiny_resnet, steps=60, finetune=True).fit(*source, target)
    assert frozen.score(target, truth) < 0.7 < 0.85 < tuned.score(target, truth)


def test_the_last_blocks_learn_but_keep_their_pretrained_statistics(tiny_resnet, tmp_path, monkeypatch):
    force(monkeypatch, LAST_BLOCKS)
    monkeypatch.setenv("ACCLIMATE_BF16", "0")
    model = AdaptiveClassifier("alda", tiny_resnet, steps=10, finetune=True).fit(SOURCE, LABELS, TARGET)
    tuned, pretrained = tuned_part(model), cut(Photos.of(tiny_resnet, False))
    for after, before in ((tuned.stem, pretrained.stem), (tuned.network.backbone, pretrained.trained)):
        changed = [not torch.equal(value, before.state_dict()[name]) for name, value in after.state_dict().items()]
        assert changed == [value.ndim == 4 and after is not tuned.stem for value in after.state_dict().values()]

    model.export(tmp_path / "model.onnx")
    pixels = model.model_.preparation.encoder.inputs(TARGET).take(np.arange(len(TARGET)))[0].numpy()
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": pixels})[0]
    np.testing.assert_allclose(exported, model.predict_proba(TARGET), atol=1e-3)

    saved = tuned.saved() | {"stem": {"extractor.model.bn1.running_mean": torch.ones(32)}}
    del saved["depth"]
    restored = Tuned.restored(saved, Backbones(model.model_.preparation, None))
    assert restored.stem.extractor.model.bn1.running_mean.eq(1).all()


def test_every_layer_trains_only_where_the_pretrained_features_fail(tiny_resnet):
    domains = read_domains(TableOptions(), [(SOURCE, LABELS)], TARGET)
    plan = make_plan(AdaptiveClassifier(backbone=tiny_resnet, finetune=True).get_params(), domains)
    encoded = encode(domains, plan, Checkpoints())
    sure, unsure = np.float32([[0.9, 0.1]]), np.float32([[0.6, 0.4]])
    assert choose_depth(encoded.trainer, encoded.pixels, unsure).depth == HALF_SIZE  # any layer can see a colour
    assert choose_depth(encoded.trainer, encoded.pixels, sure).depth == LAST_BLOCKS
    unrelated = encoded.pixels.subset(np.random.default_rng(0).permutation(len(LABELS)))
    assert choose_depth(encoded.trainer, unrelated, unsure).depth == LAST_BLOCKS


@pytest.mark.parametrize(("size", "trained_at"), [(32, 32), (224, 112)])
def test_only_large_images_are_halved(tiny_resnet, size, trained_at):
    stem = cut(replace(Photos.of(tiny_resnet, False), size=size), HALF_SIZE).stem
    assert stem(torch.full((1, size, size, 3), 7, dtype=torch.uint8)).tolist() == [
        [[[7] * 3] * trained_at] * trained_at
    ]


def test_the_rate_follows_the_size_of_the_weights(tiny_resnet):
    halves = cut(Photos.of(tiny_resnet, False))
    step = backbone_step(halves)
    for weight in halves.trained.parameters():
        weight.data *= 10
    assert backbone_step(halves) == pytest.approx(10 * step)


@pytest.mark.parametrize("seed", range(5))
def test_only_labels_let_it_overrule_a_row_that_the_frozen_candidates_are_sure_of(seed):
    rng = np.random.default_rng(seed)
    frozen = rng.dirichlet([0.3] * 3, 200).astype(np.float32).clip(1e-6)
    contrary = np.eye(3, dtype=np.float32)[(frozen.argmax(1) + 1) % 3] * 0.97 + 0.01
    pool = [Candidate("source-only", frozen), Candidate("tuned", contrary, self_trained=True, fine_tuned=True)]
    held_out = HeldOutScores(200, 0.95, 0.95, 0.95, 0.9, 0.0, 0.0, True)
    evidence = Evidence(pool, scores.neighbours(frozen), np.full(3, 1 / 3), held_out, 0.5)
    assert choose(replace(evidence, labels=contrary.argmax(1)[-10:])).chosen == [1]
    kept = choose(evidence).consensus.argmax(1) == frozen.argmax(1)
    assert kept[frozen.max(1) > 0.8].all()
    assert not kept.all()
    before, after = (Assessor.of(each, choose(each)).blend for each in (evidence.frozen, evidence))
    assert after == pytest.approx((before.accuracy, before.reach + (1 - kept.mean()) / 2))


def test_the_cache_starts_with_each_image_as_it_is():
    pixels = torch.from_numpy(SOURCE)
    cache = cache_views(torch.Tensor.half, Rows.of(pixels), varies=True)
    views = cache.rows.take(np.arange(len(cache.rows)))[0]
    assert cache.origins.tolist() == [*range(40)] * 8
    assert torch.equal(cache.unvaried.take(np.arange(40))[0], pixels.half())
    assert (views[40:] != pixels[cache.origins[40:]]).flatten(1).any(1).all()
    assert (views.float().mean((1, 2)).argmax(1).numpy() == 2 * (cache.origins % 2)).all()  # red stays red


@pytest.mark.parametrize("n_images", [1, 97, 400, 900, 3000, 10**6])
def test_the_cache_stays_inside_two_gigabytes(n_images):
    example = torch.empty(2**20, dtype=torch.half)
    count = view_count(n_images, example)
    assert min(n_images, 1024) <= count <= 1024
    assert count < n_images or count % n_images == 0


def test_only_strong_variation_inverts():
    dark = torch.full((300, 8, 8, 3), 30, dtype=torch.uint8)
    torch.manual_seed(0)
    assert varied(dark, 0.5).max() < 128
    assert 0.05 < (varied(dark)[:, 0, 0, 0] > 128).float().mean() < 0.25
