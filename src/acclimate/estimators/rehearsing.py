"""With several sources, leaving each out in turn and adapting to it, as real evidence for the choice and estimate."""

import numpy as np

from acclimate import scores
from acclimate.assessment.drift import shift_size
from acclimate.assessment.estimate import Assessor
from acclimate.estimators.pool import Pool
from acclimate.learners.source import SourceSample, learn_classes
from acclimate.profiles.marginals import Marginals
from acclimate.readers.data import spread
from acclimate.selection.choice import choose
from acclimate.selection.evidence import Rehearsal
from acclimate.training.folds import splits

_MOST_DOMAINS, _MOST_ROWS, _LEAST_ROWS = 4, 2000, 50


def rehearse(source: SourceSample, *, tabular: bool, balanced: bool, seed: int) -> Rehearsal | None:
    """Over the largest domains that have no class of their own."""
    sizes, labels, gains, misses = np.bincount(source.domains), source.labels, [], []
    for domain in np.argsort(-sizes, kind="stable")[:_MOST_DOMAINS]:
        kept, held = (np.flatnonzero(rows) for rows in (source.domains != domain, source.domains == domain))
        kept, held = (rows[spread(len(rows), _MOST_ROWS)] for rows in (kept, held))
        if min(len(kept), len(held)) < _LEAST_ROWS or len(set(labels[kept])) <= labels.max():
            continue
        vectors, target, truth = source.vectors[kept], source.vectors[held], np.eye(labels.max() + 1)[labels[held]]
        rest = SourceSample(vectors, labels[kept], source.domains[kept], splits(vectors, labels[kept], 3, seed))
        shift = shift_size(Marginals.of(vectors).compare(target))
        evidence = Pool(learn_classes(rest, tabular=tabular, seed=seed), target, shift, balanced, labels[:0]).evidence
        choice = choose(evidence)
        accuracy = {
            each.name: scores.expected_accuracy(each.probabilities * np.exp(offset), truth, balanced)
            for each, offset in zip(evidence.candidates, choice.offsets, strict=True)
        }
        gains.append({name: value - accuracy[evidence.candidates[0].name] for name, value in accuracy.items()})
        misses.append(
            scores.expected_accuracy(choice.consensus, truth, balanced) - Assessor.of(evidence, choice).blend.accuracy
        )
    if not misses:
        return None
    return Rehearsal({name: float(np.mean([each[name] for each in gains])) for name in gains[0]}, misses)
