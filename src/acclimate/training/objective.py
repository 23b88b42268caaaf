"""One step's whole loss as one module, so that precision, compiling and DDP are applied once, from outside."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from acclimate import ranks
from acclimate.methods import Method
from acclimate.methods.adversarial import scale_gradient
from acclimate.methods.base import full_precision, summed_by_name
from acclimate.network import Network
from acclimate.rows import Tensors, stacked


class Objective(nn.Module):
    """Cross-entropy on every labelled batch, plus each source's own method between that source and the target.

    Batches come in this order: the sources, then any labelled rows of the target, then its unlabelled rows.
    """

    def __init__(
        self,
        network: Network,
        methods: Sequence[Method],
        n_sources: int,
        *,
        label_smoothing: float = 0.0,
        separate_domains: bool = False,
    ) -> None:
        super().__init__()
        self.network = network
        self.methods = nn.ModuleList(methods)
        self.n_sources = n_sources
        self.label_smoothing = label_smoothing
        self.separate_domains = separate_domains

    def forward(self, batches: list[Tensors], labels: list[Tensor], progress: float | Tensor) -> dict[str, Tensor]:
        outputs = [(_joined(features), _joined(full_precision(logits))) for features, logits in self._outputs(batches)]
        losses = [
            cross_entropy(logits, answers, label_smoothing=self.label_smoothing)
            for (_, logits), answers in zip(outputs, labels, strict=False)
        ]
        parts = [{"source": loss} for loss in losses[: self.n_sources]]
        for method, source, answers in zip(self.methods, outputs, labels, strict=False):
            assert isinstance(method, Method)
            parts.append(method.named_losses(source, outputs[-1], answers, progress))
        terms = summed_by_name(parts)
        if self.n_sources > 1:
            terms = {name: value / self.n_sources for name, value in terms.items()}
        if len(losses) > self.n_sources:
            terms["target labels"] = losses[-1]
        return terms

    def _outputs(self, batches: list[Tensors]) -> list[tuple[Tensor, Tensor]]:
        """One forward pass for all, unless batch normalisation is to see each domain apart."""
        groups = [batches]
        if self.separate_domains:
            groups = [[batch] for batch in batches[: self.n_sources]] + [batches[self.n_sources :]]
        outputs: list[tuple[Tensor, Tensor]] = []
        for group in filter(None, groups):
            sizes = [len(batch[0]) for batch in group]
            features, logits = self.network(*stacked(group))
            outputs += zip(torch.split(features, sizes), torch.split(logits, sizes), strict=True)
        return outputs


def _joined(rows: Tensor) -> Tensor:
    """All processes' rows. A loss on them gives the gradients of one process on the joined batch.

    DDP averages gradients where they should add up, so they are scaled to match.
    """
    return rows if ranks.size() == 1 else ranks.gather(scale_gradient(rows, ranks.size()))
