fn spawn(_: impl Future + Send) {}

fn main() {
    spawn(async {
        let _task = perfmark::task!("a");
        std::future::ready(()).await;
    });
}
