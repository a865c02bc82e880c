// Gets the player's moves to the server. Each is saved first, so a reloaded page carries on from there.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import type { SubmitMoveRequestSchema } from "../gen/rps/v1/game_pb";
import type { Gesture } from "../gen/rps/v1/rules_pb";
import { games, inBackground, insist, isRefusal } from "./api";
import { commitment, randomHex } from "./commitment";
import { type Game, other } from "./game";
import type { Note } from "./notes";

type Move = NonNullable<MessageInitShape<typeof SubmitMoveRequestSchema>["kind"]>;

export class Mover {
  private readonly sent = new Set<string>();

  constructor(
    private readonly game: Game,
    private readonly signal: AbortSignal,
  ) {}

  choose(gesture: Gesture): void {
    const { open, mayMove, notes } = this.game;
    if (open && mayMove) notes.set(open.number, { gesture, salt: randomHex(), time: Date.now() });
    this.sendWhatIsOwed();
  }

  sendWhatIsOwed(): void {
    const { id, open, seat, notes, commitReveal } = this.game;
    const note = open && notes.get(open.number);
    if (!open || !seat || !note) return;
    const sealed = commitment(id, open.number, seat, note);
    const against = note.against || open.sealed.get(other(seat));
    if (open.revealing && open.sealed.get(seat) === sealed) {
      const { gesture, salt } = note;
      this.send(open.number, { ...note, against }, { case: "reveal", value: { gesture, salt } });
    } else if (!open.sealed.has(seat)) {
      const move: Move = commitReveal
        ? { case: "commitment", value: sealed }
        : { case: "gesture", value: note.gesture };
      this.send(open.number, { ...note, against }, move);
    }
  }

  private send(round: number, note: Note, kind: Move): void {
    const { id, notes } = this.game;
    const step = `${round} ${String(kind.case)}`;
    if (this.sent.has(step)) return;
    this.sent.add(step);
    notes.set(round, note);
    const call = insist(this.signal, (options) => games.submitMove({ matchId: id, round, kind }, options));
    const settled = call.then(
      () => notes.set(round, { ...note, ...notes.get(round), accepted: true }),
      (error: unknown) => {
        // The player was quicker on another device.
        if (isRefusal(error, Code.AlreadyExists)) notes.set(round, undefined);
        // The match ended first, which the stream will tell.
        if (!isRefusal(error, Code.FailedPrecondition)) throw error;
      },
    );
    inBackground(this.signal, settled);
  }
}
