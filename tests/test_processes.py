"""Kills, full disks and several processes, with real processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import COMMAND, contents, refuse, save_blobs, save_pictures, spawn, succeed, waves

from acclimate import load
from acclimate.runtime.cache import FeatureCache

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def start(*arguments, **environment):
    environment = {**os.environ, "ACCLIMATE_CHECKPOINT_SECONDS": "0", **environment}
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_adapting(checkpoint):
    return b"methods.0." in checkpoint.read_bytes()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(*arguments):
    where = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", *where, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(("kind", "stop"), [("features", signal.SIGKILL), ("signals", signal.SIGINT)])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, kind, stop):
    method = "cdan-e:conditioning=randomized:dropout=0.5"
    arguments = [
        "fit",
        *save_blobs(tmp_path),
        "--method",
        method,
        "--steps",
        400,
        "--batch-size",
        8,
        "--device",
        "cpu",
        "--out",
    ]
    if kind == "signals":
        arguments[1:1] = ["--backbone", "signal-cnn"]
        for name, (X, y) in {"source": waves(), "target": waves(gain=2)}.items():
            np.savez(tmp_path / name, X=X, y=y)
    succeed(*arguments, tmp_path / "unbroken")
    out = tmp_path / "broken"
    process = start(*arguments, out)
    wait_until(lambda: any(is_adapting(path) for path in out.glob("*/*.ckpt")), process)
    process.send_signal(stop)
    process.communicate(timeout=60)
    assert not (out / "model.json").exists()

    assert "--resume" in refuse(*arguments, out)
    assert "other settings" in refuse(*arguments, out, "--resume", "--seed", 1)
    assert "other data" in refuse(*arguments, out, "--resume", "--target", tmp_path / "source.npz")
    for _ in range(2):  # the second is a kill that came just too late
        succeed(*arguments, out, "--resume")
        assert contents(out) == contents(tmp_path / "unbroken")


def test_a_full_disk_gives_one_message_and_leaves_the_earlier_model_whole(tmp_path):
    import resource

    arguments = ["fit", *save_blobs(tmp_path), "--method", "source-only", "--steps", 10, "--out", tmp_path / "out"]
    succeed(*arguments)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    result = spawn(
        *arguments,
        "--overwrite",
        "--seed",
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Cannot write" in result.stderr
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir() if path.is_file()} == before


def test_an_unreachable_hub_gives_one_message(tmp_path):
    save_pictures(tmp_path / "photos", n=4, size=80)
    with socket.socket() as silent:  # bound but not listening, so it refuses
        silent.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        result = spawn(
            "fit",
            "--source",
            tmp_path / "photos",
            "--target",
            tmp_path / "photos",
            "--out",
            tmp_path / "out",
            env=os.environ | hub,
        )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "facebook/dinov2-small" in result.stderr


def photo_fit(tmp_path, backbone, n=24):
    save_pictures(tmp_path / "source", n=n)
    save_pictures(tmp_path / "target", n=n + 1, seed=1)
    return [
        "fit",
        "--source",
        tmp_path / "source",
        "--target",
        tmp_path / "target",
        "--backbone",
        backbone,
        "--steps",
        60,
        "--method",
        "alda",
        "--out",
    ]


def test_two_runs_share_the_cache_and_a_killed_one_loses_nothing_encoded(tmp_path, tiny_resnet):
    arguments = photo_fit(tmp_path, tiny_resnet, n=300)
    killed, other = (start(*arguments, tmp_path / name) for name in ("killed", "other"))
    wait_until(lambda: sum(map(len, FeatureCache.all())) > 1, killed)
    killed.kill()
    killed.communicate()
    assert (other.communicate(timeout=120)[1], other.returncode) == ("", 0)
    assert max(map(len, FeatureCache.all())) == 601
    succeed(*arguments, tmp_path / "killed", "--resume")
    assert (tmp_path / "killed" / "predictions.csv").read_bytes() == (
        tmp_path / "other" / "predictions.csv"
    ).read_bytes()


def test_two_processes_have_the_gradients_of_one_on_the_joined_batch(tmp_path):
    torchrun(Path(__file__).with_name("two_processes.py"), tmp_path)
    for rank in (0, 1):
        torch.testing.assert_close(*torch.load(tmp_path / f"{rank}.pt"))


@pytest.mark.parametrize("finetune", [[], ["--finetune"]], ids=["frozen", "fine-tuned"])
def test_torchrun_writes_one_set_of_outputs(tmp_path, tiny_resnet, finetune):
    printed = torchrun(
        "-m",
        "acclimate",
        *photo_fit(tmp_path, tiny_resnet),
        tmp_path / "out",
        "--device",
        "cpu",
        "--batch-size",
        7,
        *finetune,
    )
    assert printed.count("Wrote the model") == 1
    assert len((tmp_path / "out" / "predictions.csv").read_text().splitlines()) == 26
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["target_rows"] == 25
    assert load(tmp_path / "out").evaluate(tmp_path / "target")["accuracy"] == 1


def test_a_process_that_dies_ends_the_job(tmp_path):
    arguments = [
        "fit",
        *save_blobs(tmp_path),
        "--steps",
        100_000,
        "--method",
        "alda",
        "--device",
        "cpu",
        "--out",
        tmp_path / "out",
    ]
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "OMP_NUM_THREADS": "1"}
    first, second = (start(*arguments, RANK=str(rank), **job) for rank in (0, 1))
    try:
        wait_until(lambda: any((tmp_path / "out").glob("*/*.ckpt")), first)
        second.kill()
        assert "another process of this job has stopped" in first.communicate(timeout=60)[1]
        assert first.returncode == 1
    finally:
        first.kill()
        second.kill()
