"""The last steps of a recipe, and padding, on a torch device, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from colout_cli.errors import ColoutError, UsageError, is_out_of_memory
from colout_cli.ops.arrays import Array, Size, planar
from colout_cli.ops.moves import Lines
from colout_cli.ops.normalize import Conversion
from colout_cli.ops.tensors import as_bits, from_numpy, gather_lines


def checked_device(name: str) -> str:
    """`name`, if that device is there."""
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda", "mps"):
        raise UsageError(f"--device {name} is not a device.", "Use cpu, cuda, cuda:N or mps.")
    if device.type == "cpu":
        return name
    count = torch.cuda.device_count() if device.type == "cuda" else torch.mps.device_count()
    if (device.index or 0) >= count:
        raise ColoutError(
            f"The device {name} is not available: torch {torch.__version__} sees {count} such.",
            "Use --device cpu, or check the driver and the build of torch.",
        )
    return name


def for_any_thread(device: str) -> str:
    """The device with its number, since a new thread does not inherit the current GPU."""
    return f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device


def finish_on_device(
    device: str, images: Array, lines: Lines | None, conversion: Conversion
) -> Array:
    """One block, cut and converted there, and brought back. Bfloat16 comes as int16 bits."""
    lines = lines or Lines.all_of(images)
    batch = DeviceBatch(device, images.shape, conversion.source, lines.size)
    batch.put(np.arange(len(images)), images, lines, np.zeros(2, int))
    result = batch.finish(conversion).cpu()
    return (result.view(torch.int16) if result.dtype == torch.bfloat16 else result).numpy()


class DeviceBatch:
    """Uncut pixels in their stored dtype, and the lines to keep, on their way to a device."""

    def __init__(self, device: str, shape: tuple[int, ...], dtype: str, size: Size) -> None:
        self.device = torch.device(device)
        self.pixels = np.zeros(shape, "float32" if dtype == "bfloat16" else dtype)
        self.rows, self.columns = (np.full((shape[0], length), -1) for length in size)

    def put(self, positions: Array, images: Array, lines: Lines | None, offset: Array) -> None:
        rows, columns = lines or Lines.all_of(images)
        self.pixels[positions, :, : images.shape[2], : images.shape[3]] = planar(images)
        self.rows[positions, offset[0] : offset[0] + rows.shape[1]] = rows
        self.columns[positions, offset[1] : offset[1] + columns.shape[1]] = columns

    def finish(
        self, conversion: Conversion, pad_value: float = 0, kept: Array | None = None
    ) -> torch.Tensor:
        """The batch on the device. A line of -1 is padding."""
        if kept is not None:
            self.pixels, self.rows, self.columns = (
                a[kept] for a in (self.pixels, self.rows, self.columns)
            )
        # Pinning uses the thread's current GPU, which would otherwise be the first.
        pins = self.device.type == "cuda"
        with (
            _explained(str(self.device)),
            torch.cuda.device(self.device) if pins else nullcontext(),
        ):
            pixels = from_numpy(self.pixels)
            pixels = (pixels.pin_memory() if pins else pixels).to(self.device, non_blocking=pins)
            rows, columns = (torch.from_numpy(a).to(self.device) for a in (self.rows, self.columns))
            images = gather_lines(pixels, rows.clamp(min=0)[:, None], columns.clamp(min=0)[:, None])
            if conversion.computes:
                shift, divisor = (
                    from_numpy(a).to(self.device) for a in (conversion.shift, conversion.divisor)
                )
                images = (images.to(shift.dtype) - shift).div_(divisor)
            images = images.to(getattr(torch, conversion.target))
            if (self.rows < 0).any() or (self.columns < 0).any():
                outside = (rows < 0)[:, None, :, None] | (columns < 0)[:, None, None, :]
                value = pad_value if images.is_floating_point() else int(pad_value)
                filler = as_bits(torch.tensor(value, dtype=images.dtype)).item()
                as_bits(images).masked_fill_(outside, filler)
            return images


@contextmanager
def _explained(device: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and not is_out_of_memory(error):
            raise
        raise ColoutError(
            f"The device {device} ran out of memory.",
            "Use a smaller --batch-size or fewer --workers, or --device cpu.",
        ) from None
