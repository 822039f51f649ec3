"""Benchmark inputs, made once from real photos by seeded crops and rescalings."""

import gzip
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

USUAL_PIXELS = 500 * 375


class Corpus:
    def __init__(self, data: Path, folder: Path):
        self.data, self.folder = data, folder

    @cached_property
    def originals(self):
        paths = sorted((self.data / "photos").glob("*.jpg"))
        return [Image.open(path).convert("RGB") for path in paths]

    def get(self, name):
        """The input called like `photos-1000`: a method of this class, and a count."""
        kind, _, count = name.partition("-")
        path = self.folder / name
        if not path.exists():
            partial = self.folder / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            getattr(self, kind)(partial, int(count))
            partial.rename(path)
            os.sync()
        files = list(path.iterdir())
        return files[0] if len(files) == 1 and files[0].is_file() else path

    def crop(self, index, pixels=USUAL_PIXELS):
        """A random part of a photo at about this area. Plain copies would flatter bucketing."""
        luck = np.random.default_rng(index)
        photo = self.originals[index % len(self.originals)]
        width, height = np.multiply(photo.size, luck.uniform(0.6, 1, 2))
        left, top = luck.uniform(0, 1, 2) * np.subtract(photo.size, (width, height))
        scale = (pixels / width / height) ** 0.5 * luck.uniform(0.75, 1.25)
        size = round(width * scale), round(height * scale)
        return photo.resize(size, Image.Resampling.BICUBIC, (left, top, left + width, top + height))

    def each(self, folder, count, suffix, save):
        def make(index):
            path = folder / f"class{index % 10}" / f"{index:06}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            save(index, path)

        make(0)
        with ThreadPoolExecutor() as threads:
            list(threads.map(make, range(1, count)))

    def photos(self, folder, count):
        """As in real collections, 1 photo in 50 has sides that are 2 to 5 times as long."""

        def save(index, path):
            chance, factor = np.random.default_rng([index, 1]).uniform((0, 2), (1, 5))
            pixels = USUAL_PIXELS * (factor**2 if chance < 1 / 50 else 1)
            self.crop(index, pixels).save(path, quality=90)

        self.each(folder, count, ".jpg", save)

    def png(self, folder, count):
        self.each(folder, count, ".png", lambda i, path: self.crop(i).save(path, compress_level=3))

    def webp(self, folder, count):
        self.each(folder, count, ".webp", lambda i, path: self.crop(i).save(path, method=1))

    def tiff(self, folder, count):
        self.each(folder, count, ".tif", lambda i, path: self.crop(i).save(path))

    def large(self, folder, count):
        self.each(folder, count, ".jpg", lambda i, path: self.crop(i, 12e6).save(path, quality=90))

    def deep(self, folder, count):
        def save(index, path):
            grey = np.asarray(self.crop(index).convert("L"), np.uint16) * 256
            noise = np.random.default_rng(index).integers(0, 256, grey.shape, np.uint16)
            path.write_bytes(imagecodecs.png_encode(grey + noise, 1))

        self.each(folder, count, ".png", save)

    def lines(self, folder, count):
        def save(index, path):
            strip = self.crop(index).convert("L").resize((600 + index * 37 % 1400, 90 + index % 40))
            strip.point(lambda level: 255 * (level > 70)).save(path)
            path.with_suffix(".txt").write_text(f"line {index}\n")

        self.each(folder, count, ".png", save)

    def masked(self, folder, count):
        def save(index, path):
            coarse = self.crop(index).convert("L")
            coarse.reduce(24).point(lambda v: v // 32).resize(coarse.size, 0).save(path)

        self.each(folder / "images", count, ".jpg", lambda i, p: self.crop(i).save(p, quality=90))
        self.each(folder / "masks", count, ".png", save)

    def digits(self, folder, count):
        shutil.copy(self.data / "mnist" / "train-images-idx3-ubyte.gz", folder)

    def tiny(self, folder, count):
        packed = (self.data / "mnist" / "train-images-idx3-ubyte.gz").read_bytes()
        digits = np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 28, 28)

        def save(index, path):
            path.write_bytes(imagecodecs.png_encode(digits[index % len(digits)]))

        self.each(folder, count, ".png", save)

    def shards(self, folder, count):
        photos = self.get(f"photos-{count}")
        self.made_by_colout(folder, "augment", photos, "--no-colout", "--format", "pt")

    def classes(self, folder, count):
        """Batches of 32 small images, whose records each list this many classes."""
        source = folder / "source.npz"
        images = np.random.default_rng(0).integers(0, 256, (20_000, 1, 28, 28), np.uint8)
        names = [f"n{number:08}" for number in range(count)]
        np.savez(source, images=images, labels=np.arange(20_000) % count, classes=names)
        self.made_by_colout(folder, "collate", source, "--batch-size", "32")
        source.unlink()

    def made_by_colout(self, folder, *arguments):
        out = folder / "out"
        command = [sys.executable, "-m", "colout_cli", *arguments, "-o", out, "--quiet"]
        subprocess.run(command, check=True)
        for path in out.iterdir():
            path.rename(folder / path.name)
        out.rmdir()

    def tensor(self, folder, megabytes):
        import torch

        count = megabytes * 10**6 // (3 * 224 * 224 * 4)
        images = torch.randn(count, 3, 224, 224, generator=torch.Generator().manual_seed(0))
        torch.save({"images": images}, folder / "images.pt")
