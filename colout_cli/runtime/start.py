"""Choosing between this machine's cores and a cluster."""

from colout_cli.options.running import RunOptions
from colout_cli.runtime.progress import Progress
from colout_cli.runtime.workers import Workers
lazy from colout_cli.runtime.cluster import Cluster


def start_workers(run: RunOptions, progress: Progress) -> Workers:
    if run.cluster:
        return Cluster(run.cluster, progress)
    return Workers(run.workers, progress, fork=run.device == "cpu")  # A GPU cannot be forked.
