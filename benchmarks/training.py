"""What ColOut buys and costs when a small CNN learns MNIST."""

from statistics import mean, median

from benchmarks.commands import COLOUT
from benchmarks.timing import print_header, print_row, run
from docs.train_mnist import train

WAYS = {"none": {}, "per sample": {"p_row": 0.15}, "per batch": {"p_row": 0.15, "per": "batch"}}


def time_training(corpus):
    root = corpus.folder / "data"
    run([*COLOUT, "download", "--mirror", corpus.data / "mnist", "-o", root])
    print_header("Training on MNIST", "ColOut", "Seconds an epoch", "Test accuracy", "By seed")
    results = {name: [] for name in WAYS}
    for seed in range(3):
        for name, options in WAYS.items():
            results[name].append(train(root / "MNIST", seed=seed, **options))
    for name, runs in results.items():
        epochs = [each for seconds, _ in runs for each in seconds]
        accuracies = [accuracy for _, accuracy in runs]
        by_seed = ", ".join(f"{each:.2%}" for each in accuracies)
        print_row(name, f"{median(epochs):.2f}", f"{mean(accuracies):.2%}", by_seed)
