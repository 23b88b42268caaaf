"""Whole fits beside their peers, for `speed.py`. Each returns the seconds that a user waits, once imports are done."""

import time
import warnings

import numpy as np
import torch
from shifts import Pair
from speed_cases import RESNET, Discriminator, cdan_plain
from suite import for_lightgbm
from torch import nn

TABLES = {
    "two classes": Pair(
        "tables", "", "suite/tables/electricity/early.csv.gz", "suite/tables/electricity/middle.csv.gz"
    ),
    "six classes": Pair("tables", "", "gas/batch1.csv", "gas/batch6.csv", label="gas"),
}
SIGNALS = {
    "short": Pair("signals", "", *(f"suite/signals/emg_gestures/{name}.npz" for name in ("men", "women"))),
    "long": Pair("signals", "", *(f"suite/signals/ecg_beats/patients_{name}.npz" for name in "ab")),
}
STEPS = 600


def second_time(work):
    """The first call pays for imports, and for any compiling."""
    warnings.simplefilter("ignore")
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def auto_ours(data, device, name):
    from acclimate import AdaptiveClassifier

    X, y, X_new, _ = (TABLES | SIGNALS)[name].load(data)
    return second_time(lambda: AdaptiveClassifier(device=device).fit(X, y, X_target=X_new).predict(X_new))


def lightgbm_validated(data, device, name):
    from lightgbm import LGBMClassifier
    from sklearn.model_selection import cross_val_score

    X, y, X_new, _ = TABLES[name].load(data)
    (source, target), model = for_lightgbm(X, X_new), LGBMClassifier(verbose=-1)
    return second_time(lambda: (cross_val_score(model, source, y), model.fit(source, y).predict(target)))


def minirocket(data, device, name):
    from aeon.classification.convolution_based import MiniRocketClassifier

    X, y, X_new, _ = SIGNALS[name].load(data)
    return second_time(lambda: MiniRocketClassifier(n_jobs=-1).fit(X, y).predict(X_new))


def features():
    rng = np.random.default_rng(0)
    y = rng.integers(31, size=1280)
    X, X_new = rng.standard_normal((31, 384), np.float32)[y] / 3 + rng.standard_normal((2, 1280, 384), np.float32)
    return X, y, X_new + 0.5


def cdan_fit_ours(data, device):
    from acclimate import AdaptiveClassifier

    X, y, X_new = features()
    return second_time(lambda: AdaptiveClassifier("cdan-e", steps=STEPS, device=device).fit(X, y, X_target=X_new))


def cdan_fit_skada(data, device):
    from skada.deep import CDAN

    (X, y, X_new), module = features(), nn.Sequential()
    module.neck, module.head = nn.Sequential(nn.Linear(384, 128), nn.ReLU()), nn.Linear(128, 31)
    options = {"optimizer": torch.optim.AdamW, "batch_size": 64, "train_split": None, "verbose": 0, "device": device}
    model = CDAN(
        module, "neck", max_features=1024, domain_classifier=Discriminator(), max_epochs=STEPS // 20, **options
    )
    return second_time(lambda: model.fit(np.r_[X, X_new], np.r_[y, y], sample_domain=np.repeat([1, -2], 1280)))


def finetune_ours(data, device):
    """For each adapting step of amazon→webcam, with encoding, the frozen solution and the estimate included."""
    from acclimate import AdaptiveClassifier

    warnings.simplefilter("ignore")
    model, started = AdaptiveClassifier(backbone=RESNET, finetune=True, device=device), time.perf_counter()
    model.fit(data / "office31" / "amazon", X_target=data / "office31" / "webcam")
    return (time.perf_counter() - started) / model.summary_["steps"]


def finetune_plain(data, device):
    from acclimate.runtime.hardware import choose_device

    choose_device(device)  # for our allocator settings
    return cdan_plain(data, device, "resnet")
