"""The numbers behind each chart. The templates draw them as inline SVG."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from acclimate.assessment.metrics import mistakes
from acclimate.report.findings import FeatureSample, Findings
from acclimate.training.loop import History

# Blue and orange stand for the domains, so classes do without them.
PALETTE = "#009e73 #7b52ab #e6194b #17becf #8c6d31 #cc79a7 #9acd32 #1b2a49 #f032e6 #e5d000 #800000 #9db7f5".split()  # noqa: SIM905
OTHER = "#c4c8ce"
MOST_CLASSES = 32


def feature_maps(findings: Findings, names: list[str]) -> dict[str, Any]:
    """Source and target rows laid out in a plane. Only the commonest classes get a colour of their own."""
    commonest = np.argsort(-np.bincount(findings.before.classes, minlength=len(names)), kind="stable")[: len(PALETTE)]
    colours = dict(zip(sorted(commonest.tolist()), PALETTE, strict=False))
    panels = {}
    for title, sample in (("Before adapting", findings.before), ("After adapting", findings.after)):
        if sample is not None:
            points = [
                {"x": x, "y": y, "source": row < sample.n_source, "colour": colours.get(k, OTHER), "name": names[k]}
                for row, ((x, y), k) in enumerate(zip(_plane(sample).tolist(), sample.classes.tolist(), strict=True))
            ]
            panels[title] = [points[row] for row in np.random.default_rng(0).permutation(len(points))]  # neither on top
    legend = [(names[k], colour) for k, colour in colours.items()]
    return {"panels": panels, "legend": legend + [("other classes", OTHER)] * (len(names) > len(colours))}


def _plane(sample: FeatureSample) -> np.ndarray:
    features = np.nan_to_num(sample.features).astype(np.float64)
    # Identical rows, and a single column, would leave t-SNE nothing to start from.
    features = np.pad(features, ((0, 0), (0, 1)))
    features += np.random.default_rng(0).normal(0, 1e-4 * features.std() + 1e-9, features.shape)
    reduced = PCA(min(30, *features.shape), random_state=0).fit_transform(features)
    points = TSNE(perplexity=min(30, len(features) / 3), max_iter=400, random_state=0).fit_transform(reduced)
    return (8 + 284 * (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)).astype(float).round(1)


def share_bars(source: dict[str, float], target: dict[str, float]) -> dict[str, Any]:
    names = list(source)
    if len(names) > MOST_CLASSES:
        names = sorted(names, key=lambda name: -abs(source[name] - target[name]))[:MOST_CLASSES]
    return {
        "rows": [(name, source[name], target[name]) for name in names],
        "top": max(*source.values(), *target.values()),
        "of": len(source),
    }


def loss_curves(histories: dict[str, History]) -> dict[str, list[dict[str, Any]]]:
    """For each candidate, a polyline for each term, on that term's own scale."""
    curves: dict[str, list[dict[str, Any]]] = {}
    for name, history in histories.items():
        for term, losses in history.losses.items():
            values = np.array(losses)
            xs, ys = (
                160 * np.array(history.steps) / history.done,
                46 - 42 * (values - values.min()) / max(np.ptp(values), 1e-9),
            )
            every = max(1, len(values) // 100)
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs[::every], ys[::every], strict=True))
            curves.setdefault(name, []).append({"term": term, "points": points, "first": losses[0], "last": losses[-1]})
    return curves


def learned_confusion(trust: np.ndarray | None, names: list[str]) -> dict[str, Any] | None:
    """ALDA's η, from ξ averaged over the target rows that have each pseudo-label. NaN marks a label that none has."""
    if trust is None:
        return None
    shown = sorted(np.argsort(trust)[: min(MOST_CLASSES, np.isfinite(trust).sum())].tolist())
    matrix = np.where(np.eye(len(shown), dtype=bool), trust[shown], (1 - trust[shown]) / (len(names) - 1))
    return _heatmap(
        [names[k] for k in shown],
        matrix / matrix.max(),
        [[f"{100 * value:.0f}" if len(names) <= 12 or value >= 0.05 else "" for value in row] for row in matrix],
        len(names),
    )


def true_confusion(result: dict[str, Any]) -> dict[str, Any]:
    """Of too many classes, those in the commonest mistakes."""
    classes = result["per_class"]
    commonest = sorted(mistakes(result["confusion"]), key=lambda mistake: (mistake[2], mistake), reverse=True)
    involved = [name for mistake in commonest for name in mistake[:2]]
    names = list(classes) if len(classes) <= MOST_CLASSES else list(dict.fromkeys([*involved, *classes]))[:MOST_CLASSES]
    counts = np.array([[result["confusion"].get(truth, {}).get(name, 0) for name in names] for truth in names])
    shades = counts / np.array([[max(classes[name]["n"], 1)] for name in names])
    return _heatmap(names, shades, np.where(counts, counts.astype(str), "").tolist(), len(classes))


def _heatmap(names: list[str], shades: np.ndarray, texts: list[list[str]], n_classes: int) -> dict[str, Any]:
    rows = [list(zip(shade, text, strict=True)) for shade, text in zip(shades.round(3).tolist(), texts, strict=True)]
    return {"names": names, "rows": rows, "of": n_classes}


def estimates_over_time(parts: list[dict[str, Any]], name: str, limit: float | None) -> dict[str, Any]:
    """Each part's estimate and range, on a chart of 900 by 240."""
    top = 1.0 if name == "accuracy" else 1.05 * max(limit or 0, *(part["estimated_rmse_range"][1] for part in parts))

    def height(value: float) -> float:
        return round(210 - 200 * value / max(top, 1e-30), 1)

    points = [
        {
            "x": round(70 + 820 * (at + 0.5) / len(parts), 1),
            "y": height(part[f"estimated_{name}"]),
            "ends": [*map(height, part[f"estimated_{name}_range"])],
            "drifted": part["drifted"],
            "label": part["group"][:12] if at % -(-len(parts) // 12) == 0 else "",
        }
        for at, part in enumerate(parts)
    ]
    ticks = [(height(value), value) for value in np.linspace(0, top, 5).tolist()]
    return {"points": points, "ticks": ticks, "limit": None if limit is None else height(limit)}
