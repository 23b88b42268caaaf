"""A model as one ONNX file, checked in onnxruntime before it is written."""

import copy
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.learners.own import OwnEstimator
from acclimate.runtime.errors import InputError, first_line, quiet_logs
from acclimate.runtime.files import write_files
from acclimate.storage.model import Model

TOLERANCE = 1e-3


class _Deployed(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        encoder = model.preparation.encoder
        self.extractor = encoder.extractor() if encoder.frozen else None
        self.scaler = model.preparation.scaler
        self.finish = model.task.finish
        self.predictor = copy.deepcopy(model.predictor).cpu().to(memory_format=torch.contiguous_format)

    def forward(self, *inputs: Tensor) -> Tensor:
        if self.extractor is not None:
            inputs = (self.scaler(self.extractor(*inputs)),)
        return self.finish(self.predictor(*inputs))


def export_onnx(model: Model, path: Path) -> float:
    """Write the file, and return the largest difference between its probabilities and ours."""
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
        module = _Deployed(model).eval()
    graph = _traced(module, example)
    metadata = {"classes": model.task.classes.tolist(), "preprocessing": encoder.outside_graph()}
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    content = graph.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    worst = 0.0
    for rows in ([0], [1, 0, 1, 1, 0]):  # neither is the size that was traced
        feed = {name: values[rows] for name, values in example.items()}
        with torch.no_grad():
            ours = module(*map(torch.from_numpy, feed.values())).numpy()
        worst = float(np.max([worst, np.abs(session.run(None, feed)[0] - ours).max()]))
    if not worst <= TOLERANCE:
        raise InputError(
            f"The exported graph's probabilities differ from the model's by {worst:.2g}, so it was not written."
        )
    write_files(path.parent, {path.name: [content]})
    return worst


def _traced(module: nn.Module, example: dict[str, np.ndarray]) -> Any:
    batch, tokens = torch.export.Dim("batch"), torch.export.Dim.DYNAMIC
    shapes = tuple({0: batch, 1: tokens} if name in ("input_ids", "attention_mask") else {0: batch} for name in example)
    try:
        with quiet_logs(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                tuple(map(torch.from_numpy, example.values())),
                input_names=list(example),
                output_names=["probabilities"],
                dynamic_shapes=(shapes,),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"This backbone cannot be exported to ONNX: {first_line(error.__cause__ or error)}") from error
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this computer
    return graph
