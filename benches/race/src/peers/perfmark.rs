use super::{AUDITED, FLOOR, Peer};
use crate::cases::polls;
use floors::subjects::*;

pub fn start() -> Peer {
    Peer {
        name: "perfmark",
        plain: |_| plain(),
        tagged: Some(|id| integer(id.into())),
        nested,
        polls: Some(|timer| polls(timer, pending())),
        link: Some(|timer, worker| worker.link(timer, FLOOR.scope, |_| send(), receive)),
        audit_and_stop: || {
            let bytes = audit("plain", || (0..AUDITED).for_each(|_| plain()));
            perfmark::set_enabled(false);
            bytes
        },
        ..FLOOR
    }
}

/// The bytes that each task of this name takes in a saved file.
pub fn audit(name: &str, record: impl FnOnce()) -> Option<f64> {
    let saved_bytes = || {
        let mut file = Vec::new();
        perfmark::dump().write(perfmark::Format::Perfmark, &mut file).expect("memory");
        file.len() as f64
    };
    perfmark::set_enabled(true);
    perfmark::clear();
    let before = saved_bytes();
    record();
    let tasks = perfmark::dump().named(name).count();
    assert!(tasks > AUDITED as usize / 4);
    Some((saved_bytes() - before) / tasks as f64)
}
