"""The ways of adapting that a run may try."""

from dataclasses import dataclass

import numpy as np
import torch

from acclimate.errors import InputError
from acclimate.methods.registry import MethodFactory, build_method
from acclimate.scores import share_distance

AUTO, SOURCE_ONLY = "auto", "source-only"


@dataclass(frozen=True)
class Candidate:
    method: str | MethodFactory | None
    per_domain: bool = False
    """Normalise each domain by its own statistics, not by shared ones."""
    reweight: bool = False
    """Draw source classes at the target's estimated shares."""

    @property
    def method_name(self) -> str:
        named = getattr(self.method, "func", self.method)  # a functools.partial has no name of its own
        return SOURCE_ONLY if named is None else getattr(named, "__name__", str(named))

    @property
    def name(self) -> str:
        treatments = ["per-domain"] * self.per_domain + ["reweighted"] * self.reweight
        return self.method_name + (f" ({', '.join(treatments)})" if treatments else "")


BASELINE = Candidate(None)

# The candidates differ in what they assume has changed, so that their mistakes differ too.
_ON_VECTORS = (
    Candidate("alda", per_domain=True, reweight=True),
    Candidate("alda+mcc:strength=3", per_domain=True, reweight=True),
    Candidate("cdan-e+mcc:strength=3", per_domain=True, reweight=True),
    Candidate("cdan-e", reweight=True),
    Candidate("cdan-e+mcc", reweight=True),
    Candidate("cdan-e+mcc:strength=3", reweight=True),
)
# These spread the target evenly over the classes, which helps if it is even and does much harm if not.
_IF_EVEN = (Candidate("cdan-e+infomax"), Candidate("alda+mcc:strength=3:classes=equal", per_domain=True))
_WHOLE_NETWORKS = (Candidate("alda", per_domain=True, reweight=True), Candidate("cdan-e+mcc", reweight=True))
_SIMILAR_SHARES = 0.25


def pool(on_vectors: bool, source_shares: np.ndarray, target_shares: np.ndarray) -> list[Candidate]:
    """What `auto` trains beside source-only."""
    if not on_vectors:
        return [*_WHOLE_NETWORKS]
    even = np.full(len(source_shares), 1 / len(source_shares))
    is_even = max(share_distance(target_shares, other) for other in (even, source_shares)) <= _SIMILAR_SHARES * (
        1 - even[0]
    )
    return [*_ON_VECTORS, *(_IF_EVEN if is_even else ())]


def check_method(method: str | MethodFactory) -> str | MethodFactory:
    """The method under its usual name, once a small instance has shown that it can be built."""
    if isinstance(method, str):
        method = method.strip()
        if (name := method.lower().replace("_", "-")) in (AUTO, SOURCE_ONLY):
            return name
        with torch.random.fork_rng([]):
            build_method(method, 8, 2, {})
    elif isinstance(method, torch.nn.Module) or not callable(method):
        raise InputError("method must be a name, or a class that builds a Method from (n_features, n_classes).")
    return method
