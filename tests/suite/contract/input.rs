use rps::proto::{self as pb, join_request::Opponent, submit_move_request::Kind as Sent};
use tonic::{Code, Status};

use crate::rig::*;

#[track_caller]
fn names<T>(answer: Result<T, Status>, expected: &str) {
    let status = answer.err().unwrap();
    assert!(status.code() == Code::InvalidArgument && status.message().contains(expected), "{status:?}");
    assert_eq!(refusal::<()>(Err(status)), InvalidRequest);
}

#[tokio::test]
async fn a_bad_join_names_its_field_and_changes_nothing() {
    let service = Service::start();
    let (player, plain) = (service.guest().await, pb::Settings::default());
    let quickly = |rated, computer_after| Opponent::Quick(pb::QuickMatch { rated, computer_after });
    let odd = |seconds, nanos| Some(prost_types::Duration { seconds, nanos });
    for (request, expected) in [
        (quick(first_to(1001)), "settings.first_to must be from 1 to 1000"),
        (quick(first_to(65_537)), "settings.first_to"),
        (quick(pb::Settings { max_rounds: 10_001, ..plain }), "settings.max_rounds must be from 1 to 10000"),
        (quick(pb::Settings { ruleset: 4, ..plain }), "settings.ruleset must be one of RULESET_CLASSIC"),
        (quick(pb::Settings { ruleset: -1, ..plain }), "settings.ruleset"),
        (quick(pb::Settings { sealing: 3, ..plain }), "settings.sealing"),
        (quick(pb::Settings { move_time: seconds(0.999), ..plain }), "settings.move_time must be from 1 s to 24 h"),
        (quick(pb::Settings { move_time: odd(i64::MAX, i32::MAX), ..plain }), "settings.move_time"),
        (quick(pb::Settings { move_time: odd(i64::MIN, i32::MIN), ..plain }), "settings.move_time"),
        (request(Some(first_to(3)), quickly(true, None)), "only `ruleset`"),
        (request(None, quickly(false, odd(-1, 0))), "quick.computer_after"),
        (request(Some(committing(plain)), quickly(false, seconds(1.0))), "settings.sealing must be SEALING_SERVER"),
        (computer(committing(plain)), "settings.sealing must be SEALING_SERVER"),
        (request(None, Opponent::Computer(pb::Computer { level: 3 })), "computer.level"),
        (request(None, Opponent::Invite(pb::Invite { valid_for: seconds(86_401.0) })), "invite.valid_for"),
        (request(Some(first_to(2)), Opponent::InviteCode("AAAAA-AAAAA".into())), "settings must be unset"),
        (accept(" "), "invite_code"),
        (rematch(""), "rematch_of"),
        (with_id(&"é".repeat(65), rated()), "request_id must be up to 64"),
    ] {
        names(player.join(request).await, expected);
    }
    for nothing in [accept("no such code"), accept("AAAAA-AAAAA-9"), rematch("no such match"), rematch(&"0".repeat(36))]
    {
        assert_eq!(refusal(player.join(nothing).await), NotFound);
    }
    assert_eq!(player.list(true, 0).await.unwrap(), []);
}

#[tokio::test]
async fn a_bad_move_names_its_field_and_changes_nothing() {
    let service = Service::start();
    let Duel { id, one, .. } = &service.duel(first_to(1)).await;
    names(one.throw(id, 0, Rock).await, "round must be");
    names(one.throw("", 1, Rock).await, "match_id must be");
    names(one.throw(id, 1, Spock).await, "gesture must be one of GESTURE_ROCK, GESTURE_PAPER, GESTURE_SCISSORS");
    for (sent, expected) in [
        (Sent::Gesture(0), "gesture must be one of"),
        (Sent::Gesture(-7), "gesture must be one of"),
        (Sent::Commitment("abc".into()), "commitment must be 64"),
        (Sent::Commitment("a".repeat(64)), "kind must be `gesture`"),
        (Sent::Reveal(pb::Reveal { gesture: 1, salt: "é".repeat(32) }), "reveal.salt must be 64"),
    ] {
        names(one.submit(id, 1, sent).await, expected);
    }
    assert_eq!(refusal(one.throw(id, u32::MAX, Rock).await), TooEarly);
    assert_eq!(one.get(&format!(" {}\r\n", id.to_uppercase())).await.unwrap().sequence, 2);
}

#[tokio::test]
async fn names_are_short_and_printable() {
    let service = Service::start();
    let client = service.client();
    for bad in ["a".repeat(33), "a\nb".into(), "\x1b[31m".into(), "a\u{202E}b".into()] {
        names(client.new_guest(&bad).await, "name must be up to 32 characters");
    }
    for (given, kept) in [("é".repeat(32), "é".repeat(32)), (" <b>Ann</b>\r\n".into(), "<b>Ann</b>".into())] {
        assert_eq!(Player::guest(client.clone(), &given).await.profile("").await.unwrap().player.unwrap().name, kept);
    }
    assert!(!client.new_guest("").await.unwrap().player.unwrap().name.is_empty());
}

#[tokio::test]
async fn the_rules_can_be_listed_and_asked() {
    let service = Service::start();
    let mut game = service.client().game();
    let rulesets = game.list_rulesets(pb::ListRulesetsRequest {}).await.unwrap().into_inner().rulesets;
    assert_eq!(
        rulesets.iter().map(|set| (set.ruleset, set.gestures.len(), set.rules.len())).collect::<Vec<_>>(),
        [(1, 3, 3), (2, 4, 6), (3, 5, 10)]
    );
    let ask = |ruleset, player: pb::Gesture, opponent: pb::Gesture| pb::DecideRequest {
        ruleset,
        player: player.into(),
        opponent: opponent.into(),
    };
    let lost = game.decide(ask(3, Spock, Lizard)).await.unwrap().into_inner();
    assert_eq!(
        (lost.outcome(), lost.rule),
        (pb::Outcome::Loss, Some(pb::Rule { winner: 5, verb: "poisons".into(), loser: 4 }))
    );
    let tied = game.decide(ask(0, Rock, Rock)).await.unwrap().into_inner();
    assert_eq!((tied.outcome(), tied.rule), (pb::Outcome::Tie, None));
    names(game.decide(ask(0, Rock, Spock)).await, "opponent must be one of");
}
