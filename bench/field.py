#!/usr/bin/env python3
"""Measure the expert computer against the 43 bots of the International RoShamBo Programming Competition.

    pip install open_spiel==2.0.2
    python bench/field.py target/release/rps --plot docs/computer.svg

Starts a server of its own on the loopback address, and plays each bot through it over gRPC-Web. Scores are net
wins in a match of 1,000 rounds.
"""

import argparse
import contextlib
import ctypes
import http.client
import math
import pathlib
import random
import statistics
import subprocess
import sys
import urllib.parse
from collections.abc import Callable, Iterator

import pyspiel  # type: ignore[import-not-found, import-untyped, unused-ignore]

ROUNDS = 1000
LEVEL_EXPERT = 2

# A bot's name, and the net wins against it in each match.
Results = dict[str, list[int]]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(fields: dict[int, int | bytes]) -> bytes:
    """A protobuf message, from its values by field number."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields.items()
    )


class Message:
    """One level of a protobuf message that has only integers, strings and other messages."""

    def __init__(self, data: bytes) -> None:
        self.integers: dict[int, int] = {}
        self.blobs: dict[int, bytes] = {}
        self._data, self._at = data, 0
        while self._at < len(data):
            tag, value = self._varint(), self._varint()
            if tag & 7 == 0:
                self.integers[tag >> 3] = value
            elif tag & 7 == 2:
                self.blobs[tag >> 3] = data[self._at : self._at + value]
                self._at += value
            else:
                raise ValueError(f"field {tag >> 3} has the unexpected wire type {tag & 7}")

    def _varint(self) -> int:
        number = shift = 0
        while True:
            byte = self._data[self._at]
            self._at += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
            shift += 7

    def __getitem__(self, field: int) -> "Message":
        return Message(self.blobs[field])


class Client:
    """A guest on one kept-alive connection. Field numbers are those in proto/rps/v1."""

    def __init__(self, address: str) -> None:
        self._connection = http.client.HTTPConnection(address, timeout=60)
        self._headers = {"content-type": "application/grpc-web+proto"}
        [guest] = self.call("PlayerService/CreateGuest", {})
        self._headers["authorization"] = f"Bearer {guest.blobs[2].decode()}"

    def call(self, method: str, request: dict[int, int | bytes]) -> Iterator[Message]:
        body = encode(request)
        self._connection.request(
            "POST", f"/rps.v1.{method}", b"\0" + len(body).to_bytes(4, "big") + body, self._headers
        )
        response = self._connection.getresponse()
        # A call that fails at once has its status in the headers. Any other has it in a last frame.
        status = {name.lower(): value for name, value in response.getheaders()}
        while prefix := response.read(5):
            frame = response.read(int.from_bytes(prefix[1:], "big"))
            if prefix[0] & 0x80:
                status.update(line.partition(":")[::2] for line in frame.decode().splitlines())
            else:
                yield Message(frame)
        if status.get("grpc-status", "").strip() != "0":
            reason = urllib.parse.unquote(status.get("grpc-message", f"HTTP status {response.status}"))
            raise ConnectionError(f"{method} failed: {reason}")

    def start_match(self) -> bytes:
        """Join the expert, and return the match's id."""
        request: dict[int, int | bytes] = {1: encode({2: ROUNDS, 3: ROUNDS}), 3: encode({1: LEVEL_EXPERT})}
        started = next(event[2] for event in self.call("GameService/Join", request) if 2 in event.blobs)
        # The match outlives its stream, and each move's response says all that is needed.
        self._connection.close()
        return started.blobs[1]

    def submit(self, match_id: bytes, number: int, move: int) -> int:
        """Play a round, and return the computer's move. The bots count gestures from 0, the protos from 1."""
        [response] = self.call("GameService/SubmitMove", {1: match_id, 2: number, 3: move + 1})
        return response[1][3].integers[1] - 1


@contextlib.contextmanager
def server(binary: pathlib.Path) -> Iterator[str]:
    """Run a server that stores nothing, and give its address."""
    command = [str(binary.resolve()), "serve", "--listen", "127.0.0.1:0", "--store", "memory", "--no-rate-limits"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line.startswith("listening on "):
                raise ConnectionError(f"{binary} did not start listening")
            yield line.split()[2]
        finally:
            process.terminate()


class Bot:
    """One of the competition's bots, for one match."""

    def __init__(self, name: str) -> None:
        self._bot = pyspiel.make_roshambo_bot(0, name, ROUNDS)
        self._state = pyspiel.create_repeated_game("matrix_rps", {"num_repetitions": ROUNDS}).new_initial_state()

    def move(self) -> int:
        return int(self._bot.step(self._state))

    def record(self, own: int, theirs: int) -> None:
        self._state.apply_actions([own, theirs])


def net_win(move: int, other: int) -> int:
    """Each of rock, paper and scissors beats the one before it."""
    return (move - other + 1) % 3 - 1


def expert_match(client: Client, name: str) -> int:
    bot, match_id, net = Bot(name), client.start_match(), 0
    for number in range(1, ROUNDS + 1):
        move = bot.move()
        reply = client.submit(match_id, number, move)
        bot.record(move, reply)
        net += net_win(reply, move)
    return net


def greenberg_match(name: str) -> int:
    bot, greenberg, net = Bot(name), Bot("greenberg"), 0
    for _ in range(ROUNDS):
        move, reply = bot.move(), greenberg.move()
        bot.record(move, reply)
        greenberg.record(reply, move)
        net += net_win(reply, move)
    return net


def play_field(title: str, match: Callable[[str], int], bots: list[str], episodes: int) -> Results:
    """Play every bot, printing each result as it comes and then the mean, the worst and their sum."""
    print(f"{title}, {episodes} matches against each bot")
    results: Results = {}
    for name in bots:
        nets = results[name] = [match(name) for _ in range(episodes)]
        print(f"  {name:<20}{statistics.fmean(nets):7.1f} ± {standard_error(nets):.1f}", flush=True)
    means = {name: statistics.fmean(nets) for name, nets in results.items()}
    mean, worst = statistics.fmean(means.values()), min(means, key=means.__getitem__)
    error = math.hypot(*map(standard_error, results.values())) / len(results)
    print(f"mean {mean:.1f} ± {error:.1f}, worst {means[worst]:+.1f} ({worst}), aggregate {mean + means[worst]:.1f}\n")
    return results


def standard_error(nets: list[int]) -> float:
    return statistics.stdev(nets) / math.sqrt(len(nets))


def plot(expert: Results, greenberg: Results) -> str:
    """An SVG with a row for each bot and a mark for each player's mean."""
    left, top, pitch, blue, orange = 130, 74, 16, "#0b62b0", "#d9730d"
    names = sorted(expert, key=lambda name: -statistics.fmean(expert[name]))
    bottom = top + pitch * len(names)

    def x(net: float) -> float:
        return round(left + 20 + net * 0.58, 1)

    def text(at: float, y: float, words: object, anchor: str = "start") -> str:
        return f'<text x="{at}" y="{y + 4}" text-anchor="{anchor}">{words}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'

    def marks(ours: float, theirs: float, y: float) -> str:
        ring = f'<circle cx="{theirs}" cy="{y}" r="4" fill="white" stroke="{orange}" stroke-width="2"/>'
        return f'{ring}<circle cx="{ours}" cy="{y}" r="3.5" fill="{blue}"/>'

    font = 'font-family="sans-serif" font-size="12"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 24}" {font}>',
        '<rect width="100%" height="100%" fill="white"/>',
        text(x(0), 16, f"Net wins in {ROUNDS:,} rounds against each bot: the mean of {len(expert[names[0]])} matches"),
        marks(x(0) + 4, x(0) + 84, 36) + text(x(0) + 14, 36, "Expert") + text(x(0) + 94, 36, "Greenberg"),
    ]
    for net in range(0, ROUNDS + 1, 200):
        parts.append(line(x(net), top - 10, x(net), bottom - 6, "#ddd" if net else "#777"))
        parts.extend(text(x(net), y, f"{net:,}", "middle") for y in (top - 18, bottom + 4))
    for row, name in enumerate(names):
        y, ours, theirs = top + row * pitch, x(statistics.fmean(expert[name])), x(statistics.fmean(greenberg[name]))
        guide = line(left, y, min(ours, theirs), y, "#eee") + line(ours, y, theirs, y, "#888")
        parts.append(text(left - 4, y, name, "end") + guide + marks(ours, theirs, y))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    names = list(pyspiel.roshambo_bot_names())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=pathlib.Path, help="a release build of rps")
    parser.add_argument("--episodes", type=int, default=100, help="matches against each bot (default: 100)")
    parser.add_argument("--bots", nargs="+", choices=names, default=names, metavar="BOT", help="play only these")
    parser.add_argument("--seed", type=int, default=random.randrange(2**31), help="for the bots (default: fresh)")
    parser.add_argument("--greenberg", action="store_true", help="also play Greenberg against the bots")
    parser.add_argument("--plot", type=pathlib.Path, metavar="FILE.svg", help="plot both; implies --greenberg")
    args = parser.parse_args()
    if args.episodes < 2:
        parser.error("--episodes must be at least 2, to give a standard error")
    if args.plot and not args.plot.parent.is_dir():
        parser.error(f"--plot: there is no directory {args.plot.parent}")

    # The bots draw from the C library's generator, which otherwise starts from the same state in every run.
    ctypes.CDLL(None).srandom(args.seed)
    print(f"seed {args.seed}")
    with server(args.binary) as address:
        client = Client(address)
        expert = play_field("The expert", lambda name: expert_match(client, name), args.bots, args.episodes)
    if args.greenberg or args.plot:
        greenberg = play_field("Greenberg", greenberg_match, args.bots, args.episodes)
        if args.plot:
            args.plot.write_text(plot(expert, greenberg), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"error: {error}")
