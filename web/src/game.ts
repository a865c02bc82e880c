// A match, rebuilt from its events and checked along the way.

import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import type { GameEvent, MatchStarted } from "../gen/rps/v1/game_pb";
import { type MatchResult, MatchResult_Reason as Reason, type Round, Sealing, Seat } from "../gen/rps/v1/match_pb";
import { Gesture, type Rule, type RulesetInfo } from "../gen/rps/v1/rules_pb";
import { commitment } from "./commitment";
import { notebook } from "./notes";

export interface OpenRound {
  number: number;
  /** Who has moved, with their commitment if they made one. */
  sealed: Map<Seat, string>;
  revealing: boolean;
}

export function other(seat: Seat): Seat {
  return seat === Seat.ONE ? Seat.TWO : Seat.ONE;
}

/** What a message with the fields `one` and `two` holds for a seat. */
export function at<T>(pair: { one?: T; two?: T } | undefined, seat: Seat): T | undefined {
  return seat === Seat.ONE ? pair?.one : pair?.two;
}

export class Game {
  readonly rounds: Round[] = [];
  readonly score = { one: 0, two: 0 };
  readonly notes;
  open?: OpenRound;
  result?: MatchResult;
  /** By `Date.now`, which goes on while a device sleeps. */
  deadline = 0;
  /** The first thing that did not check out. */
  fault?: string;

  constructor(
    readonly id: string,
    readonly start: MatchStarted,
    readonly rules: RulesetInfo,
  ) {
    this.notes = notebook(id, start.yourSeat);
  }

  /** Undefined for a spectator. */
  get seat(): Seat | undefined {
    return this.start.yourSeat || undefined;
  }

  get firstTo(): number {
    return this.start.settings?.firstTo ?? 1;
  }

  get commitReveal(): boolean {
    return this.start.settings?.sealing === Sealing.COMMIT_REVEAL;
  }

  /** The seats that must commit in every round. */
  get committers(): Seat[] {
    return this.commitReveal ? [Seat.ONE, Seat.TWO] : this.start.two?.computer ? [Seat.TWO] : [];
  }

  get mayMove(): boolean {
    const { open, seat } = this;
    return !!open && !!seat && !open.sealed.has(seat) && !this.notes.get(open.number);
  }

  /** Undefined for a tie. */
  rule({ one, two }: Round): Rule | undefined {
    const beats = (a?: Gesture, b?: Gesture) => this.rules.rules.find((rule) => rule.winner === a && rule.loser === b);
    return beats(one?.gesture, two?.gesture) ?? beats(two?.gesture, one?.gesture);
  }

  apply({ kind }: GameEvent): void {
    switch (kind.case) {
      case "roundOpened": {
        const { round, computerCommitment, timeLeft } = kind.value;
        this.require(!this.open && round === this.rounds.length + 1, `round ${round} opened out of turn`);
        this.open = { number: round, sealed: new Map(), revealing: false };
        if (this.start.two?.computer) this.open.sealed.set(Seat.TWO, computerCommitment);
        this.setClock(timeLeft);
        break;
      }
      case "moveSealed":
        if (this.require(this.open?.sealed.has(kind.value.seat) === false, "a move came out of turn")) {
          this.open?.sealed.set(kind.value.seat, kind.value.commitment);
        }
        break;
      case "revealOpened":
        // Revealing any sooner would hand the gesture to an opponent who can still choose.
        if (this.require(this.committed(), "a reveal was asked for before both sides had committed") && this.open) {
          this.open.revealing = true;
        }
        this.setClock(kind.value.timeLeft);
        break;
      case "roundResolved":
        this.check(kind.value);
        this.rounds.push(kind.value);
        this.open = undefined;
        break;
      case "matchEnded":
        this.require(this.follows(kind.value), "the result does not follow from the rounds");
        this.result = kind.value;
        this.open = undefined;
        break;
      case "heartbeat":
        this.setClock(kind.value.openRound?.timeLeft);
    }
  }

  private follows({ reason, winner }: MatchResult): boolean {
    const { one, two } = this.score;
    const leader = one === two ? Seat.UNSPECIFIED : one > two ? Seat.ONE : Seat.TWO;
    if (Math.max(one, two) >= this.firstTo) return reason === Reason.SCORE && winner === leader;
    const owes = (seat: Seat) => this.open?.revealing || !this.open?.sealed.has(seat);
    switch (reason) {
      case Reason.SCORE:
        return false;
      case Reason.ROUND_LIMIT:
        return winner === leader && this.rounds.length === this.start.settings?.maxRounds;
      case Reason.TIMEOUT:
        return [Seat.ONE, Seat.TWO].every((seat) => seat === winner || owes(seat));
      case Reason.ABORTED:
        return !winner && this.rounds.length === 0 && !this.open?.revealing;
      default:
        return true;
    }
  }

  private committed(): boolean {
    return this.committers.every((seat) => this.open?.sealed.get(seat));
  }

  private check(round: Round): void {
    const { number } = round;
    this.require(number === this.open?.number, `round ${number} ended out of turn`);
    for (const seat of this.committers) {
      const hand = at(round, seat);
      const opens = !!hand && commitment(this.id, number, seat, hand) === this.open?.sealed.get(seat);
      this.require(opens, `a gesture in round ${number} is not the one that was committed to`);
    }
    const note = this.notes.get(number);
    if (note && this.seat) {
      const [mine, theirs] = [at(round, this.seat)?.gesture, this.open?.sealed.get(other(this.seat))];
      this.require(!note.accepted || mine === note.gesture, `your gesture in round ${number} was changed`);
      this.require(!note.against || note.against === theirs, `a commitment in round ${number} was changed`);
    }
    const [one = Gesture.UNSPECIFIED, two = Gesture.UNSPECIFIED] = [round.one?.gesture, round.two?.gesture];
    const rule = this.rule(round);
    const winner = rule ? (rule.winner === one ? Seat.ONE : Seat.TWO) : Seat.UNSPECIFIED;
    this.require((!!rule || one === two) && winner === round.winner, `round ${number} was judged wrongly`);
    if (winner) this.score[winner === Seat.ONE ? "one" : "two"] += 1;
  }

  private require(holds: boolean, fault: string): boolean {
    if (!holds) this.fault ??= fault;
    return holds;
  }

  private setClock(timeLeft?: Duration): void {
    if (timeLeft) this.deadline = Date.now() + durationMs(timeLeft);
  }
}
