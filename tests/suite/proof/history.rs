//! Everything that the clients sent and were told, and what must be true of it afterwards.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use rps::client::audit::Audit;
use rps::proto::{self as pb, match_result::Reason};

use crate::rig::{Kind, Player};

#[derive(Default)]
pub struct History {
    matches: BTreeMap<String, Told>,
}

#[derive(Default)]
struct Told {
    /// As a spectator would have them, less the clock.
    events: BTreeMap<u32, pb::GameEvent>,
    /// By round and seat, noted before it is sent.
    thrown: BTreeMap<(u32, i32), pb::Gesture>,
    acknowledged: BTreeSet<(u32, i32)>,
    rounds: BTreeMap<u32, pb::Round>,
    result: Option<pb::MatchResult>,
    /// The furthest that any snapshot has been.
    sequence: u32,
    /// A player let the clock run out on purpose.
    dawdled: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub matches: usize,
    pub events: usize,
    pub acknowledged_moves: usize,
    /// Of every event, to show that a seed repeats.
    pub digest: u32,
}

fn neutral(event: &pb::GameEvent) -> pb::GameEvent {
    let mut event = event.clone();
    match event.kind.as_mut().unwrap() {
        Kind::MatchStarted(started) => started.your_seat = 0,
        Kind::RoundOpened(opened) => opened.time_left = None,
        Kind::RevealOpened(opened) => opened.time_left = None,
        Kind::RoundResolved(round) => round.outcome = 0,
        Kind::MatchEnded(result) => result.outcome = 0,
        _ => {}
    }
    event
}

impl Told {
    fn round(&mut self, round: &pb::Round) {
        let round = pb::Round { outcome: 0, ..round.clone() };
        assert_eq!(*self.rounds.entry(round.number).or_insert(round.clone()), round, "a round was told in two ways");
        for (seat, hand) in [(1, round.one.unwrap()), (2, round.two.unwrap())] {
            // Only the computer has a salt and no client.
            let by_computer = seat == 2 && !hand.salt.is_empty() && !self.thrown.keys().any(|&(_, seat)| seat == 2);
            let thrown = self.thrown.get(&(round.number, seat));
            assert!(
                by_computer || thrown == Some(&hand.gesture()),
                "a gesture was shown that was not thrown, or too early"
            );
        }
    }

    fn result(&mut self, result: pb::MatchResult) {
        let result = pb::MatchResult { outcome: 0, ..result };
        assert_eq!(*self.result.get_or_insert(result), result, "a match ended in two ways");
    }

    fn open_round(&self, open: &pb::OpenRound, seat: i32) {
        let own = self.thrown.get(&(open.number, seat));
        assert!(open.your_gesture == 0 || own == Some(&open.your_gesture()), "a sealed gesture was shown");
    }
}

impl History {
    fn of(&mut self, id: &str) -> &mut Told {
        self.matches.entry(id.into()).or_default()
    }

    pub fn invited(&mut self, id: &str) {
        self.of(id);
    }

    pub fn event(&mut self, id: &str, seat: i32, event: &pb::GameEvent) {
        let told = self.of(id);
        match event.kind.as_ref().unwrap() {
            Kind::RoundResolved(round) => told.round(round),
            Kind::MatchEnded(result) => told.result(*result),
            Kind::Heartbeat(beat) => beat.open_round.iter().for_each(|open| told.open_round(open, seat)),
            _ => {}
        }
        if event.sequence > 0 {
            assert_eq!(
                *told.events.entry(event.sequence).or_insert(neutral(event)),
                neutral(event),
                "an event was told in two ways"
            );
        }
    }

    pub fn snapshot(&mut self, snapshot: &pb::Match) {
        let told = self.of(&snapshot.id);
        snapshot.rounds.iter().for_each(|round| told.round(round));
        snapshot.result.into_iter().for_each(|result| told.result(result));
        snapshot.open_round.iter().for_each(|open| told.open_round(open, snapshot.your_seat));
        told.sequence = told.sequence.max(snapshot.sequence);
    }

    /// The last event that anybody has been told of. No later answer may be from before it.
    pub fn reached(&mut self, id: &str) -> u32 {
        let told = self.of(id);
        told.sequence.max(told.events.keys().last().copied().unwrap_or(0))
    }

    /// A player who is asked twice throws the same.
    pub fn throw(&mut self, id: &str, round: u32, seat: i32, gesture: pb::Gesture) -> pb::Gesture {
        *self.of(id).thrown.entry((round, seat)).or_insert(gesture)
    }

    pub fn acknowledged(&mut self, id: &str, round: u32, seat: i32, answer: &pb::SubmitMoveResponse) {
        let told = self.of(id);
        told.acknowledged.insert((round, seat));
        answer.resolved.iter().for_each(|round| told.round(round));
        answer.result.into_iter().for_each(|result| told.result(result));
        answer.open_round.iter().for_each(|open| told.open_round(open, seat));
    }

    pub fn resigned(&mut self, id: &str, result: pb::MatchResult) {
        self.of(id).result(result);
    }

    pub fn dawdled(&mut self, id: &str) {
        self.of(id).dawdled = true;
    }

    /// Compares all of it with what a healthy service says now that every match is over.
    pub async fn check(mut self, players: &[Player], spectator: &Player) -> Findings {
        let mut listed_by: BTreeMap<String, usize> = BTreeMap::new();
        for player in players {
            let mut matches = player.list(false, 7).await.unwrap();
            assert_eq!(player.list(true, 0).await.unwrap(), []);
            let mut tallies = [pb::Tally::default(); 2];
            for listed in &matches {
                self.snapshot(listed);
                *listed_by.entry(listed.id.clone()).or_default() += 1;
                let tally = &mut tallies[usize::from(listed.two.as_ref().is_some_and(|two| two.computer))];
                match listed.result.unwrap().outcome() {
                    pb::Outcome::Win => tally.wins += 1,
                    pb::Outcome::Loss => tally.losses += 1,
                    pb::Outcome::Tie => tally.draws += 1,
                    pb::Outcome::Unspecified => {}
                }
            }
            let profile =
                player.profile_after(tallies.iter().map(|tally| tally.wins + tally.losses + tally.draws).sum()).await;
            assert_eq!(
                [profile.against_players, profile.against_computer],
                tallies.map(Some),
                "a match was not counted once"
            );

            // Each player asks for one match at a time.
            let time = |time: Option<prost_types::Timestamp>| time.map(|time| (time.seconds, time.nanos));
            matches.retain(|listed| !self.matches[&listed.id].events.is_empty() || listed.two.is_some());
            for pair in matches.windows(2) {
                let accepted_later = pair[0].your_seat() == pb::Seat::Two
                    && pair[0].settings.unwrap().max_rounds == super::crowd::INVITED_ROUNDS;
                assert!(
                    accepted_later || time(pair[0].create_time) >= time(pair[1].end_time),
                    "one request gave two matches: {pair:#?}"
                );
            }
        }

        let (mut findings, mut digest) = (Findings::default(), crc32fast::Hasher::new());
        for id in self.matches.keys().cloned().collect::<Vec<_>>() {
            let mut events = spectator.watch(&id, Some(0)).await.expect("a match was lost");
            events.finish().await.unwrap();
            let (mut audit, mut sealed) = (Audit::default(), BTreeSet::new());
            for event in &events.seen {
                audit.check(event).unwrap();
                self.event(&id, 0, event);
                digest.update(&event.encode_to_vec());
                if let Some(Kind::MoveSealed(it)) = &event.kind {
                    sealed.insert((it.round, it.seat));
                }
            }
            let snapshot = spectator.get(&id).await.unwrap();
            self.snapshot(&snapshot);
            assert!(
                audit.ended && audit.sequence == snapshot.sequence && audit.sequence == self.reached(&id),
                "an event was lost"
            );

            let told = &self.matches[&id];
            assert!(told.acknowledged.is_subset(&sealed), "an acknowledged move was lost");
            assert_eq!(told.rounds.len() as u32, audit.round() - 1, "a round was lost");
            let on_time =
                snapshot.two.is_some() && matches!(told.result.unwrap().reason(), Reason::Timeout | Reason::Aborted);
            assert!(told.dawdled || !on_time, "a player lost on time through no fault of theirs: {snapshot:#?}");
            let seated = 1 + usize::from(snapshot.two.is_some_and(|two| !two.computer));
            assert_eq!(listed_by.get(&id), Some(&seated), "a match is not listed once for each of its players");
            findings.matches += 1;
            findings.events += events.seen.len();
            findings.acknowledged_moves += told.acknowledged.len();
        }
        Findings { digest: digest.finalize(), ..findings }
    }
}
