import re
from pathlib import Path

import pytest
from samples import succeed

import acclimate
from acclimate import methods, scores
from acclimate.cli import app

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
EXAMPLES = {"tutorial.md": "\n".join(PAGES.pop("tutorial.md"))}
EXAMPLES |= {f"{page} {number}": code for page, blocks in PAGES.items() for number, code in enumerate(blocks, 1)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, tmp_path, monkeypatch, tiny_bert):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("acclimate.encoders.text.DEFAULT_BACKBONE", tiny_bert)
    exec(EXAMPLES[name], {"__name__": "example"})


def test_every_public_name_has_an_example():
    public = [getattr(module, name) for module in (acclimate, methods) for name in module.__all__]
    public += [
        value
        for name, value in vars(scores).items()
        if name[0] != "_" and getattr(value, "__module__", "") == scores.__name__
    ]
    for estimator in (acclimate.AdaptiveClassifier, acclimate.AdaptiveRegressor):
        ours = [base for base in estimator.__mro__ if base.__module__.startswith("acclimate")]
        public += [
            value
            for base in ours
            for name, value in vars(base).items()
            if name[0] != "_" and not name.endswith("_request")
        ]
    assert [each for each in public if ">>>" not in (each.__doc__ or "")] == []


@pytest.mark.parametrize("command", [each.callback.__name__ for each in app.registered_commands])
def test_every_commands_help_has_an_example_of_its_own_options(command):
    text = succeed(command, "--help")
    examples = re.findall(rf"^ +acclimate {command} .*", text, re.MULTILINE)
    assert examples
    assert set(re.findall(r"--[a-z-]+", " ".join(examples))) <= set(
        re.findall(r"--[a-z-]+", text.partition("Options:")[2])
    )
