"""Models saved in each released format, which must open for ever. Never regenerate them: add a migration."""

from pathlib import Path

import numpy as np
import pytest
from samples import patients, pictures, waves

from acclimate import load

INPUTS = {"table": patients(4, seed=5), "signals": waves(4, seed=5)[0], "images": pictures(4, seed=5)[0]}


@pytest.mark.parametrize("kind", INPUTS)
def test_format_1_opens_to_the_same_probabilities(kind):
    folder = Path(__file__).parent / "saved" / f"1-{kind}"
    expected = np.loadtxt(folder / "expected.txt")
    np.testing.assert_allclose(load(folder, device="cpu").predict_proba(INPUTS[kind]), expected, atol=1e-4)
