"""A model as one ONNX file, checked in onnxruntime before it is written."""

import copy
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.learners.own import OwnEstimator
from acclimate.runtime.errors import InputError, first_line, quiet_logs
from acclimate.runtime.files import write_files
from acclimate.storage.model import Model

TOLERANCE = 1e-3
MOST_BYTES_INSIDE = 1900 * 2**20


class Deployed(nn.Module):
    """A whole model as one module, from what `Encoder.outside_graph` describes to probabilities or amounts."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        encoder = model.preparation.encoder
        self.extractor = encoder.extractor() if encoder.frozen else None
        self.scaler = model.preparation.scaler
        self.keeps_inputs = encoder.keeps_inputs
        self.finish = model.task.finish
        self.predictor = copy.deepcopy(model.predictor).cpu().to(memory_format=torch.contiguous_format)

    def forward(self, *inputs: Tensor) -> Tensor:
        if self.extractor is not None:
            inputs = (self.scaler(self.extractor(*inputs)), *(inputs if self.keeps_inputs else ()))
        return self.finish(self.predictor(*inputs))


def export_onnx(model: Model, path: Path) -> float:
    """Write the file, and return the largest difference between its outputs and ours."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise InputError("Exporting needs the onnx extra. Install acclimate again as '.[onnx]'.") from error

    if any(isinstance(part, OwnEstimator) for part in model.predictor.modules()):
        raise InputError("An estimator of your own cannot be exported to ONNX. Fit without `estimator` to export.")
    encoder = model.preparation.encoder
    example = encoder.example()
    with torch.random.fork_rng([]):
        module = Deployed(model).eval()
    program = _traced(module, example, model.task.output_name)
    metadata = {"classes": model.task.saved().get("classes"), "preprocessing": encoder.outside_graph()}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items() if value})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this computer
    weights = sum(value.const_value.nbytes for value in program.model.graph.initializers.values())

    with TemporaryDirectory() as scratch:
        # One file holds at most 2 GB, so larger weights go into a second beside it.
        program.save(Path(scratch) / path.name, external_data=weights > MOST_BYTES_INSIDE)
        session = onnxruntime.InferenceSession(str(Path(scratch) / path.name), providers=["CPUExecutionProvider"])
        worst, scale = 0.0, getattr(model.task, "scale", 1)
        for rows in ([0], [1, 0, 1, 1, 0]):  # neither is the size that was traced
            feed = {name: values[rows] for name, values in example.items()}
            with torch.no_grad():
                ours = module(*map(torch.from_numpy, feed.values())).numpy()
            worst = float(np.max([worst, np.abs(session.run(None, feed)[0] - ours).max() / scale]))
        if not worst <= TOLERANCE:
            raise InputError(
                f"The exported graph's outputs differ from the model's by {worst:.2g}, so it was not written."
            )
        write_files(path.parent, {part.name: _chunks(part) for part in sorted(Path(scratch).iterdir(), reverse=True)})
    return worst


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(2**24), b"")


def _traced(module: nn.Module, example: dict[str, np.ndarray], output: str) -> Any:
    batch, tokens = torch.export.Dim("batch"), torch.export.Dim.DYNAMIC
    varying = {"input_ids": [1], "attention_mask": [1], "waveform": [1, 2]}
    shapes = tuple({0: batch} | dict.fromkeys(varying.get(name, []), tokens) for name in example)
    try:
        with quiet_logs(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                tuple(map(torch.from_numpy, example.values())),
                input_names=list(example),
                output_names=[output],
                dynamic_shapes=(shapes,),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"This backbone cannot be exported to ONNX: {first_line(error.__cause__ or error)}") from error
    return program
