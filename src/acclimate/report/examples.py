"""The target rows worth a look: those whose prediction changed, and the least sure."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from acclimate.readers import sounds
from acclimate.readers.cells import as_text
from acclimate.readers.columns import looks_personal, without_personal_values
from acclimate.readers.data import Data, Inputs, MediaFiles, Table, kind_of
from acclimate.readers.pictures import Framing, decode, white_level
from acclimate.report.findings import Findings

_SHOWN = 12
_RATE, _SECONDS = 16_000, 30


def examples(findings: Findings, target: Data, text_columns: list[str]) -> dict[str, list[dict[str, Any]]]:
    predicted, confidence, inputs = findings.predicted, findings.confidence, target.inputs
    if confidence is None:
        return {}
    least_sure = np.argsort(confidence, kind="stable")
    groups = {
        "Rows that fit no class": [] if findings.novelty is None else np.argsort(-findings.novelty, kind="stable"),
        "Changed by adapting": [at for at in least_sure[::-1] if predicted[at] != findings.unadapted[at]],
        "Least sure": least_sure,
    }
    names = text_columns or (list(inputs.columns)[:30] if isinstance(inputs, Table) else [])
    shown = [name for name in names if isinstance(inputs, Table) and not looks_personal(inputs, name)][:6]

    def card(at: int) -> dict[str, Any]:
        row = int(findings.rows[at])
        is_named = target.ids is not None and without_personal_values(target.ids[row]) == target.ids[row]
        return {
            "id": target.ids[row] if target.ids and is_named else f"row {row}",
            "was": findings.names[findings.unadapted[at]],
            "now": findings.names[predicted[at]],
            "confidence": float(confidence[at]),
            **(_cells(inputs, row, shown, bool(text_columns)) if isinstance(inputs, Table) else preview(inputs, row)),
        }

    return {title: [*map(card, rows[:_SHOWN])] for title, rows in groups.items()}


def _cells(table: Table, row: int, names: list[str], is_prose: bool) -> dict[str, str]:
    values = {name: as_text(table.columns[name][row : row + 1])[0].as_py() for name in names}
    text = " ".join(values.values()) if is_prose else "; ".join(f"{name}: {value}" for name, value in values.items())
    text = without_personal_values(text)
    return {"text": text[:240] + "…" * (len(text) > 240)}


def preview(inputs: Inputs, row: int, *, in_full: bool = False) -> dict[str, Any]:
    """An image or a sound in base64, or the polylines of a signal. `in_full` is enough to label it by."""
    assert not isinstance(inputs, Table)
    buffer = io.BytesIO()
    if kind_of(inputs) == "images":
        framing = Framing(448, 3, None, white_level([inputs])) if in_full else Framing(112, 3, 1.0)
        Image.fromarray(decode(inputs, row, framing)).save(buffer, "JPEG", quality=80)
        return {"image": base64.b64encode(buffer.getvalue()).decode()}
    values = sounds.decode(inputs, row, _RATE)[: _SECONDS * _RATE] if isinstance(inputs, MediaFiles) else inputs[row]
    if isinstance(inputs, MediaFiles) and in_full:
        import soundfile

        soundfile.write(buffer, values.clip(-1, 1), _RATE, format="FLAC")
        return {"sound": base64.b64encode(buffer.getvalue()).decode()}
    lines = np.nan_to_num(np.atleast_2d(values).astype(np.float64), posinf=0, neginf=0)
    lines = (lines.T if lines.shape[0] > lines.shape[1] else lines)[:6]
    lines = lines[:, :: max(1, lines.shape[1] // 128)]
    heights = 54 - 52 * (lines - lines.min()) / max(np.ptp(lines), 1e-12)
    xs = np.linspace(0, 128, lines.shape[1])
    return {"lines": [" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)) for ys in heights]}
