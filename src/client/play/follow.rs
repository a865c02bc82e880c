//! One match's events, without gap or repeat, however often the connection breaks.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::client::{Client, is_worth_retrying, is_worth_waiting_out};
use crate::proto::{self as pb, game_event::Kind};

pub enum News {
    Event(pb::GameEvent),
    Lost,
    Back,
    Failed(Status),
}

pub struct Following {
    pub news: mpsc::Receiver<News>,
    _task: AbortOnDropHandle<()>,
}

/// Joins, unless `match_id` names a match to return to.
pub fn follow(client: Client, join: pb::JoinRequest, mut match_id: String) -> Following {
    let (sender, news) = mpsc::channel(16);
    let join = pb::JoinRequest { request_id: format!("{:032x}", rand::random::<u128>()), ..join };
    let task = tokio::spawn(async move {
        let (mut sequence, mut lost) = (0, false);
        loop {
            let attempt = async {
                let mut events = if match_id.is_empty() {
                    client.game().join(client.signed(join.clone())).await?.into_inner()
                } else {
                    let watch = pb::WatchRequest { match_id: match_id.clone(), after_sequence: Some(sequence) };
                    client.game().watch(client.signed(watch)).await?.into_inner()
                };
                if std::mem::take(&mut lost) {
                    let _ = sender.send(News::Back).await;
                }
                while let Some(event) = events.message().await? {
                    match &event.kind {
                        Some(Kind::MatchStarted(started)) => match_id.clone_from(&started.match_id),
                        Some(Kind::Waiting(waiting)) => match_id.clone_from(&waiting.match_id),
                        _ => {}
                    }
                    sequence = sequence.max(event.sequence);
                    let _ = sender.send(News::Event(event)).await;
                }
                Ok(())
            };
            match attempt.await {
                Ok(()) => return,
                Err(status)
                    if !(if match_id.is_empty() { is_worth_retrying } else { is_worth_waiting_out })(&status) =>
                {
                    return drop(sender.send(News::Failed(status)).await);
                }
                Err(_) if std::mem::replace(&mut lost, true) => {}
                Err(_) => drop(sender.send(News::Lost).await),
            }
            pause().await;
        }
    });
    Following { news, _task: AbortOnDropHandle::new(task) }
}

/// Of a random length, so that a server's clients do not all come back at once.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(rand::random_range(200..800))).await;
}
