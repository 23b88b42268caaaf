"""One step's whole loss as one module, so that precision, compiling and DDP are applied once, from outside."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from acclimate import ranks
from acclimate.methods import Method
from acclimate.methods.base import full_precision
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
        outputs = [
            (ranks.gather(features), ranks.gather(full_precision(logits)))
            for features, logits in self._outputs(batches)
        ]
        terms: dict[str, Tensor] = {}

        def add(name: str, value: Tensor) -> None:
            terms[name] = terms[name] + value if name in terms else value

        for index, ((_, logits), answers) in enumerate(zip(outputs, labels, strict=False)):
            loss = cross_entropy(logits, answers, label_smoothing=self.label_smoothing)
            add(*(("source", loss / self.n_sources) if index < self.n_sources else ("target labels", loss)))
        for method, source, answers in zip(self.methods, outputs, labels, strict=False):
            assert isinstance(method, Method)
            for name, value in method.named_losses(source, outputs[-1], answers, progress).items():
                add(name, value / self.n_sources if self.n_sources > 1 else value)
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
