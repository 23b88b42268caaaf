"""Methods by name: `alda`, `alda:threshold=0.9`, `cdan-e+mcc`, or `my_module.MyMethod`."""

import ast
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import Any

from acclimate.methods.alda import ALDA
from acclimate.methods.base import Method, Sum
from acclimate.methods.cdan import CDAN
from acclimate.methods.coral import CORAL
from acclimate.methods.dan import DAN
from acclimate.methods.dann import DANN
from acclimate.methods.infomax import InfoMax
from acclimate.methods.jan import JAN
from acclimate.methods.mcc import MCC
from acclimate.methods.mdd import MDD
from acclimate.runtime.errors import InputError, first_line

MethodFactory = Callable[[int, int], Method]
"""Builds a method from (n_features, n_classes). A subclass of `Method` is one."""

METHODS: dict[str, Callable[..., Method]] = {
    "alda": ALDA,
    "cdan": CDAN,
    "cdan-e": partial(CDAN, entropy=True),
    "dann": DANN,
    "mcc": MCC,
    "infomax": InfoMax,
    "coral": CORAL,
    "dan": DAN,
    "jan": JAN,
    "mdd": MDD,
}


def build_method(
    method: str | MethodFactory, n_features: int, n_classes: int, defaults: Mapping[str, Mapping[str, Any]]
) -> Method:
    """`defaults` holds a recipe's settings for each method name. Those written after the name take precedence."""
    if not isinstance(method, str):
        return _checked(method(n_features, n_classes), method)
    parts = []
    for part in re.split(r"\+(?=\s*[A-Za-z_])", method):
        name, *written = (piece.strip() for piece in part.split(":"))
        name = name.lower() if name.lower() in METHODS else name
        factory = METHODS.get(name) or _imported(name)
        known = list(inspect.signature(factory).parameters)[2:]
        settings = dict(map(parse_setting, written))
        if unknown := [key for key in settings if key not in known]:
            raise InputError(f"{name} has no setting {unknown[0]!r}. It has {', '.join(known)}.")
        try:
            parts.append(_checked(factory(n_features, n_classes, **{**defaults.get(name, {}), **settings}), name))
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"Cannot set up {part}: {first_line(error)}") from error
    return parts[0] if len(parts) == 1 else Sum(*parts)


def parse_setting(written: str) -> tuple[str, Any]:
    """`key=value`, where the value is a Python literal, a yes or no, or a bare word."""
    key, equals, text = (piece.strip() for piece in written.partition("="))
    if not equals:
        raise InputError(f"Write a setting as key=value, such as threshold=0.9, not {written!r}.")
    value: Any = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}.get(
        text.lower(), text
    )
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(text)
    return key.replace("-", "_"), value


def _imported(name: str) -> Callable[..., Method]:
    module, _, attribute = name.rpartition(".")
    if not module:
        names = ["auto", "source-only", *METHODS]
        hint = next(
            (f" Did you mean {close}?" for close in get_close_matches(name.lower(), names) if close != name), ""
        )
        raise InputError(
            f"There is no method {name!r} to train.{hint} Choose from {', '.join(names)}, or module.Class."
        )
    sys.path.append("")  # an installed command does not look in the working folder by itself
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the method {name}: {first_line(error)}") from error
    finally:
        sys.path.pop()


def _checked(built: object, name: object) -> Method:
    if not isinstance(built, Method):
        raise InputError(f"{name} must build an acclimate.methods.Method from (n_features, n_classes).")
    return built


def method_name(method: str | MethodFactory) -> str:
    named = getattr(method, "func", method)  # a functools.partial has no name of its own
    return getattr(named, "__name__", str(named))
