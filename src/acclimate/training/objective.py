"""One step's whole loss as one module, so that precision, compiling and DDP are applied once, from outside."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from acclimate.methods import Method
from acclimate.methods.adversarial import scale_gradient
from acclimate.methods.base import full_precision, summed_by_name
from acclimate.runtime import ranks
from acclimate.runtime.rows import Tensors, stacked
from acclimate.training.network import Network


class Objective(nn.Module):
    """The task's loss on each source, plus each source's own method between that source and the target.

    The sources' batches come first, and then the target's if there are methods. The target may have a teacher's labels.
    """

    def __init__(
        self,
        network: Network,
        methods: Sequence[Method],
        loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy,
        *,
        separate_domains: bool = False,
    ) -> None:
        super().__init__()
        self.network = network
        self.methods = nn.ModuleList(methods)
        self.loss = loss
        self.separate_domains = separate_domains

    def forward(self, batches: list[Tensors], labels: list[Tensor], progress: float | Tensor) -> dict[str, Tensor]:
        outputs = [(_joined(features), _joined(full_precision(logits))) for features, logits in self._outputs(batches)]
        parts = [{"source": self.loss(logits, answers)} for (_, logits), answers in zip(outputs, labels, strict=False)]
        for method, source, answers in zip(self.methods, outputs, labels, strict=False):
            assert isinstance(method, Method)
            classes = answers.round().long() if answers.is_floating_point() else answers
            parts.append(method.named_losses(source, outputs[-1], classes, progress))
        terms = summed_by_name(parts)
        return terms if len(labels) == 1 else {name: value / len(labels) for name, value in terms.items()}

    def _outputs(self, batches: list[Tensors]) -> list[tuple[Tensor, Tensor]]:
        """One forward pass for all, unless batch normalisation is to see each domain apart."""
        outputs: list[tuple[Tensor, Tensor]] = []
        for group in [[batch] for batch in batches] if self.separate_domains else [batches]:
            sizes = [len(batch[0]) for batch in group]
            features, logits = self.network(*stacked(group))
            outputs += zip(torch.split(features, sizes), torch.split(logits, sizes), strict=True)
        return outputs


def _joined(rows: Tensor) -> Tensor:
    """All processes' rows. A loss on them gives the gradients of one process on the joined batch.

    DDP averages gradients where they should add up, so they are scaled to match.
    """
    return rows if ranks.size() == 1 else ranks.gather(scale_gradient(rows, ranks.size()))
