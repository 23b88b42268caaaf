import math

import longhand
import pytest
import torch
from torch.overrides import TorchFunctionMode

from acclimate import InputError
from acclimate.methods import ALDA, CDAN, CORAL, DAN, DANN, JAN, MCC, MDD, InfoMax, Sum
from acclimate.methods.cdan import Multilinear, Randomized
from acclimate.methods.registry import METHODS, build_method

WIDTH, PROGRESS = 6, 0.13
RAMP = longhand.ramp(PROGRESS)


class Case:
    """Random float64 features and logits for two domains."""

    def __init__(self, n_classes, n_source, n_target, seed=0):
        torch.manual_seed(seed)
        self.k = n_classes

        def leaf(*shape):
            return (2 * torch.randn(*shape, dtype=torch.float64)).requires_grad_()

        self.source = leaf(n_source, WIDTH), leaf(n_source, n_classes)
        self.target = leaf(n_target, WIDTH), leaf(n_target, n_classes)
        self.labels = torch.randint(n_classes, (n_source,))
        self.labels[::2] = self.source[1].argmax(1)[::2]  # so that both kinds of source row occur

    def check(self, method, *, features, logits, parameters=None):
        """One backward pass of the method gives each group the gradient of its own longhand loss."""
        loss = method(self.source, self.target, self.labels, PROGRESS)
        groups = [([self.source[0], self.target[0]], features), ([self.source[1], self.target[1]], logits)]
        for leaves, expected in [*groups, (list(method.parameters()), parameters)]:
            for leaf in leaves:
                torch.testing.assert_close(gradient(loss, leaf), gradient(expected, leaf), rtol=1e-7, atol=1e-9)


def gradient(loss, leaf):
    if loss is None or not loss.requires_grad:
        return torch.zeros_like(leaf)
    return torch.autograd.grad(loss, leaf, retain_graph=True, materialize_grads=True)[0]


@pytest.fixture(params=[(2, 5, 5), (2, 3, 8), (5, 7, 4), (11, 6, 9)], ids=str)
def case(request):
    return Case(*request.param)


@pytest.mark.parametrize("entropy", [False, True])
@pytest.mark.parametrize("conditioning", ["auto", "multilinear", "randomized", "concat"])
def test_cdan(case, conditioning, entropy):
    method = CDAN(WIDTH, case.k, entropy=entropy, conditioning=conditioning, hidden=8).double()

    def condition(f, g):
        if conditioning == "randomized":
            return (f @ method.condition.feature_matrix) * (g @ method.condition.class_matrix) / math.sqrt(1024)
        return torch.cat([f, g]) if conditioning == "concat" else torch.cat([share * f for share in g])

    loss = longhand.domain_loss(method.discriminator, condition, case.source, case.target, entropy)
    case.check(method, features=-RAMP * loss, logits=None, parameters=loss)
    torch.testing.assert_close(method(case.source, case.target, case.labels, PROGRESS), loss)


def test_cdan_with_the_authors_gradient_through_the_weights(case):
    method = CDAN(WIDTH, case.k, entropy=True, entropy_gradient=True, scale=0.5, hidden=8).double()
    loss = 0.5 * longhand.domain_loss(
        method.discriminator, lambda f, g: torch.kron(g, f), case.source, case.target, True, True
    )
    case.check(method, features=-RAMP * loss, logits=-RAMP * loss, parameters=loss)


def test_dann(case):
    method = DANN(WIDTH, case.k, hidden=8).double()
    loss = longhand.domain_loss(method.discriminator, lambda f, g: f, case.source, case.target)
    case.check(method, features=-RAMP * loss, logits=None, parameters=loss)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"threshold": 0.8},
        {"threshold": 1.0},
        {"loss": "cross-entropy"},
        {"regularize": False},
        {"correct": False},
        {"reversal": 0.3},
        {"threshold": 0.6, "pooled": True, "correction": "1/K", "ramp_correction": False},
    ],
    ids=str,
)
def test_alda(case, settings):
    method = ALDA(WIDTH, case.k, discriminator=torch.nn.Linear(WIDTH, case.k), **settings).double()
    shared = {name: settings[name] for name in ("threshold", "loss", "pooled") if name in settings}
    adversarial, regularizer, corrected = longhand.alda_losses(
        method.discriminator, case.source, case.target, case.labels, **shared
    )
    case.check(
        method,
        features=-RAMP * settings.get("reversal", 1) * adversarial,
        logits=(1 / case.k if "correction" in settings else RAMP) * settings.get("correct", True) * corrected,
        parameters=adversarial + settings.get("regularize", True) * regularizer,
    )


@pytest.mark.parametrize("classes", ["equal", "source"])
def test_mcc(case, classes):
    shares = case.labels.bincount(minlength=case.k).double() / len(case.labels)
    loss = longhand.mcc(case.target[1], 2.5, shares if classes == "source" else [1 / case.k] * case.k)
    case.check(MCC(WIDTH, case.k, classes=classes), features=None, logits=RAMP * loss)


def test_infomax(case):
    case.check(InfoMax(WIDTH, case.k), features=None, logits=RAMP * longhand.infomax(case.target[1]))


def test_coral(case):
    case.check(CORAL(WIDTH, case.k), features=RAMP * longhand.coral(case.source[0], case.target[0]), logits=None)


def test_dan_and_jan(case):
    on_features = longhand.kernel([*case.source[0], *case.target[0]], (0.25, 0.5, 1, 2, 4))
    case.check(DAN(WIDTH, case.k), features=RAMP * longhand.mmd(on_features, len(case.labels)), logits=None)
    on_predictions = longhand.kernel([longhand.softmax(z) for z in [*case.source[1], *case.target[1]]], (1,))
    loss = RAMP * longhand.mmd(
        {pair: on_features[pair] * on_predictions[pair] for pair in on_features}, len(case.labels)
    )
    case.check(JAN(WIDTH, case.k), features=loss, logits=loss)


def test_mdd(case):
    method = MDD(WIDTH, case.k, hidden=8).double()
    loss = longhand.mdd(method.discriminator, case.source, case.target, 4)
    case.check(method, features=-0.1 * RAMP * loss, logits=None, parameters=loss)


def test_a_sum_keeps_each_parts_strength(case):
    method = Sum(InfoMax(WIDTH, case.k, strength=2), CORAL(WIDTH, case.k, strength=5))
    case.check(
        method,
        features=5 * RAMP * longhand.coral(case.source[0], case.target[0]),
        logits=2 * RAMP * longhand.infomax(case.target[1]),
    )


@pytest.mark.parametrize("distribution", ["gaussian", "uniform"])
def test_the_randomized_map_is_unbiased(distribution):
    torch.manual_seed(0)
    features, predictions = torch.randn(3, WIDTH) + 1, torch.randn(3, 4).softmax(1)
    exact = (features @ features.T) * (predictions @ predictions.T)
    mapped = [Randomized(WIDTH, 4, 1024, distribution)(features, predictions) for _ in range(400)]
    products = torch.stack([rows @ rows.T for rows in mapped])
    assert ((products.mean(0) - exact).abs() < 4 * products.std(0) / 20).all()
    torch.testing.assert_close(products.mean(0), exact, rtol=0.05, atol=0.02)


def test_conditioning_turns_random_past_4096_and_its_matrices_are_saved_but_not_trained():
    assert isinstance(CDAN(512, 8).condition, Multilinear)
    method = CDAN(241, 17)
    assert {"condition.feature_matrix", "condition.class_matrix"} <= set(method.state_dict())
    assert not list(method.condition.parameters())


def test_alda_builds_no_square_matrix():
    class Largest(TorchFunctionMode):
        size = 0

        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    case, method = Case(1000, 4, 4), ALDA(WIDTH, 1000, hidden=8).double()
    with Largest() as seen:
        method(case.source, case.target, case.labels, 0.5)
    assert seen.size == 8 * 1000


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_as_shipped_a_finite_gradient_arrives_under_mixed_precision(name, n_classes, scale):
    torch.manual_seed(1)
    method, head = build_method(name, WIDTH, n_classes, {}), torch.nn.Linear(WIDTH, n_classes)
    features = (scale * torch.randn(16, WIDTH)).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        source, target = zip(features.split([9, 7]), head(features).split([9, 7]), strict=True)
        loss = method(source, target, torch.randint(n_classes, (9,)), torch.tensor(0.5))
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.isfinite()
    assert features.grad.isfinite().all()
    assert scale > 1 or features.grad[9:].abs().sum() > 0


@pytest.mark.parametrize("name", METHODS)
def test_a_method_never_reads_values_on_the_host(name):
    method = build_method(name, WIDTH, 3, {})
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        rows = torch.randn(5, WIDTH), torch.randn(5, 3)
        assert method(rows, rows, torch.zeros(5, dtype=torch.long), torch.tensor(0.5)).shape == ()


def test_settings_by_name():
    method = build_method(
        "ALDA:threshold=0.9:regularize=false + dan:bandwidths=[1,2e+1]",
        4,
        3,
        {"alda": {"threshold": 0.5, "reversal": 2}},
    )
    alda, dan = method.parts
    assert (alda.threshold, alda.regularize, alda.reversal, dan.bandwidths) == (0.9, False, 2, (1, 20))


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("adla", "Did you mean alda"),
        ("alda:treshold=1", "no setting 'treshold'"),
        ("cdan:conditioning=x", "must be one of"),
        ("no.Such", "Cannot import"),
    ],
)
def test_a_wrong_name_or_setting_is_explained(written, message):
    with pytest.raises(InputError, match=message):
        build_method(written, 4, 3, {})
