"""The predictors of a model that holds frozen features and a fine-tuned backbone side by side."""

from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn

from acclimate.encoders.blocks import LAST_BLOCKS, cut
from acclimate.learners.base import Predictor
from acclimate.training.network import Neck, Network


class FirstInput(Predictor):
    """Picks the frozen features out of inputs that hold pixels too."""

    kind = "first-input"
    arguments = ()


class Tuned(Predictor):
    """A fine-tuned network, averaged with any `mixture` on its backbone's features."""

    kind = "tuned"

    def __init__(self, depth: str, stem: nn.Module, network: Network, mixture: Predictor | None = None) -> None:
        super().__init__()
        self.depth, self.stem, self.network, self.mixture = depth, stem.eval(), network.eval(), mixture

    def forward(self, vectors: Tensor, pixels: Tensor) -> Tensor:
        pooled = self.network.backbone(self.stem(pixels))
        logs = self.network.classify(pooled)[1].log_softmax(1)
        return logs if self.mixture is None else torch.stack([logs, self.mixture(pooled).log_softmax(1)]).logsumexp(0)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.network(self.stem(inputs[1]))[0]

    def saved(self) -> dict[str, Any]:
        """The stem is the pretrained one, and is not kept."""
        return {
            "depth": self.depth,
            "neck": asdict(self.network.neck_settings),
            "state": dict(self.network.state_dict()),
            "mixture": self.mixture,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any], context: Any) -> Self:
        """A file may name no depth, and give the stem statistics of its own."""
        (depth, stem, trained), state = (
            cut(context.preparation.encoder, saved.get("depth", LAST_BLOCKS)),
            saved["state"],
        )
        stem.load_state_dict(saved.get("stem", {}), strict=False)
        network = Network(trained, state["linear.weight"].shape[1], Neck(**saved["neck"]), len(state["head.bias"]))
        network.load_state_dict(state)
        return cls(depth, stem, network.to(memory_format=torch.channels_last), saved["mixture"])
