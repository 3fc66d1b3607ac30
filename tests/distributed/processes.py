"""Starts two processes that share a search. It runs where loopback is the only network."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys

import jax
import numpy as np

import one_jax as oj
from tests import tiny

ADDRESS = "127.0.0.1:47113"
_SET_FLAGS, _UP = 0x8914, 1


def answers(before_searching=lambda: None):
    photos = [tiny.photo(number // 3, number) for number in range(11)]
    backbone, regions = tiny.backbone(), oj.grid_regions(layers=2, pooled=True)
    own = oj.own_share(len(photos))
    gallery = oj.describe_cached(backbone, photos[own], regions)
    projection = oj.fit_pca(oj.gather_shares(gallery[:]))
    # The second class lies in both shares, and the first share lacks the last two.
    index = oj.build_index(gallery, projection=projection, labels=(np.arange(11) // 3)[own])
    queries = oj.describe(backbone, [tiny.photo(scene, 99) for scene in range(3)], regions)
    before_searching()
    if jax.process_count() == 1:
        return oj.search(index, queries, top_k=8), oj.classify(index, queries, top_k=4)
    return oj.search_shares(index, queries, top_k=8), oj.classify_shares(index, queries, top_k=4)


def work(process, loses_one):
    # Two processes cannot share one GPU's collectives.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        ADDRESS,
        2,
        process,
        coordinator_bind_address=ADDRESS,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=600 if not loses_one else 10,
        shutdown_timeout_seconds=600 if not loses_one else 2,
    )
    found = answers(lambda: loses_one and process and os.kill(os.getpid(), signal.SIGKILL))
    print(json.dumps(jax.tree.map(np.ndarray.tolist, found)))


def launch(scenario):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    command = [sys.executable, "-m", __spec__.name, scenario]
    workers = [subprocess.Popen([*command, n], stdout=subprocess.PIPE, text=True) for n in "01"]
    print(json.dumps([(worker.communicate()[0], worker.returncode) for worker in workers]))


if __name__ == "__main__":
    scenario, *number = sys.argv[1:]
    work(int(number[0]), scenario == "lose one") if number else launch(scenario)
