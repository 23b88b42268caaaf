"""The target rows worth a look: those whose prediction changed, and the least sure."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from acclimate.readers.cells import as_text
from acclimate.readers.data import Data, ImageFiles, Table, kind_of
from acclimate.readers.pictures import decode
from acclimate.report.findings import Findings

_SHOWN = 12


def examples(
    findings: Findings, names: list[str], target: Data, text_columns: list[str]
) -> dict[str, list[dict[str, Any]]]:
    predicted, confidence = findings.probabilities.argmax(1), findings.probabilities.max(1)
    least_sure = np.argsort(confidence, kind="stable")
    changed = [at for at in least_sure[::-1] if predicted[at] != findings.unadapted[at]]

    def card(at: int) -> dict[str, Any]:
        row = int(findings.rows[at])
        return {
            "id": f"row {row}" if target.ids is None else target.ids[row],
            "was": names[findings.unadapted[at]],
            "now": names[predicted[at]],
            "confidence": float(confidence[at]),
            **_preview(target, row, text_columns),
        }

    return {"Changed by adapting": [*map(card, changed[:_SHOWN])], "Least sure": [*map(card, least_sure[:_SHOWN])]}


def _preview(target: Data, row: int, text_columns: list[str]) -> dict[str, Any]:
    inputs = target.inputs
    if isinstance(inputs, Table):
        names = text_columns or list(inputs.columns)[:6]
        values = [as_text(inputs.columns[name][row : row + 1])[0].as_py() for name in names]
        text = (
            " ".join(values)
            if text_columns
            else "; ".join(f"{name}: {value}" for name, value in zip(names, values, strict=True))
        )
        return {"text": text[:240] + "…" * (len(text) > 240)}
    if isinstance(inputs, ImageFiles) or kind_of(inputs) == "images":
        buffer = io.BytesIO()
        Image.fromarray(decode(inputs, row, 112, 3, 1.0)).save(buffer, "JPEG", quality=80)
        return {"image": base64.b64encode(buffer.getvalue()).decode()}
    lines = np.nan_to_num(np.atleast_2d(inputs[row])[:6].astype(np.float64), posinf=0, neginf=0)
    lines = lines[:, :: max(1, lines.shape[1] // 128)]
    heights = 54 - 52 * (lines - lines.min()) / max(np.ptp(lines), 1e-12)
    xs = np.linspace(0, 128, lines.shape[1])
    return {"lines": [" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)) for ys in heights]}
