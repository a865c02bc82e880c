use prost::Message;
use rps::proto::{self as pb};

use crate::rig::*;
use crate::until;

/// The text of everything that others can learn after seat one has sealed this, with what differs
/// between any two matches blanked; and the size of each message.
async fn seen_by_others(
    service: &Service,
    players: &[Player; 2],
    gesture: pb::Gesture,
    reveals: bool,
) -> Vec<(String, usize)> {
    let settings = pb::Settings { ruleset: pb::Ruleset::LizardSpock.into(), ..first_to(1) };
    let mut duel =
        Duel::start(players[0].clone(), players[1].clone(), if reveals { committing(settings) } else { settings })
            .await;
    let (id, spectator) = (duel.id.clone(), Player::anonymous(service.client()));
    let mut blanks = vec![id.clone()];
    if reveals {
        let [(first, reveal), (second, _)] =
            [sealed(&id, 1, pb::Seat::One, gesture, 1), sealed(&id, 1, pb::Seat::Two, Rock, 2)];
        for (player, sent) in [(&duel.one, first), (&duel.two, second), (&duel.one, reveal)] {
            if let pb::submit_move_request::Kind::Commitment(commitment) = &sent {
                blanks.push(commitment.clone());
            }
            player.submit(&id, 1, sent).await.unwrap();
        }
    } else {
        duel.one.throw(&id, 1, gesture).await.unwrap();
    }
    assert_eq!(duel.one.get(&id).await.unwrap().open_round.unwrap().your_gesture(), gesture);

    let (mut messages, mut errors) = (Vec::new(), Vec::new());
    for ended in [false, true] {
        if ended {
            duel.two.resign(&id).await.unwrap();
        }
        for viewer in [&duel.two, &spectator] {
            messages.push(Kind::Snapshot(viewer.get(&id).await.unwrap().into()).into());
            messages.push(viewer.watch(&id, None).await.unwrap().next().await.unwrap());
            let mut replay = viewer.watch(&id, Some(0)).await.unwrap();
            while replay.next().await.is_some_and(|event| event.sequence > 0) {}
            messages.extend(replay.seen);
            errors.push(viewer.throw(&id, 2, Rock).await.unwrap_err());
            errors.push(viewer.watch(&id, Some(99)).await.err().unwrap());
        }
        messages.push(Kind::Snapshot(duel.two.list(!ended, 1).await.unwrap().remove(0).into()).into());
    }
    until!(duel.events[1], MatchEnded);
    messages.append(&mut duel.events[1].seen);

    let timeless = |open: &mut Option<pb::OpenRound>| open.iter_mut().for_each(|open| open.time_left = None);
    let messages = messages.into_iter().map(|mut event: pb::GameEvent| {
        match event.kind.as_mut().unwrap() {
            Kind::RoundOpened(opened) => opened.time_left = None,
            Kind::RevealOpened(opened) => opened.time_left = None,
            Kind::Heartbeat(beat) => timeless(&mut beat.open_round),
            Kind::Snapshot(snapshot) => {
                (snapshot.create_time, snapshot.end_time) = (None, None);
                timeless(&mut snapshot.open_round);
            }
            _ => {}
        }
        (blanks.iter().fold(format!("{event:?}"), |text, blank| text.replace(blank, "_")), event.encoded_len())
    });
    messages
        .chain(
            errors.iter().map(|status| (format!("{:?} {}", status.code(), status.message()), status.details().len())),
        )
        .collect()
}

#[tokio::test]
async fn whatever_one_player_seals_the_others_see_the_same() {
    let service = Service::start();
    let players = [service.guest().await, service.guest().await];
    let logs = || service.nodes.iter().map(Server::log).collect::<Vec<_>>();
    let before = logs();
    for reveals in [false, true] {
        let with_rock = seen_by_others(&service, &players, Rock, reveals).await;
        assert!(with_rock.len() > 25);
        for gesture in [Paper, Scissors, Spock, Lizard] {
            assert_eq!(seen_by_others(&service, &players, gesture, reveals).await, with_rock);
        }
    }
    assert_eq!(logs(), before);
}

#[tokio::test]
async fn public_ids_let_nobody_move_for_another() {
    let service = Service::start();
    let Duel { id, one, .. } = &service.duel(first_to(1)).await;
    let stranger = service.guest().await;
    assert_eq!(refusal(stranger.throw(id, 1, Rock).await), NotAllowed);
    assert_eq!(refusal(stranger.resign(id).await), NotAllowed);
    assert_eq!(refusal(Player::anonymous(service.client()).throw(id, 1, Rock).await), BadToken);

    // A stranger's own token, with the player's public id put in its place.
    let base64 = data_encoding::BASE64URL_NOPAD;
    let mut forged = base64.decode(stranger.token.strip_prefix("guest_").unwrap().as_bytes()).unwrap();
    forged[..15].copy_from_slice(&one.id.parse::<rps::ids::PlayerId>().unwrap().0);
    let from_elsewhere = Server::start(&["--guests", "casual"]).guest().await.token;
    for token in
        [one.id.clone(), format!("guest_{}", one.id), format!("guest_{}", base64.encode(&forged)), from_elsewhere]
    {
        let impostor = Player::with_token(&service.client(), &token);
        assert_eq!(refusal(impostor.throw(id, 1, Rock).await), BadToken);
        assert_eq!(refusal(impostor.get(id).await), BadToken);
    }

    let mut spectating = stranger.play().await.unwrap();
    spectating
        .send(pb::command::Kind::Watch(pb::WatchRequest { match_id: id.clone(), after_sequence: None }))
        .throw(1, Rock);
    assert_eq!(until!(spectating, Rejected).reason(), NotAllowed);
    assert_eq!(one.get(id).await.unwrap().sequence, 2);
}
