"""The methods' equations, written out row by row in float64 with nothing from the package."""

import math

import torch


def ramp(progress):
    return 2 / (1 + math.exp(-10 * progress)) - 1


def bce(probability, label):
    return -label * torch.log(probability) - (1 - label) * torch.log(1 - probability)


def softmax(logits):
    return logits.exp() / logits.exp().sum()


def entropy(p):
    return -(p * p.log()).sum()


def mean(values):
    return sum(values) / len(values) if len(values) else torch.zeros((), dtype=torch.float64)


def domain_loss(discriminator, condition, source, target, weighted=False, through_weights=False):
    total = 0
    for (features, logits), label in ((source, 1.0), (target, 0.0)):
        predictions = [softmax(row) for row in logits]
        weights = [1 + torch.exp(-entropy(g if through_weights else g.detach())) * weighted for g in predictions]
        scale = mean(weights).detach()
        outputs = [
            discriminator(condition(f, g.detach())[None])[0, 0] for f, g in zip(features, predictions, strict=True)
        ]
        total = total + mean([w / scale * bce(torch.sigmoid(d), label) for w, d in zip(weights, outputs, strict=True)])
    return total


def corrected_label(discriminator, feature, logits):
    """Column ŷ of the full confusion matrix."""
    xi, k = torch.sigmoid(discriminator(feature[None])[0]), len(logits)
    eta = torch.stack([torch.stack([xi[c] if r == c else (1 - xi[c]) / (k - 1) for c in range(k)]) for r in range(k)])
    return eta[:, logits.argmax()]


def alda_losses(discriminator, source, target, labels, threshold=0.0, loss="unhinged", pooled=False):
    """L_adv, L_reg and L_T."""
    k = source[1].shape[1]
    one_hot = torch.eye(k, dtype=torch.float64)
    on_source = [
        bce(corrected_label(discriminator, f, z), one_hot[y]).sum() for f, z, y in zip(*source, labels, strict=True)
    ]
    on_target, corrected = [], []
    for f, z in zip(*target, strict=True):
        c, p = corrected_label(discriminator, f, z), softmax(z)
        if p.max() > threshold:
            on_target.append(bce(c, (1 - one_hot[z.argmax()]) / (k - 1)).sum())
            corrected.append((c.detach() * (1 - p if loss == "unhinged" else -p.log())).sum())
    regularizer = [-softmax(discriminator(f[None])[0])[y].log() for f, y in zip(source[0], labels, strict=True)]
    return (
        mean(on_source + on_target) if pooled else mean(on_source) + mean(on_target),
        mean(regularizer),
        mean(corrected),
    )


def mcc(logits, temperature, class_weights):
    p = torch.stack([softmax(row / temperature) for row in logits])
    weights = torch.stack([1 + torch.exp(-entropy(row.detach())) for row in p])
    confusion = p.T @ torch.diag(weights / weights.mean()) @ p
    confusion = confusion / confusion.sum(1, keepdim=True)
    return sum(
        class_weights[i] * confusion[i, j] for i in range(len(confusion)) for j in range(len(confusion)) if i != j
    )


def infomax(logits):
    p = [softmax(row) for row in logits]
    return mean([entropy(row) for row in p]) - entropy(mean(p))


def coral(source, target):
    return (torch.cov(source.T) - torch.cov(target.T)).square().sum() / (4 * source.shape[1] ** 2)


def kernel(rows, bandwidths):
    pairs = [(i, j) for i in range(len(rows)) for j in range(len(rows)) if i != j]
    distances = {(i, j): (rows[i] - rows[j]).square().sum() for i, j in pairs}
    typical = mean(list(distances.values())).detach()
    return {pair: sum(torch.exp(-distances[pair] / (b * typical)) for b in bandwidths) for pair in pairs}


def mmd(kernel, n_source):
    def block(first, second):
        return mean([value for (i, j), value in kernel.items() if (i < n_source, j < n_source) == (first, second)])

    return block(True, True) + block(False, False) - 2 * block(True, False)


def mdd(adversary, source, target, margin):
    def agreement(f, z):
        return softmax(adversary(f[None])[0])[z.argmax()]

    agree = mean([-agreement(f, z).log() for f, z in zip(*source, strict=True)])
    return margin * agree + mean([-(1 - agreement(f, z)).log() for f, z in zip(*target, strict=True)])
