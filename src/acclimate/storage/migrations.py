"""Bringing the description of a model of any released format up to the present one."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

FORMAT_VERSION = 2
Description = dict[str, Any]


def migrated(description: Description, tensors: dict[str, Tensor]) -> Description:
    for version in range(description["format_version"], FORMAT_VERSION):
        description = _TO_NEXT[version](description, tensors)
    return description


def _from_1(old: Description, tensors: dict[str, Tensor]) -> Description:
    """Format 1 was an even blend of networks under one temperature, with no source profile."""

    def network(prefix: str) -> Description:
        state = {key.removeprefix(prefix): {"$tensor": key} for key in tensors if key.startswith(prefix)}
        return {"kind": "network", "saved": {"neck": old["neck"], "state": state}}

    count, summary = old["networks"], old["record"]["summary"]
    predictors = [
        *(network(f"networks.{index}.") for index in range(count)),
        {"kind": "blend", "saved": {"members": [{"$predictor": index} for index in range(count)]}},
        {"kind": "calibrated", "saved": {"base": {"$predictor": count}, "temperature": old["temperature"]}},
    ]
    added: Description = {
        "effect": "none" if summary["chosen"] == ["source-only"] else "unsure",
        "task": "classification",
        "metric": "accuracy",
        "columns": [],
    }
    layout, encoder = old["layout"], old["encoder"]
    text = encoder["fields"].get("text")
    if text and text["pooling"] == "last":
        text["pooling"] = "lasttoken"
    settings = old["record"]["settings"] | {"finetune": old["record"]["settings"].get("finetune") or None}
    # It always read 45% as 0.45.
    habits = {"fractions": [name for name, role in layout["roles"].items() if role == "number"]}
    kind = (
        "table"
        if layout["roles"]
        else {"photos": "images", "small-images": "images"}.get(encoder["kind"], encoder["kind"])
    )
    return old | {
        "layout": layout | {"habits": habits, "kind": kind, "windows": None},
        "task": {
            "kind": "classification",
            "classes": old["classes"],
            "class_type": old["class_type"],
            "metric": "accuracy",
        },
        "predictors": predictors,
        "parts": {"predictor": {"$predictor": count + 1}, "source": None, "target": None},
        "record": old["record"] | {"summary": summary | added, "settings": settings},
    }


_TO_NEXT: dict[int, Callable[[Description, dict[str, Tensor]], Description]] = {1: _from_1}
