"""Giving an adapted model back as a PyTorch classifier of the user's own."""

import copy

import numpy as np
import torch
from torch import nn

from acclimate.encoders.tensors import last_layer, with_last_layer
from acclimate.learners.base import Calibrated, Predictor
from acclimate.learners.cautious import Cautious
from acclimate.learners.network import NetworkPredictor


def taught_network(network: NetworkPredictor, features: np.ndarray, probabilities: np.ndarray) -> NetworkPredictor:
    """A copy whose last layer gives these `features` the blend's `probabilities`, and moves no more than it must."""
    student = copy.deepcopy(network)
    head = student.network.head
    rows, wanted = (torch.from_numpy(part).float().to(head.weight.device) for part in (features, probabilities))
    start, penalty = head.weight.detach().clone(), rows.var(0).mean().nan_to_num(1) / len(rows)
    optimizer = torch.optim.LBFGS(head.requires_grad_().parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = nn.functional.cross_entropy(head(rows), wanted) + penalty * (head.weight - start).square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return student


@torch.no_grad()
def as_own_module(predictor: Predictor, own: nn.Module) -> nn.Module | None:
    """A copy of `own` with the weights of a model that is one network under calibrations, or else None."""
    outer = []
    while not isinstance(predictor, NetworkPredictor):
        if not isinstance(predictor, Calibrated | Cautious):
            return None
        outer.append(predictor)
        predictor = predictor.base
    head = copy.deepcopy(predictor.network.head)
    for layer in reversed(outer):
        if isinstance(layer, Calibrated):
            head.bias.add_(layer.offset).div_(layer.temperature)
            head.weight.div_(layer.temperature)
    module = with_last_layer(predictor.network.backbone, head, last_layer(own)[0])
    return module.cpu().to(memory_format=torch.contiguous_format).eval()
