use super::{AUDITED, Peer, RIVAL};
use floors::subjects::nothing;
use puffin::{GlobalFrameView, GlobalProfiler, profile_function, profile_scope};

/// A scope that is outermost is handed over under a lock, so the batch gets one around it, as a frame
/// of a game would.
fn in_a_frame(batch: &mut dyn FnMut() -> Vec<f64>) -> Vec<f64> {
    let times = {
        profile_scope!("frame");
        batch()
    };
    GlobalProfiler::lock().new_frame();
    times
}

#[inline(never)]
fn plain(_: u32) {
    profile_function!();
    nothing();
}

#[inline(never)]
fn tagged(id: u32) {
    profile_function!(id.to_string());
    nothing();
}

#[inline(never)]
fn nested(depth: u32) {
    profile_function!();
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

pub fn start() -> Peer {
    puffin::set_scopes_on(true);
    Peer {
        name: "puffin",
        scope: in_a_frame,
        plain,
        tagged: Some(tagged),
        nested,
        audit_and_stop: || {
            let view = GlobalFrameView::default();
            in_a_frame(&mut || (0..AUDITED).map(plain).map(|()| 0.0).collect());
            puffin::set_scopes_on(false);
            let frame = view.lock().latest_frame().expect("a frame");
            assert_eq!(frame.meta().num_scopes, AUDITED as usize + 1);
            Some(frame.meta().num_bytes as f64 / f64::from(AUDITED))
        },
        ..RIVAL
    }
}
