"""Folders as data sets are published, sounds, and backbones as their makers run them."""

import shutil
import socket

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from samples import domains_of, pictures, reviews, save_pictures, spawn, waves
from scipy import ndimage

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.encoders import Audio, Photos, Text, hub, text
from acclimate.readers.pictures import Framing, decode, white_level

CPU = torch.device("cpu")


def cosines(ours, theirs):
    return torch.cosine_similarity(torch.as_tensor(ours), torch.as_tensor(theirs).flatten(1)).numpy()


def test_splits_are_never_classes_but_a_train_among_buses_is(tmp_path):
    for folder in ("data/train/red", "data/test", "traffic/train", "traffic/bus"):
        save_pictures(tmp_path / folder, labelled=False, n=2)
    with pytest.raises(InputError, match=r"Did you mean .*train"):
        domains_of(tmp_path / "data")
    assert domains_of(tmp_path / "traffic").classes.tolist() == ["bus", "train"]


@pytest.mark.parametrize("layout", ["metadata.csv", "metadata.jsonl", "names", "stems"])
def test_labels_in_a_table_beside_the_images(tmp_path, layout):
    paths, names = save_pictures(tmp_path / "train", labelled=False), pictures()[1]
    save_pictures(tmp_path / "test", labelled=False, seed=1)
    frame = pd.DataFrame(
        {"file_name": [path.stem if layout == "stems" else path.name for path in paths], "label": names}
    )[::-1]
    table = tmp_path / "train" / layout if "." in layout else tmp_path / "train.csv"
    frame.to_json(table, orient="records", lines=True) if layout.endswith("jsonl") else frame.to_csv(table, index=False)
    domains = domains_of(tmp_path / "train" if "." in layout else table, label="label")
    assert dict(zip(domains.sources[0].paths, domains.classes[domains.labels[0]], strict=True)) == dict(
        zip(map(str, paths), names, strict=True)
    )


def test_paths_of_another_kind_never_become_text():
    with pytest.raises(InputError, match="not images or sounds"):
        AdaptiveClassifier().fit([f"scans/{name}/{row}.dcm" for row, name in enumerate("ab" * 5)], list("ab" * 5))


def test_one_scale_serves_all_deep_images(tmp_path):
    for row, level in enumerate([200, 1000, 4000]):
        pixels = np.full((40, 40), level, np.uint16)
        pixels[0, 0] = 60_000 if row == 1 else level
        (tmp_path / str(row)).mkdir()
        Image.fromarray(pixels).save(tmp_path / str(row) / "a.png")
    images = domains_of(tmp_path).sources[0]
    assert [decode(images, row, Framing(8, 1, white=white_level([images])))[4, 4, 0] for row in range(3)] == [
        12,
        62,
        249,
    ]


def test_signals_stored_time_first_give_the_same_model():
    X, y = waves()
    first, second = (AdaptiveClassifier("source-only").fit(each, y) for each in (X, X.swapaxes(1, 2)))
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X.swapaxes(1, 2)), atol=1e-3)


def test_augmentation_that_destroys_the_classes_is_dropped():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = np.sin(0.3 * np.arange(64) + rng.uniform(0, 6, (400, 1, 1))) * (1 + 0.1 * y[:, None, None])
    model = AdaptiveClassifier("source-only", "signal-cnn", steps=200).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95


def photographs():
    noise = np.random.default_rng(0).normal(size=(4, 90, 140, 3))
    return (128 + 700 * ndimage.gaussian_filter(noise, (0, 4, 4, 0))).clip(0, 255).astype(np.uint8)


@pytest.fixture
def classifier_vit(tmp_path):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=32, patch_size=8, **sizes)
    ).save_pretrained(tmp_path / "vit")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path / "vit")
    return tmp_path / "vit"


@torch.no_grad()
def test_image_features_are_those_of_the_libraries(classifier_vit, tiny_vit, tiny_resnet):
    import timm
    import transformers

    images = [*map(Image.fromarray, photographs())]
    for folder in (classifier_vit, tiny_vit):
        pixels = transformers.AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt")
        theirs = transformers.AutoModel.from_pretrained(folder)(**pixels).last_hidden_state[:, 0]
        assert cosines(Photos.of(str(folder), False).embed(photographs(), CPU), theirs).min() > 0.99
    model = timm.create_model(f"local-dir:{tiny_resnet}", checkpoint_path=f"{tiny_resnet}/model.safetensors").eval()
    model.reset_classifier(0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert (
        cosines(
            Photos.of(tiny_resnet, False).embed(photographs(), CPU), model(torch.stack([*map(transform, images)]))
        ).min()
        > 0.99
    )


@pytest.mark.parametrize("pooling", ["mean", "weightedmean", ("cls", "max")])
def test_text_features_are_those_of_sentence_transformers(tiny_bert, tmp_path, pooling):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    pool = modules.Pooling(32, pooling, include_prompt=False)
    parts = [
        modules.Transformer(tiny_bert),
        pool,
        modules.Dense(pool.pooling_output_dimension, 12),
        modules.Normalize(),
    ]
    model = SentenceTransformer(modules=parts, prompts={"query": "query: "}, default_prompt_name="query", device="cpu")
    model.save(str(tmp_path / "st"))
    texts = reviews(6)[0]
    assert cosines(Text.of(str(tmp_path / "st"), False).embed(texts, CPU), model.encode(texts)).min() > 0.999


def test_missing_weights_and_a_missing_tokenizer_are_refused(classifier_vit, tiny_resnet, tiny_bert, tmp_path):
    for folder, lacking in ((classifier_vit, ".1."), (shutil.copytree(tiny_resnet, tmp_path / "resnet"), "layer2")):
        weights = load_file(folder / "model.safetensors")
        save_file(
            {key: value.clone() for key, value in weights.items() if lacking not in key},
            folder / "model.safetensors",
            {"format": "pt"},
        )
        with pytest.raises(InputError, match="backbone"):
            Photos.of(str(folder), False).extractor()
    bare = shutil.copytree(tiny_bert, tmp_path / "bert", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(InputError, match="no tokenizer"):
        AdaptiveClassifier(backbone=bare).fit(*reviews())


def test_a_cached_backbone_loads_when_the_hub_hangs(tiny_vit, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--made--up"
    shutil.copytree(tiny_vit, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    save_pictures(tmp_path / "images")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE")
        data = ["--source", tmp_path / "images", "--target", tmp_path / "images"]
        result = spawn("fit", *data, "--out", tmp_path / "run", "--backbone", "made/up")
    assert result.returncode == 0, result.stderr


def test_a_gated_backbone_says_how_to_log_in(monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    class Gated(GatedRepoError):
        def __init__(self):
            pass

    def gated(*_, **__):
        raise Gated

    monkeypatch.setattr("huggingface_hub.model_info", gated)
    with pytest.raises(InputError, match="hf auth login"):
        hub.Pretrained.find("made/gated")


def test_the_text_encoder_suits_the_languages_of_both_domains():
    english = ["This kettle stopped working after a week, and nobody answered my letters.", "ok lol c u 2moro"] * 5
    german = ["Der Wasserkocher war nach einer Woche kaputt, und niemand hat auf meine Briefe geantwortet."] * 5
    assert text.default_backbone([english, english]) == text.DEFAULT_BACKBONE
    assert text.default_backbone([english, german]) == text.MULTILINGUAL_BACKBONE


@pytest.mark.parametrize(
    ("names", "vote"),
    [(None, False), ({"c0": "good great", "c1": "bad awful"}, True), (["bad awful", "good great"], False)],
)
def test_class_names_vote_only_where_the_source_bears_them_out(tiny_bert, tmp_path, names, vote):
    texts, labels = ["good great", "bad awful", "great good good", "awful bad bad"] * 10, ["c0", "c1"] * 20
    model = AdaptiveClassifier(backbone=tiny_bert, class_names=names).fit(texts, labels, X_target=texts)
    assert any("have a vote" in note for note in model.summary_["notes"]) == vote
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_proba(texts), model.predict_proba(texts))


@pytest.fixture(scope="module")
def tiny_whisper(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("whisper")
    sizes = {
        f"{side}_{size}": value
        for side in ("encoder", "decoder")
        for size, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 16))
    }
    torch.manual_seed(0)
    transformers.WhisperModel(transformers.WhisperConfig(d_model=16, **sizes)).save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def test_thirty_seconds_give_whispers_own_features(tiny_whisper):
    import transformers

    samples = np.random.default_rng(0).normal(0, 0.1, 480_000).astype(np.float32)
    spectrum = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt").input_features
    theirs = transformers.WhisperModel.from_pretrained(tiny_whisper).encoder(spectrum).last_hidden_state.mean(1)
    ours = Audio.of(tiny_whisper).extractor().eval()(torch.from_numpy(samples)[None, None])
    torch.testing.assert_close(ours[:, :96], torch.cat([theirs, spectrum.mean(2)], 1), atol=1e-3, rtol=0)


def test_sounds_of_any_format_rate_length_and_channels(tiny_whisper, tmp_path):
    rng, paths = np.random.default_rng(0), []
    for row in range(32):
        rate, suffix = (8000, 16_000, 22_050, 44_100)[row // 8], ("wav", "flac", "ogg", "mp3")[row // 2 % 4]
        tone = 0.3 * np.sin(
            2 * np.pi * (300, 1500)[row % 2] * np.arange(int(rate * (31 if row == 0 else rng.uniform(0.1, 0.6)))) / rate
        )
        paths.append(tmp_path / "clips" / ("hum", "whistle")[row % 2] / f"{row}.{suffix}")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(paths[-1], np.stack([tone] * (1 + row % 3 // 2), axis=1), rate)
    model = AdaptiveClassifier(backbone=tiny_whisper).fit_to_folder(
        tmp_path / "run", [tmp_path / "clips"], tmp_path / "clips"
    )
    assert load(tmp_path / "run").predict(paths).tolist() == ["hum", "whistle"] * 16
    assert model.export(tmp_path / "model.onnx") < 1e-3
    assert b'"sound": "' in model.suggest_to_file(paths, tmp_path / "s.csv", 3)[1].read_bytes()
    paths[3].write_bytes(b"not a sound")
    with pytest.raises(InputError, match=r"Cannot decode .*3\.flac"):
        model.predict(paths)
