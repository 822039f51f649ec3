"""From arrays and PIL images to normalized tensors."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from colout_cli.api.colout import image_key, size_of
from colout_cli.api.keywords import first_argument_also
from colout_cli.ops.arrays import FULL_SCALE, Array
from colout_cli.ops.normalize import Conversion

PerChannel = float | Sequence[float] | torch.Tensor | Array


@first_argument_also("pic")
def to_tensor(image: Array | Image.Image) -> torch.Tensor:
    """Turn an image into a `C×H×W` tensor. 8- and 16-bit pixels become float32 in 0..1.

    Args:
        image: A PIL image, or an `H×W` or `H×W×C` array. A palette image gives its colours.
            Signed and float pixels keep their values and their dtype.

    Example:
        >>> to_tensor(np.array([[0, 255]], np.uint8))
        tensor([[[0., 1.]]])
    """
    if isinstance(image, Image.Image):
        planes = _planes(image)
    elif not isinstance(image, np.ndarray):
        raise TypeError(f"expected a numpy array or a PIL image, got {type(image).__name__}")
    elif image.ndim not in (2, 3):
        raise ValueError(f"expected the shape H×W or H×W×C, got {image.shape}")
    else:
        planes = np.atleast_3d(image).transpose(2, 0, 1)
    dtype = planes.dtype.name
    if dtype in FULL_SCALE:
        return torch.from_numpy(Conversion(dtype, "float32")(planes))
    return torch.from_numpy(planes.astype(dtype, order="C"))


def _planes(image: Image.Image) -> Array:
    visible = {"1": "L", "P": "RGBA" if image.has_transparency_data else "RGB", "PA": "RGBA"}
    if image.mode in visible:
        image = image.convert(visible[image.mode])
    if image.mode != "RGB":
        return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    bands = b"".join(image.tobytes("raw", band) for band in "RGB")  # Transposing is slower.
    return np.frombuffer(bands, np.uint8).reshape(3, image.height, image.width)


@first_argument_also("tensor")
def normalize(
    x: torch.Tensor, mean: PerChannel, std: PerChannel, inplace: bool = False
) -> torch.Tensor:
    """Compute `(x - mean) / std` for each channel.

    Args:
        x: A `…×C×H×W` float tensor.
        mean: One value, or one for each channel.
        std: One value, or one for each channel. None of them may be 0.
        inplace: Change `x` itself, instead of a copy.

    Example:
        >>> normalize(torch.tensor([[[0.0, 1.0]]]), mean=0.5, std=0.5)
        tensor([[[-1.,  1.]]])
    """
    if not isinstance(x, torch.Tensor) or not x.is_floating_point():
        raise TypeError(
            f"expected a float tensor, got {getattr(x, 'dtype', '')} {type(x).__name__}"
        )
    if x.ndim < 3:
        raise ValueError(f"expected the shape …×C×H×W, got {tuple(x.shape)}")
    shift, divisor = (
        torch.as_tensor(values, dtype=x.dtype).view(-1, 1, 1) for values in (mean, std)
    )
    if not {len(shift), len(divisor)} <= {1, x.shape[-3]}:
        raise ValueError(
            f"expected 1 or {x.shape[-3]} means and stds, got {len(shift)} and {len(divisor)}"
        )
    if not divisor.all():
        raise ValueError(f"expected a std that is not 0 in {x.dtype}, got {std}")
    shift, divisor = shift.to(x.device), divisor.to(x.device)
    return (x.sub_(shift) if inplace else x - shift).div_(divisor)


@dataclass(eq=False)
class ToTensor:
    """`to_tensor` as a transform. It has no arguments.

    A `C×H×W` tensor, such as `open_dataset` gives, keeps its axes and is only scaled. Beside an
    image, a mask becomes a tensor too, and keeps its class ids.

    Example:
        >>> open_dataset("sample_data", ToTensor())[0]["image"].dtype
        torch.float32
    """

    def __call__(self, image: Any, *targets: Any) -> Any:
        return _applied((image, *targets) if targets else image, _scaled, _as_target)


@dataclass(eq=False)
class Normalize:
    """`normalize` as a transform. A mask beside the image stays as it is.

    Args:
        mean: One value, or one for each channel.
        std: One value, or one for each channel.
        inplace: Change the tensor that it is given, instead of a copy.

    Example:
        >>> Normalize([0.5, 0.0], 0.25)(torch.ones(2, 1, 1)).flatten()
        tensor([2., 4.])
    """

    mean: PerChannel
    std: PerChannel
    inplace: bool = False

    def __call__(self, x: Any, *targets: Any) -> Any:
        sample = (x, *targets) if targets else x
        return _applied(sample, lambda image: normalize(image, self.mean, self.std, self.inplace))


def _applied(
    sample: Any,
    on_image: Callable[[Any], Any],
    on_target: Callable[[Any], Any] = lambda target: target,
) -> Any:
    """Torchvision's v2 passes an image alone, or with its targets in a tuple, a list or a dict."""
    tv_tensors = sys.modules.get("torchvision.tv_tensors")  # None exist unless it is loaded.

    def other(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {key: other(value) for key, value in part.items()}
        is_marked_as_image = tv_tensors and isinstance(part, tv_tensors.Image)
        return on_image(part) if is_marked_as_image else on_target(part)

    if isinstance(sample, Mapping) and (name := image_key(sample)) is not None:
        return {key: (on_image if key == name else other)(v) for key, v in sample.items()}
    if isinstance(sample, tuple | list) and sample and size_of(sample[0]):
        parts = [on_image(sample[0]), *map(other, sample[1:])]
        return type(sample)(*parts) if hasattr(sample, "_fields") else type(sample)(parts)
    return on_image(sample)


def _scaled(image: Array | Image.Image | torch.Tensor) -> torch.Tensor:
    if isinstance(image, torch.Tensor):
        white = FULL_SCALE.get(str(image.dtype).removeprefix("torch."))
        return image.float() / white if white else image
    return to_tensor(image)


def _as_target(target: Any) -> Any:
    """A PIL image or an `H×W` array as a tensor of its stored numbers, such as palette indices."""
    is_plane = isinstance(target, np.ndarray) and target.ndim == 2 and target.dtype.kind in "biuf"
    if not is_plane and not isinstance(target, Image.Image):
        return target
    values = np.array(target)
    tensor = torch.from_numpy(values if values.ndim == 2 else values.transpose(2, 0, 1).copy())
    # Later transforms of torchvision's v2 would move the image, and pass over a plain tensor.
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    return tv_tensors.Mask(tensor) if tv_tensors else tensor
