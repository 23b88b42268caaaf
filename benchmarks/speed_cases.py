"""What `speed.py` times. Each function runs in a process of its own, and returns seconds for one unit of work."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy, cross_entropy, one_hot

DINO, E5, RESNET = "facebook/dinov2-small", "intfloat/e5-small-v2", "resnet50.tv_in1k"
WIDTH, NECK, CLASSES, RANDOM = 384, 256, 31, 1024


def timed(work, units, device="cpu", warm_up=1):
    """Seconds for each unit, after warming up."""
    work(warm_up)
    torch.get_device_module(device).synchronize()
    started = time.perf_counter()
    work(units)
    torch.get_device_module(device).synchronize()
    return (time.perf_counter() - started) / units


def repeated(step):
    return lambda count: [step() for _ in range(count)]


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.view_as(values)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Discriminator(nn.Sequential):
    """Our discriminator's sizes. skada's own passes no gradient to the features, so it gets this one too."""

    def __init__(self):
        super().__init__(
            nn.Linear(RANDOM, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1), nn.Sigmoid()
        )

    def forward(self, inputs):
        return super().forward(Reverse.apply(inputs))[:, 0]


def cdan_problem(network, device):
    """Inputs, a backbone, its width, rows per domain, and steps to time and to warm up with."""
    if network == "features":
        return torch.randn(1280, WIDTH), nn.Identity(), WIDTH, 64, 1000, 5
    import timm

    steps = (2, 1) if device == "cpu" else (200, 5)
    return torch.randn(64, 3, 224, 224), timm.create_model(RESNET, num_classes=0), 2048, 32, *steps


def cdan_plain(data, device, network):
    """A float32 loop of the kind that research scripts run, with its data already on the device."""
    inputs, backbone, width, size, steps, warm_up = cdan_problem(network, device)
    inputs, labels = inputs.to(device), torch.randint(CLASSES, (len(inputs),), device=device)
    parts = nn.ModuleList(
        [nn.Sequential(backbone, nn.Linear(width, NECK), nn.ReLU()), nn.Linear(NECK, CLASSES), Discriminator()]
    )
    body, head, discriminator = parts.to(device)
    maps = torch.randn(NECK, RANDOM, device=device), torch.randn(CLASSES, RANDOM, device=device)
    optimizer, domains = torch.optim.AdamW(parts.parameters()), (torch.arange(2 * size, device=device) < size).float()

    def step():
        rows = torch.randint(len(inputs), (2 * size,), device=device)
        features = body(inputs[rows])
        logits = head(features)
        conditioned = (features @ maps[0]) * (logits.softmax(1).detach() @ maps[1]) / RANDOM**0.5
        loss = cross_entropy(logits[:size], labels[rows[:size]]) + binary_cross_entropy(
            discriminator(conditioned), domains
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return timed(repeated(step), steps, device, warm_up)


def cdan_skada(data, device):
    from skada.deep import CDAN

    module = nn.Sequential()
    module.neck, module.head = nn.Sequential(nn.Linear(WIDTH, NECK), nn.ReLU()), nn.Linear(NECK, CLASSES)
    options = {"optimizer": torch.optim.AdamW, "batch_size": 64, "train_split": None, "verbose": 0, "device": device}
    model = CDAN(module, "neck", max_features=RANDOM, domain_classifier=Discriminator(), **options)
    X, y = torch.randn(2560, WIDTH).numpy(), np.random.default_rng(0).integers(CLASSES, size=2560)
    return (
        timed(
            lambda epochs: model.set_params(max_epochs=epochs).fit(X, y, sample_domain=np.repeat([1, -2], 1280)),
            25,
            device,
        )
        / 20
    )


def cdan_ours(data, device, network, compile_from=None):
    from acclimate.methods import CDAN
    from acclimate.runtime.hardware import choose_device
    from acclimate.runtime.rows import Rows
    from acclimate.training.checkpoints import Checkpoints
    from acclimate.training.loop import Stream, train
    from acclimate.training.network import Neck, Network
    from acclimate.training.objective import Objective
    from acclimate.training.recipes import Recipe

    inputs, backbone, width, size, steps, warm_up = cdan_problem(network, device)
    layout = torch.channels_last if inputs.ndim == 4 else torch.contiguous_format
    rows = Rows.of(inputs.to(choose_device(device), memory_format=layout))
    objective = Objective(Network(backbone, width, Neck(NECK), CLASSES), [CDAN(NECK, CLASSES)])
    objective.to(device, memory_format=torch.channels_last)
    streams = [Stream(rows, size, np.random.default_rng(0).integers(CLASSES, size=len(rows))), Stream(rows, size)]

    def work(steps):
        train(objective, streams, Recipe(steps, compile_from=compile_from), lambda batch: batch, 0, Checkpoints(), "")

    return timed(work, steps, device, warm_up)


def image_files(data):
    return [str(path) for path in sorted((data / "office31").glob("*/*/*.jpg"))[::20]]


def images_plain(data, device):
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    processor, model, files = (
        AutoImageProcessor.from_pretrained(DINO),
        AutoModel.from_pretrained(DINO).to(device),
        image_files(data),
    )

    @torch.inference_mode()
    def work(count):
        for start in range(0, count, 32):
            images = [Image.open(path).convert("RGB") for path in files[start : min(start + 32, count)]]
            model(**processor(images, return_tensors="pt").to(device)).pooler_output.cpu()

    return timed(work, len(files), device)


def images_ours(data, device):
    from acclimate.encoders import Photos
    from acclimate.readers.data import MediaFiles
    from acclimate.runtime.hardware import choose_device

    encoder, files, chosen = Photos.of(DINO, False), image_files(data), choose_device(device)
    return timed(
        lambda count: encoder.embed(MediaFiles(files[-count:] if count > 1 else files[:1]), chosen),
        len(files) - 1,
        device,
    )


def texts(data):
    return [text for path in sorted((data / "reviews").glob("*.csv")) for text in pd.read_csv(path).text[:75]]


def text_plain(data, device):
    from sentence_transformers import SentenceTransformer

    model, some = SentenceTransformer(E5, device=device), texts(data)
    return timed(lambda count: model.encode(some[:count], prompt="query: "), len(some), device)


def text_ours(data, device):
    from acclimate.encoders import Text
    from acclimate.runtime.hardware import choose_device

    encoder, some, chosen = Text.of(E5, False), texts(data), choose_device(device)
    return timed(lambda count: encoder.embed(some[:count] if count > 1 else ["warm"], chosen), len(some), device)


def alda_loss(data, device, form):
    """Forward and backward at K = 1000 and 64 + 64 rows, from the discriminator's logits on."""
    from acclimate.methods import ALDA

    k, labels = 1000, torch.randint(1000, (64,), device=device)
    judged, logits = torch.randn(2, 128, k, device=device, requires_grad=True)
    method = ALDA(k, k, discriminator=nn.Identity())

    def matrix():
        xi, eye = judged.sigmoid()[:, None, :], torch.eye(k, device=device)
        guess = one_hot(logits.argmax(1), k).float()
        corrected = ((eye * xi + (1 - eye) * (1 - xi) / (k - 1)) @ guess[:, :, None])[:, :, 0]
        wanted = torch.cat([one_hot(labels, k).float(), (1 - guess[64:]) / (k - 1)])
        adversarial = binary_cross_entropy(corrected, wanted, reduction="sum") / 64
        return (
            adversarial
            + cross_entropy(judged[:64], labels)
            + (corrected[64:].detach() * (1 - logits[64:].softmax(1))).sum() / 64
        )

    def closed():
        return method((judged[:64], logits[:64]), (judged[64:], logits[64:]), labels, 1.0)

    loss, count = (matrix, 3) if form == "matrix" else (closed, 300)
    return timed(repeated(lambda: loss().backward()), count, device)


def one_row(data, device, kind):
    from acclimate import AdaptiveClassifier

    source, target = (pd.read_csv(data / "gas" / f"batch{batch}.csv") for batch in (1, 6))
    y = source.pop("gas")
    source, target = (source, target) if kind == "table" else (source.to_numpy(), target.to_numpy()[:, :-1])
    model, row = AdaptiveClassifier(steps=50, device=device).fit(source, y, X_target=target), target[:1]
    return timed(repeated(lambda: model.predict(row)), 500, device)


def million_rows(data, device):
    from acclimate import AdaptiveClassifier

    rng = np.random.default_rng(0)
    centres, y = rng.standard_normal((10, 128), np.float32) / 3, rng.integers(10, size=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("source.npz", "target.npz")]
        for path, shift in zip(paths, (0, rng.standard_normal(128, np.float32) / 2), strict=True):
            np.savez(path, X=centres[y] + shift + rng.standard_normal((len(y), 128), np.float32), y=y)
        started = time.perf_counter()
        AdaptiveClassifier(device=device).fit_to_folder(Path(folder) / "out", paths[:1], paths[1])
        return time.perf_counter() - started


def report(data, device):
    """Gathering and drawing it, imports included, for 345 classes and more rows than it samples."""
    from acclimate import AdaptiveClassifier
    from acclimate.estimators.fitting import fit
    from acclimate.estimators.plan import make_plan
    from acclimate.estimators.reading import read_domains
    from acclimate.readers.data import TableOptions

    rng = np.random.default_rng(0)
    y = rng.integers(345, size=100_000)
    X = rng.standard_normal((345, WIDTH), np.float32)[y] / 2 + rng.standard_normal((len(y), WIDTH), np.float32)
    model = AdaptiveClassifier("alda", steps=200, device=device)
    domains = read_domains(TableOptions(), [(X, y)], X + 0.5)
    fitted, started = fit(domains, make_plan(model.get_params(), domains)), time.perf_counter()
    from acclimate.report import render_report

    render_report(fitted.summary, fitted.findings(), domains.target, [], [])
    return time.perf_counter() - started


def office_copies(data, device, copies):
    """For peak memory. A tiny untrained backbone keeps this quick, and hides nothing that grows with the images."""
    import timm

    from acclimate import AdaptiveClassifier

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
        for path in (data / "office31").glob("*/*/*.jpg"):
            domain = folder / ("source" if path.parts[-3] == "amazon" else "target") / path.parent.name
            domain.mkdir(parents=True, exist_ok=True)
            for copy in range(copies):  # a byte past the end makes it new to the cache
                (domain / f"{path.parts[-3]}-{copy}-{path.name}").write_bytes(path.read_bytes() + bytes([copy]))
        started = time.perf_counter()
        model = AdaptiveClassifier("alda", folder, steps=100, device=device)
        model.fit_to_folder(folder / "out", [folder / "source"], folder / "target")
        return time.perf_counter() - started


def million_line_csv(data, device):
    """44 numbers, 4 categories, an id with a million values, and a label."""
    from acclimate.encoders import choose_encoder
    from acclimate.estimators.reading import read_domains
    from acclimate.readers.data import TableOptions

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(0, 100, (10_000, 44)).round(4)).add_prefix("x")
    frame = frame.assign(**{name: rng.choice(list("abcdefgh"), len(frame)) for name in ("p", "q", "r", "s", "label")})
    header, *lines = frame.to_csv(index=False).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder) / "large.csv").open("w") as file:
            file.write(f"key,{header}")
            file.writelines(f"k{row},{lines[row % len(lines)]}" for row in range(1_000_000))
        started = time.perf_counter()
        domains = read_domains(TableOptions(label="label"), [(path, None)], None)
        choose_encoder(domains.sources, domains.layout.roles, "auto", False).embed(
            domains.sources[0], torch.device("cpu")
        )
        return time.perf_counter() - started
