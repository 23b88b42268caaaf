"""Models saved in each released format, which must open for ever. Never regenerate them: add a migration."""

import json
from pathlib import Path

import numpy as np
import pytest
from samples import blobs, patients, pictures, waves

from acclimate import load

INPUTS = {
    "table": patients(4, seed=5),
    "signals": waves(4, seed=5)[0],
    "images": pictures(4, seed=5)[0],
    "auto": blobs(4, shift=4, seed=5)[0],
}


@pytest.mark.parametrize("kind", INPUTS)
def test_format_1_opens_to_the_same_probabilities_and_saves_again(kind, tmp_path):
    folder = Path(__file__).parent / "saved" / f"1-{kind}"
    expected, model = np.loadtxt(folder / "expected.txt"), load(folder, device="cpu")
    model.save(tmp_path)
    for each in (model, load(tmp_path, device="cpu")):
        np.testing.assert_allclose(each.predict_proba(INPUTS[kind]), expected, atol=1e-4)
        assert json.loads((folder / "summary.json").read_text()).items() <= each.summary_.items()
        assert each.summary_["effect"] == "unsure"


@pytest.mark.parametrize("kind", ["table", "signals", "auto", "amounts"])
def test_format_2_opens_to_the_same_outputs_and_can_still_adapt(kind):
    folder, inputs = Path(__file__).parent / "saved" / f"2-{kind}", INPUTS.get(kind, INPUTS["auto"])
    model = load(folder, device="cpu")
    outputs = model.predict_interval(inputs) if kind == "amounts" else model.predict_proba(inputs)
    np.testing.assert_allclose(outputs, np.loadtxt(folder / "expected.txt"), atol=1e-3)
    assert model.adapt(inputs).check(inputs)["n"] == 4
