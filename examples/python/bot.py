"""Plays one quick match: python bot.py [HOST:PORT] [FIRST_TO]"""

import hashlib
import secrets
import sys
import time
from collections import defaultdict

import grpc

from rps.v1 import game_pb2, game_pb2_grpc, match_pb2, player_pb2, player_pb2_grpc
from rps.v1.rules_pb2 import GESTURE_PAPER, GESTURE_ROCK, GESTURE_SCISSORS, Gesture, Outcome

BROKEN = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNKNOWN, grpc.StatusCode.INTERNAL, grpc.StatusCode.CANCELLED}


def choose() -> Gesture:
    """Your strategy goes here."""
    return secrets.choice([GESTURE_ROCK, GESTURE_PAPER, GESTURE_SCISSORS])


def commitment(match_id: str, number: int, seat: str, gesture: str, salt: str) -> str:
    return hashlib.sha256(f"rps.v1|{match_id}|{number}|{seat}|{gesture}|{salt}".encode()).hexdigest()


def play(address: str = "127.0.0.1:50051", first_to: str = "2") -> None:
    # The pings notice a connection that has died without a word.
    options = [("grpc.keepalive_time_ms", 20_000), ("grpc.max_reconnect_backoff_ms", 2_000)]
    channel = grpc.insecure_channel(address, options)
    guest = player_pb2_grpc.PlayerServiceStub(channel).CreateGuest(player_pb2.CreateGuestRequest(name="Python bot"))
    auth = [("authorization", f"Bearer {guest.token}")]
    game = game_pb2_grpc.GameServiceStub(channel)
    join = game_pb2.JoinRequest(
        settings=match_pb2.Settings(first_to=int(first_to)),
        quick=game_pb2.QuickMatch(computer_after={"seconds": 10}),
        request_id=secrets.token_hex(),  # With this, joining again finds the same match.
    )
    match_id, sequence, promised = "", 0, ""
    moves: dict[int, Gesture] = defaultdict(choose)  # A retry must repeat the same move.
    while True:
        try:
            watch = game_pb2.WatchRequest(match_id=match_id, after_sequence=sequence)
            for event in game.Watch(watch, metadata=auth) if match_id else game.Join(join, metadata=auth):
                match event.WhichOneof("kind"):
                    case "waiting":
                        print("waiting for an opponent")
                    case "match_started":
                        match_id = event.match_started.match_id
                        print(f"match {match_id}: {event.match_started.one.name} v {event.match_started.two.name}")
                    case "round_opened":
                        number, promised = event.round_opened.round, event.round_opened.computer_commitment
                        move = game_pb2.SubmitMoveRequest(match_id=match_id, round=number, gesture=moves[number])
                        try:
                            game.SubmitMove(move, metadata=auth)
                        except grpc.RpcError as error:
                            if error.code() != grpc.StatusCode.FAILED_PRECONDITION:  # The match ended first.
                                raise
                    case "round_resolved":
                        number, two = event.round_resolved.number, event.round_resolved.two
                        print(f"round {number}: {Outcome.Name(event.round_resolved.outcome)}")
                        opened = commitment(match_id, number, "SEAT_TWO", Gesture.Name(two.gesture), two.salt)
                        if promised and promised != opened:
                            sys.exit("the computer changed its move")
                    case "match_ended":
                        print(f"result: {Outcome.Name(event.match_ended.outcome)}")
                # Only now, so that an event whose move was lost comes again.
                sequence = max(sequence, event.sequence)
            return
        except grpc.RpcError as error:
            if error.code() not in BROKEN:
                raise
            print("reconnecting")
            time.sleep(0.5)


if __name__ == "__main__":
    play(*sys.argv[1:])
