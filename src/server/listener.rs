//! Accepts connections and deals them out to one single-threaded runtime per core.
//!
//! Such a runtime serves its tasks in order, where tokio's work-stealing one starves some players
//! when it is saturated.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Handle};

use super::connection::Port;
use crate::bell;
use crate::limits::{Census, RESERVED_DESCRIPTORS};

/// Every client comes back at once after a restart.
const BACKLOG: u32 = 8192;
/// Connections past the limit that are told so. Any more are just closed.
const TURNED_AWAY: usize = RESERVED_DESCRIPTORS as usize / 4;

pub async fn bind(flag: &str, address: &str) -> anyhow::Result<TcpListener> {
    let bound = async {
        let mut found = tokio::net::lookup_host(address.trim())
            .await
            .context("an address is like 127.0.0.1:50051")?
            .collect::<Vec<_>>();
        found.sort_by_key(SocketAddr::is_ipv6);
        let address = *found.first().context("that host has no address")?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        anyhow::Ok(socket.listen(BACKLOG)?)
    };
    bound.await.with_context(|| format!("cannot listen on {} ({flag})", address.trim()))
}

pub async fn next(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut failing = false;
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(%error, "cannot accept connections");
                }
                // Out of descriptors, an accept fails again at once.
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

#[derive(Clone)]
pub struct Workers(Vec<Handle>);

impl Workers {
    /// The calling runtime is the first.
    pub fn start() -> std::io::Result<Self> {
        let mut handles = vec![Handle::current()];
        for _ in 1..std::thread::available_parallelism()?.get() {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            handles.push(runtime.handle().clone());
            std::thread::Builder::new()
                .name("worker".into())
                .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        }
        handles.iter().for_each(|handle| drop(handle.spawn(bell::porter())));
        Ok(Self(handles))
    }

    pub async fn accept(self, listener: TcpListener, port: Arc<Port>, open: Census, most: usize) -> Infallible {
        let (mut turn, turned_away) = (0, Census::default());
        loop {
            let (socket, from) = next(&listener).await;
            let crowded = (open.count() >= most).then_some(most);
            if crowded.is_some() && turned_away.count() >= TURNED_AWAY {
                continue;
            }
            let counted = if crowded.is_some() { turned_away.add() } else { open.add() };
            let Ok(socket) = socket.into_std() else { continue };
            turn = (turn + 1) % self.0.len();
            self.0[turn].spawn(port.clone().serve(socket, from.ip(), crowded, counted));
        }
    }
}
