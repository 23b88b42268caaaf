"""A model as a folder: `model.json`, and the safetensors file that it names."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from acclimate.encoders import restore_encoder
from acclimate.encoders.preparation import Preparation
from acclimate.encoders.scaling import Scaling
from acclimate.learners.network import Backbones
from acclimate.readers.domains import Layout
from acclimate.runtime.errors import InputError, first_line, listed
from acclimate.runtime.files import remove_leftovers, write_files
from acclimate.storage.migrations import FORMAT_VERSION, migrated
from acclimate.storage.model import Model
from acclimate.storage.packing import Packer, Unpacker
from acclimate.tasks.classification import Classification
from acclimate.tasks.regression import Regression

MODEL, SUMMARY, PREDICTIONS, REPORT = "model.json", "summary.json", "predictions.csv", "report.html"
_WEIGHTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors")


def holds_model(folder: Path, names: Iterable[str] = (MODEL, SUMMARY)) -> bool:
    """Whether a model of ours is there, even a damaged one. Other files that bear our `names` are an error."""
    description = folder / MODEL
    ours = bool(_weight_files(folder)) or (
        description.is_file() and b'"format": "acclimate"' in description.read_bytes()
    )
    if not ours and (foreign := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder} holds {listed(foreign)}, which acclimate did not write and will not replace. "
            "Choose another folder."
        )
    return ours


def save(
    folder: Path, model: Model, record: dict[str, Any], beside: Mapping[str, Iterable[bytes]] | None = None
) -> None:
    """Write the model, `record` (the settings, summary and fingerprint of its run), and other files `beside` them.

    The weights' name is new, and `model.json` is renamed into place last. So a crash leaves one model or the other.
    """
    replaces_another = holds_model(folder) and not _holds(folder / SUMMARY, _json(record["summary"]))
    packer = Packer()
    parts = packer.pack({"predictor": model.predictor, "source": model.source, "target": model.target})
    weights = safetensors.torch.save(packer.tensors)
    checksum = hashlib.sha256(weights).hexdigest()
    name = f"weights-{checksum[:16]}.safetensors"
    encoder, scaling = model.preparation.encoder, model.preparation.scaling
    description = {
        "format": "acclimate",
        "format_version": FORMAT_VERSION,
        "task": {"kind": model.task.kind, **model.task.saved()},
        "weights": {"file": name, "sha256": checksum},
        "predictors": packer.predictors,
        "parts": parts,
        "own_backbone": model.own_backbone,
        "layout": asdict(model.layout),
        "encoder": {"kind": encoder.kind, "fields": asdict(encoder)},
        "scaling": scaling and asdict(scaling),
        "record": record,
    }
    files = {name: [weights], **(beside or {}), SUMMARY: [_json(record["summary"])], MODEL: [_json(description)]}
    write_files(folder, files, like=folder / MODEL)
    if replaces_another and not beside:
        _put_away_results(folder)
    remove_leftovers(folder)
    for path in _weight_files(folder):
        if path.name != name:
            path.unlink()


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _put_away_results(folder: Path) -> None:
    """Those of an earlier model. Its predictions may have been edited, so they are only renamed."""
    if (folder / REPORT).is_file() and b'content="acclimate"' in (folder / REPORT).read_bytes():
        (folder / REPORT).unlink()
    if (folder / PREDICTIONS).is_file():
        names = (folder / f"predictions-of-earlier-model-{number}.csv" for number in count(1))
        (folder / PREDICTIONS).rename(next(path for path in names if not path.exists()))


def read_description(folder: Path) -> dict[str, Any]:
    if not (folder / MODEL).is_file():
        raise InputError(f"{folder} is not a model folder: it has no {MODEL}. Give the --out of a finished fit.")
    try:
        description = json.loads((folder / MODEL).read_bytes())
        newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MODEL} cannot be read") from error
    if newer:
        raise InputError(
            f"The model in {folder} has format version {description['format_version']}, which is newer than this "
            f"release reads ({FORMAT_VERSION}). Upgrade acclimate."
        )
    return dict(description)


def load(folder: Path, own_backbone: nn.Module | None) -> tuple[Model, dict[str, Any]]:
    """The model, on the CPU, and its record."""
    description = read_description(folder)
    try:
        tensors = _tensors(folder, description["weights"])
        description = migrated(description, tensors)
        record = {key: dict(description["record"][key]) for key in ("settings", "summary", "run")}
        with torch.random.fork_rng([]):  # building a network draws random numbers
            return _restore(folder, description, tensors, own_backbone), record
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        if own_backbone is not None and isinstance(error, RuntimeError):
            raise InputError(f"The backbone does not match the one that {folder} was fitted with.") from error
        raise _damaged(folder, f"{MODEL} does not describe its weights ({first_line(error)})") from error


def _tensors(folder: Path, described: dict[str, str]) -> dict[str, torch.Tensor]:
    path = folder / described["file"]
    if path not in _weight_files(folder):
        raise _damaged(folder, f"{path.name} is missing")
    weights = path.read_bytes()
    if hashlib.sha256(weights).hexdigest() != described["sha256"]:
        raise _damaged(folder, f"{path.name} has changed")
    return safetensors.torch.load(weights)


def _restore(
    folder: Path, description: dict[str, Any], tensors: dict[str, torch.Tensor], own_backbone: nn.Module | None
) -> Model:
    if description["own_backbone"] and own_backbone is None:
        raise InputError(
            f"The model in {folder} was fitted with a module of your own. Its weights are saved but its code is "
            "not, so open it in Python with load(folder, backbone=YourModule())."
        )
    encoder = restore_encoder(**description["encoder"])
    preparation = Preparation(encoder, description["scaling"] and Scaling(**description["scaling"]))
    parts = Unpacker(description["predictors"], tensors, Backbones(preparation, own_backbone)).unpack(
        description["parts"]
    )
    saved = dict(description["task"])
    task = (Regression if saved.pop("kind") == Regression.kind else Classification).restored(**saved)
    return Model(
        task, Layout.restored(description["layout"]), preparation, own_backbone=description["own_backbone"], **parts
    )


def _weight_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("weights-*") if _WEIGHTS.fullmatch(path.name)]


def _json(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=1, allow_nan=False) + "\n").encode()


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"The model in {folder} is damaged: {cause}. Copy the folder again, or fit it anew.")
