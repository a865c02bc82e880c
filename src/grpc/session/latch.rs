//! A stream that is asked again only once it has woken its task.
//!
//! A session is polled several times for each move, and asking h2 for the next command takes a lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;

pub struct Latched<T> {
    stream: BoxStream<'static, T>,
    latch: Option<(Arc<Latch>, Waker)>,
}

struct Latch {
    open: AtomicBool,
    task: Waker,
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        self.open.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<T> Latched<T> {
    pub fn new(stream: BoxStream<'static, T>) -> Self {
        Self { stream, latch: None }
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.latch.take_if(|(latch, _)| !latch.task.will_wake(cx.waker()));
        let (latch, waker) = self.latch.get_or_insert_with(|| {
            let latch = Arc::new(Latch { open: true.into(), task: cx.waker().clone() });
            (latch.clone(), latch.into())
        });
        // Looking first spares the usual case a locked instruction.
        if !(latch.open.load(Ordering::Acquire) && latch.open.swap(false, Ordering::Acquire)) {
            return Poll::Pending;
        }
        let next = self.stream.poll_next_unpin(&mut Context::from_waker(waker));
        if next.is_ready() {
            latch.open.store(true, Ordering::Relaxed);
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::atomic::AtomicUsize;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_asks_only_after_a_wake_and_follows_its_reader_to_another_task() {
        let ((sender, mut queue), asked) = (tokio::sync::mpsc::unbounded_channel(), Arc::new(AtomicUsize::new(0)));
        let counted = asked.clone();
        let stream = futures_util::stream::poll_fn(move |cx| {
            counted.fetch_add(1, Ordering::Relaxed);
            queue.poll_recv(cx)
        });
        let mut latched = Latched::new(stream.boxed());
        for _ in 0..3 {
            assert!(poll_fn(|cx| latched.poll_next(cx)).now_or_never().is_none());
        }
        assert_eq!(asked.load(Ordering::Relaxed), 1);

        let reader = tokio::spawn(futures_util::stream::poll_fn(move |cx| latched.poll_next(cx)).collect::<Vec<_>>());
        for pair in [[1, 2], [3, 4]] {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            pair.into_iter().for_each(|item| sender.send(item).unwrap());
        }
        drop(sender);
        assert_eq!(reader.await.unwrap(), [1, 2, 3, 4]);
    }
}
