"""Run by torchrun: saves the gradients of two processes, and of one process on the joined batch."""

import sys

import torch

from acclimate.methods.registry import METHODS, build_method
from acclimate.runtime import ranks
from acclimate.training.network import Neck, Network
from acclimate.training.objective import Objective


def gradients(name):
    torch.manual_seed(0)
    objective = Objective(Network(torch.nn.Identity(), 5, Neck(7), 3), [build_method(name, 7, 3, {})]).double()
    batches = [(torch.randn(n, 5, dtype=torch.float64)[ranks.share(n)],) for n in (8, 12)]
    wrapped = torch.nn.parallel.DistributedDataParallel(objective) if ranks.size() > 1 else objective
    sum(wrapped(batches, [torch.randint(3, (8,))], 0.3).values()).backward()
    return torch.cat([parameter.grad.flatten() for parameter in objective.parameters()])


names = [*METHODS, "alda:threshold=0.4"]
alone = {name: gradients(name) for name in names}
with ranks.joined(torch.device("cpu")):
    assert ranks.size() == 2
    torch.save((alone, {name: gradients(name) for name in names}), f"{sys.argv[1]}/{ranks.rank()}.pt")
