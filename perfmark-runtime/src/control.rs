//! The functions that act on the whole process.

use crate::chunk::Site;
use crate::export::Exposition;
use crate::os::PerProcessOnce;
use crate::raw::Storage;
use crate::record::{clock, switch};
use crate::setup;
use crate::store;
use crate::trace::{Summary, Trace};
use crate::trigger::{self, Snapshot};
use crate::vocabulary::{Order, Rate, SiteKind};

/// A copy of what all threads have recorded. It consumes nothing and stops nobody.
#[must_use = "`dump` only returns the trace: call `save`, `view` or `summary` on it"]
pub fn dump() -> Trace {
    Trace::of_this_process(store::read_process())
}

/// The figures of every call since the start or the last [`clear`], on live and ended threads, however
/// many marks were lost. What it costs does not grow with the run, and it stops nobody.
///
/// Print it with `{:#}` for errors, panics, cancellations and events too.
///
/// It needs `PERFMARK_TOTALS=on` or [`Config::totals`](crate::Config::totals). Without that, it gives the
/// summary of [`dump`], and a notice that says so.
#[must_use]
pub fn totals() -> Summary {
    setup::ensure();
    store::read_only_totals().map(Summary::of_this_process).unwrap_or_else(|| {
        let mut recording = store::read_process();
        let why = if store::Limits::current().keeps_totals {
            store::OUT_OF_MEMORY
        } else {
            "PERFMARK_TOTALS is not on"
        };
        recording.remarks.push(format!("these are not totals but the figures of a dump, since {why}"));
        Trace::of_this_process(recording).summary()
    })
}

/// The totals of the calls that have ended, in the text format of Prometheus. Serve it as
/// `text/plain; version=0.0.4`.
///
/// The labels are a site's `module` and `name`, and the first 32 of its sub-names as `sub`. A site with a limit also
/// has a histogram. Without `PERFMARK_TOTALS=on` or [`Config::totals`](crate::Config::totals) there are no figures for
/// sites, and `perfmark_totals_enabled` is 0.
#[must_use]
pub fn metrics() -> String {
    /// A later reading of the clock's rate could make a counter fall, which Prometheus would take for a restart.
    static RATE: PerProcessOnce<Rate> = PerProcessOnce::new();
    setup::ensure();
    let (totals, mut text) = (store::totals::read_ended(), Exposition::default());
    text.single(
        "totals_enabled",
        "gauge",
        "Whether there are figures for sites. They need PERFMARK_TOTALS=on.",
        totals.is_some().into(),
    );
    totals.inspect(|totals| text.totals(totals, &store::current_sites(), *RATE.get_or_set(clock::rate)));
    #[cfg(feature = "otlp")]
    {
        let trigger::outbox::Counts { sent_spans, dropped_spans, dropped_snapshots } =
            trigger::outbox::counts();
        text.single("otlp_sent_spans_total", "counter", "Spans that a collector took.", sent_spans);
        text.single("otlp_dropped_spans_total", "counter", "Spans that none took.", dropped_spans);
        text.single(
            "otlp_dropped_snapshots_total",
            "counter",
            "Snapshots that were not made into spans.",
            dropped_snapshots,
        );
    }
    text.0
}

/// Makes later dumps and totals hold nothing from before now.
///
/// It acts on the whole process, so tests that run in parallel should narrow with
/// [`Trace::caused_by_this_thread`] instead.
pub fn clear() {
    Storage::reset_for_all();
}

/// Switches recording on or off for the whole process, and returns whether that changed anything.
/// The filter stays as it is. A task that has started is still ended.
pub fn set_enabled(on: bool) -> bool {
    setup::ensure();
    let mut switch = switch::lock();
    let changes = switch.is_enabled() != on && !cfg!(perfmark_off);
    if changes {
        switch.set(on, None);
        drop(switch);
        setup::sites_changed();
        switch::tell_follower();
    }
    changes
}

/// Whether recording is switched on.
#[inline]
pub fn is_enabled() -> bool {
    switch::word().is_some()
}

/// Switches sites by module or name: `"app::db,-app::db::pool"`.
///
/// A term matches whole segments anywhere in a site's path, and `-` excludes. The term that reaches
/// furthest into the path decides. If any term includes, sites that no term matches are off. The
/// empty filter lets every site record. A term that matches no site gives one line on stderr.
///
/// Any name that a summary gives a site is a term too, such as `<Row as Debug>::fmt` or `get (src/db.rs:12)`.
pub fn set_filter(filter: &str) {
    setup::ensure();
    let mut switch = switch::lock();
    let enabled = switch.is_enabled();
    switch.set(enabled, Some(filter));
    drop(switch);
    setup::sites_changed();
    switch::tell_follower();
}

/// Every task, event and counter site in the program, whether it ran or not, in source order.
pub fn sites() -> impl Iterator<Item = Site> {
    setup::ensure();
    let mut sites: Vec<Site> =
        store::current_sites().0.iter().filter(|site| !site.is(SiteKind::Tags)).cloned().collect();
    sites.order_by(|a, b| (a.file(), a.line()).cmp(&(b.file(), b.line())));
    sites.into_iter()
}

/// Triggers a snapshot by hand. It does nothing unless the triggers are armed, and returns at once:
/// another thread saves the snapshot.
pub fn snapshot(reason: impl AsRef<str>) {
    setup::ensure();
    trigger::by_hand(reason.as_ref());
}

/// Arms the triggers, and hands each snapshot to `handler` on a thread of perfmark's. It replaces an
/// earlier handler. If a folder is set too, snapshots are saved there first.
pub fn on_snapshot(handler: impl FnMut(Snapshot) + Send + 'static) {
    setup::ensure();
    if !cfg!(perfmark_off) {
        trigger::set_handler(Box::new(handler));
    }
}
