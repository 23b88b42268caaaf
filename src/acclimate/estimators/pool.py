"""The candidates of a run: which learners there are, and recording what each makes of the target."""

import numpy as np
from scipy.special import softmax

from acclimate import scores
from acclimate.learners.adjusted import Adjusted
from acclimate.learners.base import Blend, Calibrated, FirstClasses, Predictor
from acclimate.learners.mixture import Mixture
from acclimate.learners.network import Adapting
from acclimate.learners.problem import AT_PROPORTIONS, RAW, STANDARDISED, Learner, Problem
from acclimate.learners.source import SOURCE_ONLY, SourceModel
from acclimate.learners.tuning import Tuning
from acclimate.profiles.source import SAME_PROPORTIONS
from acclimate.runtime.rows import Rows
from acclimate.selection.choice import Choice
from acclimate.selection.evidence import Candidate, Evidence, Rehearsal
from acclimate.training.trainer import Trainer

EARLIER = "the earlier model"
# The candidates differ in what they assume has changed, so that their mistakes differ too.
CLOSED_FORM: tuple[Learner, ...] = (
    Adjusted(SOURCE_ONLY, RAW),
    Adjusted("label shift", RAW, label_shift=True),
    Adjusted("standardised", STANDARDISED),
    Adjusted("standardised, with label shift", AT_PROPORTIONS, label_shift=True),
    Mixture("mixture"),
    Mixture("mixture, at the source's proportions", SAME_PROPORTIONS),
)


def networks(trainer: Trainer, proportions: np.ndarray) -> list[Adapting]:
    """What `auto` trains, given an estimate of the target's class proportions."""
    alda = Adapting(trainer, "alda", per_domain=True, proportions=proportions)
    cdan = Adapting(trainer, "cdan-e+mcc", proportions=proportions)
    return [alda, cdan, Adapting(trainer, "cdan-e+infomax")] if trainer.on_vectors else [alda, cdan]


class _Earlier:
    name, view, self_trained, assumes = EARLIER, RAW, True, None


class Pool:
    """Fitted candidates, starting with those in closed form. `labels` are the classes of the last `vectors`."""

    def __init__(
        self,
        source: SourceModel,
        vectors: np.ndarray,
        shift: float,
        balanced: bool,
        labels: np.ndarray,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        self.source, self.problem = source, Problem(source.committee, source.profile, vectors)
        self._shift, self._balanced, self._labels, self._rehearsal = shift, balanced, labels, rehearsal
        self.predictors: list[Predictor] = []
        self.candidates: list[Candidate] = []
        for learner in CLOSED_FORM:
            predictor = learner.fit(self.problem)
            self._add(learner, predictor, predictor.probabilities(vectors))

    @property
    def evidence(self) -> Evidence:
        problem, profile = self.problem, self.source.profile
        return Evidence(
            [*self.candidates],
            problem.nearest,
            profile.proportions,
            profile.held_out,
            self._shift,
            problem.label_shift.fit,
            self._balanced,
            self._labels,
            self._rehearsal,
        )

    def train(self, learner: Adapting | Tuning, trainer: Trainer, sample: Rows) -> None:
        """`sample` holds the rows that the vectors came from."""
        predictor = learner.fit(self.problem)
        if isinstance(learner, Adapting) and trainer.on_vectors:
            predictor = self.source.on_inputs(predictor)
        diverged = bool(trainer.log[learner.name].history.diverged)
        self._add(learner, predictor, softmax(trainer.outputs(predictor, sample), axis=1), diverged)

    def add_earlier(self, predictor: Predictor, probabilities: np.ndarray) -> None:
        """A finished model, which may know classes that the source lacks. It is judged on the source's."""
        n_classes = len(self.source.profile.counts)
        known = scores.reweighted(probabilities[:, :n_classes], np.ones(1))
        self._add(_Earlier(), FirstClasses(predictor, n_classes), known)

    def blended(self, choice: Choice) -> Predictor:
        """The chosen candidates as one predictor of prepared inputs."""
        parts: list[tuple[Predictor, float]] = []
        for on_vectors in (True, False):  # apart, so that a source network makes its vectors only once
            group = [index for index in choice.chosen if (index < len(CLOSED_FORM)) == on_vectors]
            if group:
                members = [Calibrated(self.predictors[at], choice.temperatures[at], choice.offsets[at]) for at in group]
                weights = choice.weights[group]
                blend = Blend(members, weights / weights.sum())
                parts.append((self.source.on_inputs(blend) if on_vectors else blend, weights.sum()))
        # A network comes first, since `transform` gives the first member's features.
        predictors, shares = zip(*parts[::-1], strict=True)
        return Blend(predictors, np.array(shares) / sum(shares))

    def _add(
        self, learner: Learner | _Earlier, predictor: Predictor, probabilities: np.ndarray, diverged: bool = False
    ) -> None:
        view = self.problem.views[learner.view]
        self.predictors.append(predictor)
        self.candidates.append(
            Candidate(
                learner.name,
                probabilities,
                learner.self_trained,
                learner.assumes,
                view.distance,
                view.disagreement,
                diverged,
                isinstance(learner, Tuning),
            )
        )
