//! A small exporter on the walker: a line of tab-separated values for each task.
//!
//!     cargo run --example exporter

use perfmark::raw::{Mark, MarkList, MarkListWalker, Storage, Unmatched};
use perfmark::traced;

#[derive(Default)]
struct Table {
    thread: String,
    /// The name and start of each open task.
    open: Vec<(String, u64)>,
}

impl MarkListWalker for Table {
    fn enter_mark_list(&mut self, list: &MarkList) {
        self.thread = list.thread_name().escape_debug().to_string();
    }

    fn on_task_start(&mut self, mark: &Mark<'_>, _: Unmatched) {
        self.open
            .push((mark.name().unwrap_or_default().escape_debug().to_string(), mark.time().unwrap_or(0)));
    }

    // The walker balances the marks, so every end has its start.
    fn on_task_end(&mut self, mark: &Mark<'_>, unmatched: Unmatched) {
        let Some((name, start)) = self.open.pop() else { return };
        let (nanos, whole) = (mark.time().unwrap_or(start) - start, !unmatched.start && !unmatched.end);
        println!("{}\t{}\t{name}\t{nanos}\t{whole}", self.thread, self.open.len());
    }
}

#[traced]
fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

#[traced]
fn main() {
    fibonacci(3);
    println!("thread\tdepth\ttask\tnanoseconds\twhole");
    Table::default().walk(&Storage::read(), Storage::now());
}
