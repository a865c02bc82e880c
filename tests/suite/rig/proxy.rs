//! A cable on loopback that a test can pull out.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub struct Proxy {
    pub port: u16,
    pub target: Arc<Mutex<String>>,
    /// While this is true nothing passes, and nothing is told so. What was sent arrives late.
    pub cut: watch::Sender<bool>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, target, cut) =
            (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(target.to_owned())), watch::Sender::new(false));
        let (far_end, state) = (target.clone(), cut.subscribe());
        let task = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let target = far_end.lock().clone();
                tokio::spawn(carry(near, target, state.clone()));
            }
        });
        Self { port, target, cut, _task: AbortOnDropHandle::new(task) }
    }
}

async fn carry(mut near: TcpStream, target: String, mut cut: watch::Receiver<bool>) -> anyhow::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
    loop {
        cut.wait_for(|cut| !cut).await?;
        tokio::select! {
            biased;
            changed = cut.changed() => changed?,
            done = &mut copy => return Ok(done.map(drop)?),
        }
    }
}

/// A free port below those that the system gives out, so that it is still free after a restart.
pub fn quiet_port() -> u16 {
    let ports = std::iter::repeat_with(|| rand::random_range(10_000..30_000));
    ports.take(100).find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
