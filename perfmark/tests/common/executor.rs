//! Two executors behind the same few functions. `EXECUTOR` names one and its number of workers.

use std::pin::Pin;
use std::time::Duration;

static SMOL: smol::Executor<'static> = smol::Executor::new();

pub type Job<T> = Pin<Box<dyn Future<Output = T> + Send>>;

pub fn is_tokio() -> bool {
    std::env::var("EXECUTOR").unwrap().starts_with("tokio")
}

pub fn workers() -> usize {
    std::env::var("EXECUTOR").unwrap().split_once(' ').unwrap().1.parse().unwrap()
}

/// Runs it as a task on the workers.
pub fn run(main: impl Future<Output = ()> + Send + 'static) {
    if is_tokio() {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(workers()).enable_time().build();
        let runtime = runtime.unwrap();
        runtime.block_on(runtime.spawn(main)).unwrap();
        return std::mem::forget(runtime);
    }
    for _ in 0..workers() {
        std::thread::spawn(|| smol::block_on(SMOL.run(std::future::pending::<()>())));
    }
    futures_lite::future::block_on(SMOL.spawn(main));
}

/// The task goes on if the result is dropped.
pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Job<T> {
    if is_tokio() {
        let handle = tokio::spawn(future);
        return Box::pin(async { handle.await.unwrap() });
    }
    let (sender, result) = tokio::sync::oneshot::channel();
    SMOL.spawn(async { _ = sender.send(future.await) }).detach();
    Box::pin(async { result.await.ok().unwrap() })
}

pub async fn unblock(work: impl FnOnce() + Send + 'static) {
    if is_tokio() { tokio::task::spawn_blocking(work).await.unwrap() } else { smol::unblock(work).await }
}

pub async fn sleep(time: Duration) {
    if is_tokio() { tokio::time::sleep(time).await } else { _ = smol::Timer::after(time).await }
}
