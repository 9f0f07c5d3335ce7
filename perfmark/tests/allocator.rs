//! A traced global allocator, which also shows what perfmark allocates.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use perfmark::{counter, event, link, linked, tag, task, task_async, traced};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Traced;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

#[traced]
unsafe impl GlobalAlloc for Traced {
    #[traced(tags(bytes = layout.size(), ?layout))]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Traced = Traced;

#[test]
fn allocations_are_recorded_under_every_setting() {
    let everything =
        [("PERFMARK_OUT", "run.pftrace"), ("PERFMARK_SNAPSHOTS", "snapshots"), ("PERFMARK_BLACKBOX", "box")];
    for variables in [&[][..], &everything] {
        isolated(variables, || {
            std::thread::spawn(linked!("worker", || drop(std::hint::black_box(vec![1_u8; 12_345]))))
                .join()
                .unwrap();
            assert_eq!(perfmark::dump().count("worker").unwrap(), 1);
            perfmark::snapshot("by hand");
            let trace = perfmark::dump();
            let worker = only(&trace, "worker");
            assert_eq!(
                worker.children().map(|task| task.name()).collect::<Vec<_>>(),
                ["Traced::alloc", "Traced::dealloc"]
            );
            assert_eq!(worker.children().next().unwrap().tag("bytes").unwrap(), 12_345);
        });
    }
    assert_eq!(files_in("snapshots").len(), 1);
}

#[test]
fn with_causes_only_a_future_that_uses_its_waker_allocates() {
    isolated(&[("PERFMARK_CAUSES", "on")], || {
        leaf();
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let before = ALLOCATIONS.get();
        assert!(std::pin::pin!(task_async!("ready"; async {})).poll(&mut context).is_ready());
        assert_eq!(ALLOCATIONS.get(), before);
        let mut woken = std::pin::pin!(task_async!("woken"; async {
            loop {
                futures_lite::future::yield_now().await;
            }
        }));
        (0..1000).for_each(|_| _ = woken.as_mut().poll(&mut context));
        assert_eq!(ALLOCATIONS.get(), before + 2, "its waker, and the place for that");
    });
}

#[test]
fn after_a_threads_first_mark_recording_allocates_nothing() {
    leaf();
    let before = ALLOCATIONS.get();
    for number in 0..20_000 {
        let phase = task!("task", sub: "sub", number, text = "text", shown = %number);
        event!("event", ?number);
        tag!(number);
        counter!("counter", number);
        link!(link!());
        linked!("linked", || ())();
        perfmark::then!(phase, "next");
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(
            std::pin::pin!(task_async!("future", slow = "1ns", number; async {}))
                .poll(&mut context)
                .is_ready()
        );
    }
    assert_eq!(ALLOCATIONS.get(), before);
}
