import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from samples import pictures, refuse, save_pictures, succeed

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.encoders import Photos
from acclimate.encoders.inference import for_inference
from acclimate.readers import read
from acclimate.readers.data import MediaFiles, TableOptions
from acclimate.readers.pictures import Framing, decode
from acclimate.runtime.cache import FeatureCache

CPU = torch.device("cpu")
GREY = np.add.outer(np.arange(32) * 6, np.arange(32)).astype(np.uint8)


def seen(path):
    return decode(MediaFiles([str(path)]), 0, Framing(32)).astype(int)


def labelled(path):
    return read(path, "", TableOptions(), labelled=True)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("P", "gif"), ("RGBA", "png"), ("LA", "png"), ("CMYK", "JPG"), ("F", "tif")]
)
def test_colour_modes(tmp_path, mode, suffix):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"x.{suffix}")
    assert np.abs(seen(tmp_path / f"x.{suffix}") - GREY[..., None]).max() <= 4


def test_sixteen_bits_transparency_and_rotation(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert (seen(tmp_path / "deep.png") == GREY[..., None]).all()
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (seen(tmp_path / "clear.png") == 255).all()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "turned.jpg", exif=exif, quality=98)
    assert np.abs(seen(tmp_path / "turned.jpg") - GREY[..., None]).max() <= 3


def test_folders_as_people_keep_them(tmp_path):
    for name in [
        "images/café au lait/a b.JPG",
        "images/tea/more/z.png",
        "images/tea/._z.png",
        ".DS_Store",
        "__MACOSX/x.jpg",
        "notes.txt",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    data = labelled(tmp_path)
    assert data.ids == ["images/café au lait/a b.JPG", "images/tea/more/z.png"]
    assert data.labels.tolist() == ["café au lait", "tea"]
    assert "notes.txt" in data.notes[0]


@pytest.mark.parametrize("splits", [["amazon"], ["test", "train"]])
def test_a_root_one_folder_too_high_names_the_likely_one(tmp_path, splits):
    for split in splits:
        save_pictures(tmp_path / split, n=2)
    with pytest.raises(InputError, match=f"Did you mean .*{splits[-1]}"):
        labelled(tmp_path)


def test_list_files(tmp_path):
    save_pictures(tmp_path / "my photos", n=2)
    (tmp_path / "lists").mkdir()
    listing = tmp_path / "lists" / "a.txt"
    listing.write_bytes(b"\xef\xbb\xbfmy photos/red/00.png 7\r\n\r\nmy photos\\blue\\01.png\t2\r\n")
    data = labelled(listing)
    assert data.labels.tolist() == [7, 2]
    assert data.inputs.paths[1] == str(tmp_path / "my photos/blue/01.png")
    listing.write_text("gone.png 1\n")
    with pytest.raises(InputError, match=r"gone\.png"):
        labelled(listing)


@pytest.mark.parametrize("damage", ["truncated", "huge"])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_image_is_named_and_nothing_is_written(tmp_path, damage):
    save_pictures(tmp_path / "source")
    path = save_pictures(tmp_path / "target", labelled=False)[5]
    if damage == "huge":
        Image.new("1", (10_000, 9_000)).save(path)
    else:
        path.write_bytes(path.read_bytes()[:300])
    assert str(path) in refuse(
        "fit", "--source", tmp_path / "source", "--target", tmp_path / "target", "--out", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "network", ["small-cnn", "tiny_vit", "tiny_vit finetune", "tiny_resnet", "tiny_resnet finetune"]
)
def test_folders_in_predictions_out(tmp_path, request, network):
    name, *finetune = network.split()
    backbone = name if name == "small-cnn" else request.getfixturevalue(name)
    save_pictures(tmp_path / "source")
    paths = sorted(save_pictures(tmp_path / "target", size=45, seed=1))
    options = [
        "--backbone",
        backbone,
        "--steps",
        30,
        "--batch-size",
        8,
        "--method",
        "alda",
        *["--finetune"] * len(finetune),
    ]
    succeed(
        "fit", "--source", tmp_path / "source", "--target", tmp_path / "target", "--out", tmp_path / "out", *options
    )
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert predictions["id"].tolist() == [path.relative_to(tmp_path / "target").as_posix() for path in paths]
    assert predictions["prediction"].tolist() == [path.parent.name for path in paths]
    np.testing.assert_allclose(load(tmp_path / "out").predict_proba(paths).max(1), predictions["confidence"], atol=1e-5)
    assert "data:image/jpeg" in (tmp_path / "out" / "report.html").read_text()


def test_grey_and_colour_domains_mix():
    colour, labels = pictures()
    grey = pictures(size=12)[0][..., 0]
    for source, target in ((colour, grey), (grey, colour)):
        assert AdaptiveClassifier("dann", steps=3).fit(source, labels, X_target=target).predict(target).shape == (24,)


def test_moving_target_images_between_class_folders_changes_nothing(tmp_path, tiny_vit):
    save_pictures(tmp_path / "source")
    paths = save_pictures(tmp_path / "target", seed=1)
    for index, path in enumerate(paths):
        for folder in (tmp_path / "shuffled" / "abc"[index % 3], tmp_path / "flat"):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    first, *others = (
        AdaptiveClassifier(backbone=tiny_vit, steps=10)
        .fit(tmp_path / "source", X_target=tmp_path / name)
        .predict_proba(paths)
        for name in ("target", "shuffled", "flat")
    )
    for other in others:
        np.testing.assert_array_equal(first, other)


def test_a_column_of_paths_is_an_image_input(tmp_path):
    paths = [path.relative_to(tmp_path).as_posix() for path in save_pictures(tmp_path / "photos")]
    frame = pd.DataFrame({"file": paths, "colour": pictures()[1]})
    frame.to_csv(tmp_path / "source.csv", index=False)
    frame[["file"]].to_csv(tmp_path / "target.csv", index=False)
    succeed(
        "fit",
        "--source",
        tmp_path / "source.csv",
        "--target",
        tmp_path / "target.csv",
        "--out",
        tmp_path / "out",
        "--steps",
        20,
        "--batch-size",
        8,
    )
    assert (
        pd.read_csv(tmp_path / "out" / "predictions.csv")[["id", "prediction"]].to_numpy().tolist()
        == frame.to_numpy().tolist()
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
def test_the_fast_path_computes_the_same_features(tiny_vit, dtype, tolerance):
    encoder, pixels = Photos.of(tiny_vit, False), torch.from_numpy(pictures(size=28)[0])
    with torch.no_grad():
        fast = for_inference(encoder.extractor(), CPU, dtype)(pixels).float()
        torch.testing.assert_close(fast, encoder.extractor().eval()(pixels), atol=tolerance, rtol=tolerance)


def test_the_cache_goes_by_content_and_survives_damage(tmp_path, tiny_vit, tiny_resnet, monkeypatch):
    paths, decoded = save_pictures(tmp_path, n=6), []
    monkeypatch.setattr("acclimate.encoders.photos.decode", lambda *given: decoded.append(given[1]) or decode(*given))

    def embed(backbone=tiny_vit):
        decoded.clear()
        return Photos.of(backbone, False).embed(MediaFiles(list(map(str, paths))), CPU)

    first = embed()
    paths[0] = paths[0].rename(tmp_path / "renamed.png")
    np.testing.assert_array_equal(embed(), first)
    assert decoded == []

    cache = max(FeatureCache.all(), key=len)
    content = cache.path.read_bytes()
    cache.path.write_bytes(content.replace(first[2].tobytes(), first[3].tobytes()))
    np.testing.assert_allclose(embed(), first, atol=0.05)
    assert decoded == [2]
    for damaged in (b"not a database" * 100, content[: len(content) // 2]):
        cache.path.write_bytes(damaged)
        np.testing.assert_array_equal(embed(), first)

    Image.new("RGB", (20, 20), "green").save(paths[1])
    assert not np.allclose(embed()[1], first[1], atol=0.05)
    assert decoded == [1]
    embed(tiny_resnet)
    assert len(decoded) == 6
    assert "3 encoders" in succeed("cache", "--clear")
    assert FeatureCache.all() == []


def test_a_changed_backbone_is_refused(tmp_path, tiny_vit, monkeypatch):
    images, labels = pictures()
    backbone = shutil.copytree(tiny_vit, tmp_path / "backbone")
    AdaptiveClassifier("source-only", backbone, steps=2).fit(images, labels).save(tmp_path / "model")
    with (backbone / "config.json").open("a") as file:
        file.write(" ")
    monkeypatch.setattr("acclimate.encoders.frozen._last_loaded", {})  # as in a new process
    with pytest.raises(InputError, match="has gone or changed"):
        load(tmp_path / "model").predict(255 - images)
