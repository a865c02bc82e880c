//! Any batch is refused, or replays into matches that can be shown and judged.
#![no_main]

use std::time::Duration;

use rps::arena::Replay;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let _ = Replay::default().read(1, body);
    // With a true checksum, so that the decoder behind it is reached.
    let batch = [body, &crc32fast::hash(body).to_le_bytes()].concat();
    let mut replay = Replay::default();
    if replay.read(1, &batch).is_ok() {
        for game in replay.live() {
            let view = game.view(game.players().one, Duration::ZERO);
            assert!(view.events_after(0).count() as u32 <= game.sequence());
            let _ = (view.open_round(), view.resolved(game.score().rounds()), game.judge_ending(Duration::MAX));
        }
    }
});
