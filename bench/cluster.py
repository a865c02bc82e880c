#!/usr/bin/env python3
"""Measure what a round costs the nodes and the database, with SQLite and with 1, 2 and 3 nodes.

    bench/cluster.py target/release/rps postgres://USER@127.0.0.1/EMPTY_DATABASE PID_OF_POSTGRES

Every node gets the same load, from an `rps bench` of its own. Needs Linux, and a database on loopback.
"""

import argparse
import contextlib
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

COUNTERS = ("rounds", "moves", "forwarded_moves")


@dataclass
class Node:
    pid: int
    address: str
    metrics: str


@contextlib.contextmanager
def running(command: list[str], log: int = subprocess.DEVNULL) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(rps: str, store: str) -> Iterator[Node]:
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--no-rate-limits", "--store", store]
    with tempfile.TemporaryFile("w+") as log, running([rps, "serve", *flags], log.fileno()) as process:
        address = process.stdout.readline().split() if process.stdout else []
        log.seek(0)
        said = log.read()
        metrics = re.search(r"serving metrics address=(\S+)", said)
        if not address or not metrics:
            raise SystemExit(said)
        yield Node(process.pid, address[-1], metrics[1])


def cpu_us(pid: int) -> float:
    """Of the process's living threads."""
    return sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e3


def reading(nodes: list[Node], postgres: int) -> dict[str, float]:
    figures = dict.fromkeys(COUNTERS, 0.0)
    for node in nodes:
        with urllib.request.urlopen(f"http://{node.metrics}/metrics") as response:
            values = dict(line.rsplit(" ", 1) for line in response.read().decode().splitlines())
        for name in COUNTERS:
            figures[name] += float(values[f"rps_{name}_total"])
    backends = Path(f"/proc/{postgres}/task/{postgres}/children").read_text().split()
    figures["nodes"] = sum(cpu_us(node.pid) for node in nodes)
    figures["database"] = sum(cpu_us(int(pid)) for pid in backends)
    return figures


def measure(args: argparse.Namespace, store: str, count: int, first_to: int) -> str:
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(serving(args.rps, store)) for _ in range(count)]
        for node in nodes:
            load = ["--server", node.address, "--players", str(args.players), "--first-to", str(first_to)]
            stack.enter_context(running([args.rps, "bench", *load, "--duration", f"{args.seconds + 30}s"]))
        time.sleep(3)
        before = reading(nodes, args.postgres_pid)
        time.sleep(args.seconds)
        spent = {name: value - before[name] for name, value in reading(nodes, args.postgres_pid).items()}
    rounds = spent["rounds"]
    return (
        f"{rounds / args.seconds:,.0f} rounds/s, nodes {spent['nodes'] / rounds:.1f} µs a round, "
        f"database {spent['database'] / rounds:.1f} µs, {spent['forwarded_moves'] / spent['moves']:.1%} forwarded"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rps")
    parser.add_argument("url")
    parser.add_argument("postgres_pid", type=int)
    parser.add_argument("--players", type=int, default=1000, help="on each node")
    parser.add_argument("--seconds", type=int, default=6)
    args = parser.parse_args()
    for first_to in 1000, 2:
        with tempfile.TemporaryDirectory() as folder:
            print(f"first to {first_to}, SQLite:", measure(args, folder, 1, first_to), flush=True)
        for count in 1, 2, 3:
            print(f"first to {first_to}, {count} on PostgreSQL:", measure(args, args.url, count, first_to), flush=True)


if __name__ == "__main__":
    main()
