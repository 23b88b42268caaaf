"""All that is known of the candidates without target labels. A benchmark records it once, and replays rules on it."""

from dataclasses import dataclass, field, replace

import numpy as np

from acclimate.profiles.source import HeldOutScores


@dataclass(frozen=True)
class Candidate:
    name: str
    probabilities: np.ndarray
    """On the target's sample."""
    self_trained: bool = False
    assumes: str | None = None
    """`LABEL_SHIFT` alone, `SAME_PROPORTIONS` in both domains, or neither."""
    distance: float = 1.0
    """From the source's prototypes to the target as this candidate sees it, where 1 is usual."""
    disagreement: float = 0.0
    """Among the source's models, on that view."""
    diverged: bool = False
    fine_tuned: bool = False


@dataclass(frozen=True)
class Rehearsal:
    """What happened when each of several sources was left out in turn, and treated as the target."""

    gains: dict[str, float]
    """Each candidate's mean gain on source-only."""
    misses: list[float]
    """The true accuracy less the estimate, for each source."""

    @property
    def belief(self) -> float:
        """How far those sources speak for the next domain."""
        return len(self.misses) / (len(self.misses) + 3)


@dataclass(frozen=True)
class Evidence:
    candidates: list[Candidate]
    """Source-only comes first."""
    nearest: np.ndarray
    """`scores.neighbours` of the target's sample, in a space that no candidate has adapted."""
    source_proportions: np.ndarray
    held_out: HeldOutScores
    shift: float
    """The mean Kolmogorov–Smirnov distance of the columns that drifted beyond chance, or 0 if none did."""
    label_shift_fit: float = 0.0
    """1 where a change in class proportions accounts for the shift to within chance, and near 0 under drift."""
    balanced: bool = False
    """Whether balanced accuracy is what counts."""
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The classes of the sample's last rows, where the user labelled some for training."""
    rehearsal: Rehearsal | None = None

    @property
    def frozen(self) -> "Evidence":
        """Without any fine-tuned candidate."""
        return replace(self, candidates=[each for each in self.candidates if not each.fine_tuned])

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.arange(len(self.nearest) - len(self.labels), len(self.nearest))
