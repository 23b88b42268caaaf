"""`--finetune` beside the same backbone frozen, and beside fine-tuning on the source alone.

python benchmarks/fine_tuning.py DATA [--backbone resnet50.tv_in1k] [--pairs amazon-webcam]
"""

import argparse
import time
import warnings
from pathlib import Path

from acclimate import AdaptiveClassifier

FOLDERS = {
    **{name: f"office31/{name}" for name in ("amazon", "webcam", "dslr")},
    **{name: f"suite/images/steel_defects/{name}" for name in ("neu", "xsdd")},
    **{name: f"suite/images/blood_cells/{name}" for name in ("tecom", "cellavision")},
}
PAIRS = "amazon-webcam,webcam-amazon,neu-xsdd,xsdd-neu,tecom-cellavision,cellavision-tecom"
RUNS = "frozen source-only,frozen auto,fine-tuned source-only,fine-tuned auto"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--pairs", default=PAIRS)
    parser.add_argument("--runs", default=RUNS)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for pair in asked.pairs.split(","):
        source, target = (asked.data / FOLDERS[name] for name in pair.split("-"))
        for state, method in map(str.split, asked.runs.split(",")):
            model, started = AdaptiveClassifier(method, asked.backbone, finetune=state != "frozen"), time.perf_counter()
            seconds = model.fit(source, X_target=target) and time.perf_counter() - started
            print(f"{pair}, {state} {method}: {model.evaluate(target)['accuracy']:.1%} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
