//! A SQLite connection on a thread of its own, so that no player waits behind a disk.

use std::thread::{self, JoinHandle};

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use crate::store::{Error, Result};

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

/// Jobs run in the order given, so a read sees every write that was asked for before it.
pub struct Worker {
    jobs: Option<mpsc::UnboundedSender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn start(name: &str, mut db: Connection) -> Result<Self> {
        // The standard channel spins before it sleeps, which costs a lone core more than the job.
        let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
        let work = move || {
            while let Some(job) = queue.blocking_recv() {
                job(&mut db);
            }
        };
        let thread = thread::Builder::new().name(name.into()).spawn(work).map_err(Error::failed)?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, result) = oneshot::channel();
        let job: Job = Box::new(move |db| {
            if !done.is_closed() {
                let _ = done.send(job(db));
            }
        });
        self.jobs.as_ref().map(|jobs| jobs.send(job));
        result.await.map_err(Error::failed)?
    }
}

impl Drop for Worker {
    /// The database is closed before the folder's lock is given up.
    fn drop(&mut self) {
        self.jobs = None;
        self.thread.take().map(JoinHandle::join);
    }
}
