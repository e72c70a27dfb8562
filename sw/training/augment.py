"""Random changes to a batch of 8-bit NCHW pictures that leave their labels true."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from sw.data.samples import IGNORED

SHIFT = 0.08
WARP_DEGREES, WARP_SCALE, WARP_SHEAR, WARP_SHIFT = 10, 0.12, 0.06, 0.06
LEAST_ZOOM, MOST_ZOOM = 0.8, 1.6
LIGHT_GAIN, LIGHT_GAMMA, LIGHT_TINT = 0.35, 0.35, 0.06  # Greatest logarithms.
ERASED_SHARE, ERASED_SIDES = 0.3, (0.1, 0.35)


def augmented(
    pixels: np.ndarray, labels: np.ndarray, kinds: Sequence[str], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """May change `pixels` in place. Labels that are masks move with their pictures."""
    colours = pixels.shape[1]
    if masked := labels.ndim > 1:
        pixels = np.concatenate([pixels, labels[:, None]], 1)
    mirror, turn, transpose = rng.random((3, len(pixels))) < 0.5
    if "mirror" in kinds:
        pixels[mirror] = pixels[mirror, :, :, ::-1]
    if "rotate" in kinds:
        pixels[turn] = np.rot90(pixels[turn], 2, (2, 3))
        if pixels.shape[2] == pixels.shape[3]:
            pixels[transpose] = np.rot90(pixels[transpose], 1, (2, 3))
    if "shift" in kinds:
        pixels = _shifted(pixels, rng)
    if "warp" in kinds:
        pixels = _resampled(pixels, colours, _warps(len(pixels), rng))
    if "zoom" in kinds:
        pixels = _resampled(pixels, colours, _zooms(len(pixels), rng))
    pixels, labels = pixels[:, :colours], pixels[:, colours] if masked else labels
    if "light" in kinds:
        pixels = _relit(pixels, rng)
    if "erase" in kinds:
        _erase(pixels, rng)
    return pixels, labels


def cropped(pixels: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    if pixels.shape[2:] == size:
        return pixels
    views = np.lib.stride_tricks.sliding_window_view(pixels, size, (2, 3))
    tops, lefts = (rng.integers(places, size=len(pixels)) for places in views.shape[2:4])
    return views[np.arange(len(pixels)), :, tops, lefts]


def _shifted(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By whole pixels, so nothing is blurred. The picture is mirrored at its edges."""
    rows, columns = (round(SHIFT * side) for side in pixels.shape[2:])
    padded = np.pad(pixels, ((0, 0), (0, 0), (rows, rows), (columns, columns)), "reflect")
    return cropped(padded, pixels.shape[2:], rng)


def _warps(count: int, rng: np.random.Generator) -> np.ndarray:
    angle = np.radians(rng.uniform(-WARP_DEGREES, WARP_DEGREES, count))
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], 1)
    linear = turn * np.exp(rng.uniform(-WARP_SCALE, WARP_SCALE, (count, 1)))
    linear += rng.uniform(-WARP_SHEAR, WARP_SHEAR, (count, 4))
    shift = rng.uniform(-2 * WARP_SHIFT, 2 * WARP_SHIFT, (count, 2, 1))
    return np.concatenate([linear.reshape(count, 2, 2), shift], 2)


def _zooms(count: int, rng: np.random.Generator) -> np.ndarray:
    shown = np.exp(-rng.uniform(np.log(LEAST_ZOOM), np.log(MOST_ZOOM), (count, 1, 1)))
    shift = rng.uniform(-1, 1, (count, 2, 1)) * np.maximum(abs(1 - shown), 2 * WARP_SHIFT)
    return np.concatenate([shown * np.eye(2), shift], 2)


def _resampled(pixels: np.ndarray, colours: int, affines: np.ndarray) -> np.ndarray:
    """A channel after the `colours` is a mask, which has no labels outside the picture."""
    (count, channels, height, width), affine = pixels.shape, torch.from_numpy(affines).float()
    # One small grid and a matrix product are much quicker than `affine_grid` of the batch.
    plain = F.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)
    places = affine @ F.pad(plain.view(-1, 2), (0, 1), value=1.0).T
    grid = places.view(count, 2, height, width).permute(0, 2, 3, 1)
    real = torch.from_numpy(pixels).float()
    moved = F.grid_sample(real[:, :colours], grid, padding_mode="border", align_corners=False)
    if channels > colours:
        masks = F.grid_sample(real[:, colours:] - IGNORED, grid, "nearest", align_corners=False)
        moved = torch.cat([moved, masks + IGNORED], 1)
    return moved.round_().byte().numpy()


def _relit(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count, channels = pixels.shape[:2]
    gain = rng.uniform(-LIGHT_GAIN, LIGHT_GAIN, (count, 1, 1))
    gain = gain + rng.uniform(-LIGHT_TINT, LIGHT_TINT, (count, channels, 1))
    gamma = np.exp(rng.uniform(-LIGHT_GAMMA, LIGHT_GAMMA, (count, 1, 1)))
    curves = np.rint(255 * np.exp(gain) * np.linspace(0, 1, 256) ** gamma).clip(0, 255)
    flat = pixels.reshape(count, channels, -1)
    return np.take_along_axis(curves.astype(np.uint8), flat, 2).reshape(pixels.shape)


def _erase(pixels: np.ndarray, rng: np.random.Generator) -> None:
    """Covers a rectangle with the colour of one of the picture's own pixels."""
    size = np.array(pixels.shape[2:])
    for n in np.flatnonzero(rng.random(len(pixels)) < ERASED_SHARE):
        height, width = sides = np.ceil(size * rng.uniform(*ERASED_SIDES, 2)).astype(int)
        (top, left), (y, x) = rng.integers(size - sides + 1), rng.integers(size)
        pixels[n, :, top : top + height, left : left + width] = pixels[n, :, y, x, None, None]
