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
    **{f"{name}10": f"suite/images/office_caltech/{name}" for name in ("amazon", "caltech", "webcam")},
    **{f"radar{angle}": f"suite/images/radar_vehicles/{angle}_degrees" for angle in (15, 17)},
}
DESIGNED_ON = "amazon-webcam,webcam-amazon,neu-xsdd,xsdd-neu,tecom-cellavision,cellavision-tecom"
LEFT_OUT = "caltech10-webcam10,webcam10-caltech10,radar17-radar15"
RUNS = "frozen source-only,frozen auto,fine-tuned source-only,fine-tuned auto"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--pairs", default=f"{DESIGNED_ON},{LEFT_OUT}")
    parser.add_argument("--runs", default=RUNS)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for pair in asked.pairs.split(","):
        source, target = (asked.data / FOLDERS[name] for name in pair.split("-"))
        for state, method in map(str.split, asked.runs.split(",")):
            model = AdaptiveClassifier(method, asked.backbone, finetune=state != "frozen", random_state=asked.seed)
            started, processor = time.perf_counter(), time.process_time()
            model.fit(source, X_target=target)
            took = f"{time.perf_counter() - started:.0f} s, {time.process_time() - processor:.0f} s of processor time"
            low, high = model.summary_["estimated_accuracy_range"]
            accuracy = f"{model.evaluate(target)['accuracy']:.1%} (estimated {low:.0%} to {high:.0%})"
            print(f"{pair}, {state} {method}: {accuracy} in {took}", flush=True)


if __name__ == "__main__":
    main()
