"""Random changes to photographs, of the kinds that another camera, stain or lighting would make."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate


def varied(pixels: Tensor, strength: float = 1.0) -> Tensor:
    """uint8 images (n, size, size, 3), each changed in its own way. Only near full `strength` are any inverted."""
    images = _recoloured(_moved(pixels.permute(0, 3, 1, 2) / 255, strength), strength)
    return (255 * images).round().byte().permute(0, 2, 3, 1)


def _draws(count: int, images: Tensor, strength: float) -> Tensor:
    return strength * (2 * torch.rand(count, len(images), device=images.device) - 1)


def _moved(images: Tensor, strength: float) -> Tensor:
    """Zoomed, stretched, turned by up to 17 degrees, shifted and mirrored."""
    zoom, stretch, turn, mirror, right, down = _draws(6, images, strength)
    zoom, stretch, cos, sin = (0.35 * zoom - 0.1).exp(), (0.15 * stretch).exp(), (0.3 * turn).cos(), (0.3 * turn).sin()
    across, room = zoom * mirror.sign(), (1 - zoom).abs() + 0.05
    matrix = [across * stretch * cos, -zoom * sin, room * right, across * sin, zoom / stretch * cos, room * down]
    grid = affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _recoloured(images: Tensor, strength: float) -> Tensor:
    """With another sharpness, saturation, contrast, light, cast, polarity and grain."""
    sharpness, colour, contrast, light, polarity, grain, *cast = _draws(9, images, strength)[..., None, None, None]
    blurred = interpolate(avg_pool2d(images, 4), images.shape[2:], mode="bilinear")
    images = blurred.lerp(images, (1 + 1.3 * sharpness).clamp(min=0))
    images = images.mean(1, keepdim=True).lerp(images, (1 - 0.4 * strength + 0.9 * colour).clamp(min=0))
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, (0.7 * contrast).exp())
    images = (images * (0.3 * light + 0.15 * torch.cat(cast, 1)).exp()).clamp(0, 1)
    noise = 0.03 * grain.clamp(min=0) * (2 * torch.rand_like(images[:, :1]) - 1)
    return (torch.where(polarity > 0.7, 1 - images, images) + noise).clamp(0, 1)
