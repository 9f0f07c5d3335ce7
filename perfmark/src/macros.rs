//! The function-like macros. Each hands `$crate` on, so they work under any name of the crate.

/// Starts a task, which ends when the [guard](crate::TaskGuard) drops.
///
/// The name is constant. `sub: text` adds a part chosen at run time, shown as `rpc.get`. Tags follow,
/// as in [`tag!`](crate::tag).
///
/// ```
/// let (method, rows) = ("get", 3);
/// let _task = perfmark::task!("rpc", sub: method, rows, retry = false);
/// ```
#[macro_export]
macro_rules! task {
    ($($arguments:tt)*) => { $crate::__private::call!(task $crate $($arguments)*) };
}

/// Ends a guard's task and starts the next under the same guard, with one read of the clock.
///
/// After the guard it takes what [`task!`] takes.
///
/// ```
/// let phase = perfmark::task!("parse");
/// perfmark::then!(phase, "check");
/// perfmark::then!(phase, "emit", bytes = 512);
/// ```
#[macro_export]
macro_rules! then {
    ($($arguments:tt)*) => { $crate::__private::call!(then $crate $($arguments)*) };
}

/// Records an instant. It takes what [`task!`] takes.
///
/// ```
/// let key = "users/7";
/// perfmark::event!("cache.miss", key);
/// ```
#[macro_export]
macro_rules! event {
    ($($arguments:tt)*) => { $crate::__private::call!(event $crate $($arguments)*) };
}

/// Tags the innermost recorded task, which is the caller's if this function is filtered off.
///
/// A value is [plain](crate::ToTag), or `%` for `Display`, or `?` for `Debug`. A bare name is short
/// for `name = name`. Values are borrowed, and not evaluated while recording is off.
///
/// ```
/// let (rows, peer, state) = (3, std::net::Ipv4Addr::LOCALHOST, Some([1, 2]));
/// let _task = perfmark::task!("query");
/// perfmark::tag!(rows, net.peer = %peer, ?state);
/// ```
#[macro_export]
macro_rules! tag {
    ($($arguments:tt)*) => { $crate::__private::call!(tag $crate $($arguments)*) };
}

/// Records a point on a counter track: any integer or float.
///
/// ```
/// # let queue = [1, 2, 3];
/// perfmark::counter!("queue.len", queue.len());
/// ```
#[macro_export]
macro_rules! counter {
    ($($arguments:tt)*) => { $crate::__private::call!(counter $crate $($arguments)*) };
}

/// `link!()` sends a [`Link`](crate::Link) from the innermost task, and `link!(link)` receives it in
/// another. The trace shows an arrow, and the wait between the two.
///
/// ```
/// let _task = perfmark::task!("submit");
/// let link = perfmark::link!();
/// let worker = std::thread::spawn(move || {
///     let _task = perfmark::task!("work");
///     perfmark::link!(link);
/// });
/// # worker.join().unwrap();
/// ```
///
/// It also receives a [`TraceParent`](crate::TraceParent) from another process, or an `Option` of one. `None`, as for
/// a header that is missing or bad, begins a new trace.
///
/// ```
/// # let header = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
/// let _task = perfmark::task!("request");
/// perfmark::link!(header.parse::<perfmark::TraceParent>().ok());
/// ```
#[macro_export]
macro_rules! link {
    () => {
        $crate::__private::send()
    };
    ($link:expr $(,)?) => {
        $crate::__private::Incoming::new($link).receive()
    };
}

/// Sends a link now, and makes each run of a closure a task that belongs to the sender, whatever
/// thread runs it.
///
/// The closure is a literal of any arity, and keeps its `Fn` kind. Before it stands what [`task!`]
/// takes. Tags are evaluated inside the closure at each run, so they may use its parameters, and it
/// captures what they use.
///
/// ```
/// let _task = perfmark::task!("submit");
/// let id = 7;
/// let worker = std::thread::spawn(perfmark::linked!("work", id, move || id * 2));
/// assert_eq!(worker.join().unwrap(), 14);
/// ```
#[macro_export]
macro_rules! linked {
    ($($arguments:tt)*) => { $crate::__private::call!(linked $crate $($arguments)*) };
}

/// Makes a future one task, with a slice for each poll. It gives a [`Traced`](crate::Traced).
///
/// Before the future stands what [`task!`] takes, and `slow = limit` as on the attribute. Tags are
/// evaluated now. `stuck` is a tag here, and also a limit if it is a time in quotes, such as `"5s"`.
///
/// ```
/// # async fn fetch() {}
/// # async fn serve(route: &str, id: u64) {
/// perfmark::task_async!("request", sub: route, slow = "50ms", id; fetch()).await;
/// # }
/// ```
#[macro_export]
macro_rules! task_async {
    ($($arguments:tt)*) => { $crate::__private::call!(task_async $crate $($arguments)*) };
}

/// Like [`task_async!`], for a `Stream` of the `futures` crates. It gives a [`TracedStream`](crate::TracedStream).
///
/// The task lasts from the first poll until the stream ends, and counts what it yields in the tag `items`.
///
/// ```
/// use futures_lite::{StreamExt, future::block_on, stream};
///
/// block_on(perfmark::task_stream!("pages", user = 7; stream::iter(0..3)).count());
/// assert_eq!(perfmark::dump().to_string(), "pages user=7 items=3\n");
/// ```
#[macro_export]
macro_rules! task_stream {
    ($($arguments:tt)*) => { $crate::__private::call!(task_stream $crate $($arguments)*) };
}

/// Like [`task_async!`], but sends a link now, so that the future belongs to the sender wherever it
/// is polled. For `spawn`.
///
/// ```
/// # fn spawn(_: impl Future + Send + 'static) {}
/// # async fn flush() {}
/// spawn(perfmark::linked_async!("flush", flush()));
/// ```
#[macro_export]
macro_rules! linked_async {
    ($($arguments:tt)*) => { $crate::__private::call!(linked_async $crate $($arguments)*) };
}

#[cfg(any(not(feature = "record"), perfmark_off))]
#[doc(hidden)]
#[macro_export]
macro_rules! __submit_nothing {
    ($($registration:tt)*) => {};
}
