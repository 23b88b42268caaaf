"""Speed beside the peers, in one run. Needs `pip install "skada[deep]" aeon`.

    python benchmarks/speed.py DATA [--device cuda] [--only cdan,images]

Every measurement has a fresh process and an empty feature cache, so that none inherits another's settings.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

# Ours, and then each peer, as a function in speed_cases.py or speed_fits.py and its further arguments.
WORK = {
    "table-2": (("auto_ours", "two classes"), {"LightGBM with validation": ("lightgbm_validated", "two classes")}),
    "table-6": (("auto_ours", "six classes"), {"LightGBM with validation": ("lightgbm_validated", "six classes")}),
    "signals-short": (("auto_ours", "short"), {"MiniRocket": ("minirocket", "short")}),
    "signals-long": (("auto_ours", "long"), {"MiniRocket": ("minirocket", "long")}),
    "cdan-fit": (("cdan_fit_ours",), {"skada": ("cdan_fit_skada",)}),
    "finetune-fit": (("finetune_ours",), {"plain": ("finetune_plain",)}),
    "cdan": (("cdan_ours", "features"), {"skada": ("cdan_skada",), "plain": ("cdan_plain", "features")}),
    "images": (("images_ours",), {"transformers": ("images_plain",)}),
    "text": (("text_ours",), {"sentence-transformers": ("text_plain",)}),
    "resnet": (("cdan_ours", "resnet"), {"plain": ("cdan_plain", "resnet")}),
    "resnet-compiled": (("cdan_ours", "resnet", 1), {"plain": ("cdan_plain", "resnet")}),
    "alda": (("alda_loss", "closed"), {"matrix form": ("alda_loss", "matrix")}),
    "table-row": (("one_row", "table"), {}),
    "vector-row": (("one_row", "vector"), {}),
    "million-rows": (("million_rows",), {}),
    "report": (("report",), {}),
    "office-once": (("office_copies", 1), {}),
    "office-ten-times": (("office_copies", 10), {}),
    "million-line-csv": (("million_line_csv",), {}),
}


def gigabytes(usage):
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def in_child(name, arguments, bf16):
    import speed_cases  # only here: a command started later would inherit the peak memory of this import
    import speed_fits

    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(ACCLIMATE_CACHE=cache, ACCLIMATE_BF16=str(int(bf16)))
        return (vars(speed_cases) | vars(speed_fits))[name](*arguments), gigabytes(
            resource.getrusage(resource.RUSAGE_SELF)
        )


def measure(case, options, bf16=True):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(in_child, case[0], (options.data, options.device, *case[1:]), bf16).result()


def commands(options):
    """Whole commands, start-up included. The second fit of a pair finds its features cached."""

    def fit(folder, source, target, *more):
        where = ["--source", options.data / folder / source, "--target", options.data / folder / target]
        return ["fit", *where, "--out", "run", "--overwrite", "--device", options.device, *more]

    photos, reviews = ("office31", "amazon", "webcam"), ("reviews", "books.csv", "dvd.csv", "--label", "label")
    lines = {
        "--help": ["--help"],
        "demo": ["demo"],
        "fit amazon→webcam, auto, empty cache": fit(*photos),
        "fit amazon→webcam, auto": fit(*photos),
        "fit amazon→webcam, alda": fit(*photos, "--method", "alda"),
        "evaluate on webcam": ["evaluate", "run", options.data / "office31" / "webcam"],
        "export with DINOv2": ["export", "run", "--out", "model.onnx"],
        "fit books→dvd, cdan-e, empty cache": fit(*reviews, "--method", "cdan-e"),
        "fit activity 02→11, cdan-e": fit("activity", "subject02.npz", "subject11.npz", "--method", "cdan-e"),
        "fit gas 1→6, alda": fit("gas", "batch1.csv", "batch6.csv", "--label", "gas", "--method", "alda"),
        "predict gas 6": ["predict", "run", options.data / "gas" / "batch6.csv", "--out", "p.csv"],
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, line in lines.items():
            started, environment = time.perf_counter(), os.environ | {"ACCLIMATE_CACHE": folder}
            process = subprocess.Popen(
                [sys.executable, "-m", "acclimate", *line], cwd=folder, env=environment, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            outcome = "FAILED" if status else f"{time.perf_counter() - started:.2f} s, {gigabytes(usage):.2f} GB"
            print(f"{name}: {outcome}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default=",".join([*WORK, "commands"]))
    options = parser.parse_args()
    for name in options.only.split(","):
        if name == "commands":
            commands(options)
            continue
        if name == "resnet-compiled" and options.device == "cpu":
            continue
        ours, peers = WORK[name]
        seconds, memory = measure(ours, options)
        print(f"{name}: {1000 * seconds:.2f} ms, {memory:.2f} GB", flush=True)
        without_bf16 = measure(ours, options, bf16=False)[0] if peers else None
        for peer, case in peers.items():
            theirs = measure(case, options)[0]
            print(
                f"  {peer}: {1000 * theirs:.2f} ms. Our speed is {theirs / seconds:.2f}× its own, "
                f"and {theirs / without_bf16:.2f}× without bf16 ({1000 * without_bf16:.2f} ms).",
                flush=True,
            )


if __name__ == "__main__":
    main()
