"""Changing the channels and depth of pixels."""

import numpy as np

from colout_cli.ops.arrays import Array, full_scale

LUMA = (19595, 38470, 7471)
"""ITU-R 601 weights in 65,536ths, as Pillow has them."""


def widen(images: Array) -> Array:
    """8-bit pixels as 16-bit ones of the same brightness."""
    return images.astype(np.uint16) * np.uint16(257)


def on_white(images: Array) -> Array:
    """Composite on white; the last channel is alpha."""
    colour, alpha = images[:, :-1], images[:, -1:]
    if (white := full_scale(images)) == 1:
        return np.asarray(colour * alpha + (1 - alpha), images.dtype)
    ink = (white - colour).astype(f"u{2 * images.itemsize}", order="C")
    ink *= np.ascontiguousarray(alpha)
    ink += white // 2
    ink //= white
    return np.asarray(white - ink, images.dtype)


def to_gray(images: Array) -> Array:
    if images.shape[1] == 1:
        return images
    if full_scale(images) > 1:
        total = np.full_like(images[:, :1], 1 << 15, np.uint32, order="C")
        for band, weight in enumerate(LUMA):
            total += images[:, band : band + 1] * np.uint32(weight)
        return (total >> 16).astype(images.dtype)
    gray = np.einsum("nchw,c->nhw", images, np.divide(LUMA, 1 << 16))[:, None]
    return np.asarray(gray if images.dtype.kind == "f" else gray.round(), images.dtype)


def to_rgb(images: Array) -> Array:
    return images.repeat(3, axis=1) if images.shape[1] == 1 else images


def to_rgba(images: Array, has_alpha: bool) -> Array:
    if has_alpha:
        return images if images.shape[1] == 4 else images[:, [0, 0, 0, 1]]
    return np.concatenate([to_rgb(images), np.full_like(images[:, :1], full_scale(images))], axis=1)
