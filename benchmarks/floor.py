"""The least that a job can cost: `python floor.py SOURCE OUT FILES BYTES torch|none`.

It reads and decodes every input, and writes as many files and bytes as colout did, on every core.
Holes do not count. Where colout needs torch, which is to resize, it imports that first.
"""

import gc
import gzip
import multiprocessing
import os
import sys
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
gc.disable()
CORES = len(os.sched_getaffinity(0))


def decode(path):
    import imagecodecs
    import numpy as np
    import simplejpeg

    if path.endswith(".pt"):
        return
    data = Path(path).read_bytes()
    decoders = {
        ".jpg": simplejpeg.decode_jpeg,
        ".png": imagecodecs.png_decode,
        ".webp": imagecodecs.webp_decode,
        ".tif": imagecodecs.tiff_decode,
        ".gz": gzip.decompress,
    }
    decoders.get(os.path.splitext(path)[1], np.asarray)(data)


def work(core, paths, out, files, size):
    import numpy as np

    for path in paths[core::CORES]:
        decode(path)
    for path in (path for path in paths if path.endswith(".pt")):
        np.array_split(np.memmap(path, np.uint8, "r"), CORES)[core].max()
    content = np.zeros(size // max(files, 1), np.uint8)
    for number in range(core, files, CORES):
        with open(f"{out}/{core}/{number}", "wb") as file:
            file.write(content)


if __name__ == "__main__":
    source, out, files, size, library = sys.argv[1:]
    import imagecodecs  # noqa: F401

    if library == "torch":
        import torch  # noqa: F401
    paths = [f"{top}/{name}" for top, _, names in os.walk(source) for name in names] or [source]
    for core in range(CORES):
        os.makedirs(f"{out}/{core}")
    tasks = [(core, paths, out, int(files), int(size)) for core in range(CORES)]
    workers = [multiprocessing.get_context("fork").Process(target=work, args=t) for t in tasks]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    os._exit(max(worker.exitcode for worker in workers))
