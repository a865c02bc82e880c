//! Wakes many tasks at once, on whichever threads they live.
//!
//! Waking a task on another thread costs a system call, and lets its connection write before its
//! neighbours are ready. So each thread is handed all of its own wakers in one message.

use std::cell::Cell;
use std::task::Waker;

use parking_lot::RwLock;
use tokio::sync::mpsc;

static PORTERS: RwLock<Vec<mpsc::UnboundedSender<Vec<Waker>>>> = RwLock::new(Vec::new());

thread_local! {
    static PORTER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A waker that knows its thread.
pub struct Bell {
    waker: Waker,
    porter: Option<usize>,
}

impl Bell {
    pub fn new(waker: &Waker) -> Self {
        Self { waker: waker.clone(), porter: PORTER.get() }
    }
}

/// Wakes this thread's tasks for the other threads. Without it they are woken one by one.
pub async fn porter() {
    let (sender, mut deliveries) = mpsc::unbounded_channel();
    {
        let mut porters = PORTERS.write();
        PORTER.set(Some(porters.len()));
        porters.push(sender);
    }
    while let Some(wakers) = deliveries.recv().await {
        wakers.into_iter().for_each(Waker::wake);
    }
}

pub fn ring_all(bells: &mut Vec<Bell>) {
    let here = PORTER.get();
    let mut deliveries: Vec<Vec<Waker>> = Vec::new();
    for Bell { waker, porter } in bells.drain(..) {
        match porter.filter(|_| porter != here) {
            None => waker.wake(),
            Some(porter) => {
                deliveries.resize_with(deliveries.len().max(porter + 1), Vec::new);
                deliveries[porter].push(waker);
            }
        }
    }
    for (porter, wakers) in deliveries.into_iter().enumerate().filter(|(_, wakers)| !wakers.is_empty()) {
        // A porter stops only with its thread, and then so have these tasks.
        let _ = PORTERS.read()[porter].send(wakers);
    }
}
