//! The filter that keeps `tracing` from doing work that the layer would not record.

use super::sites;
use crate::os::Inside;
use crate::record::switch;
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Interest, LevelFilter, Metadata};
use tracing_subscriber::layer::{Context, Filter};

/// A filter for a [`TracingLayer`](super::TracingLayer) that follows a level, perfmark's switch and perfmark's filter.
///
/// Without it, the layer turns on every span and event of every crate, also while recording is off. With it, those that
/// no layer wants cost what they do without a subscriber. It changes nothing for other layers.
#[cfg_attr(docsrs, doc(cfg(feature = "tracing")))]
#[derive(Clone, Debug)]
pub struct TracingFilter {
    level: LevelFilter,
}

impl TracingFilter {
    /// It lets through this level and the more severe ones. Give it to `TracingLayer::new().with_filter(..)`.
    pub fn new(level: impl Into<LevelFilter>) -> Self {
        _ = switch::FOLLOWER.set(ask_all_subscribers_again);
        Self { level: level.into() }
    }

    fn may_record(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= self.level && switch::word().is_some()
    }
}

impl<S> Filter<S> for TracingFilter {
    /// The layer checks the site itself.
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.may_record(metadata)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        // With `always`, `tracing` would not ask the layers' filters, and each would act on its last answer. So after
        // an `enabled!` that only this one let through, another layer would lose its next event.
        if *metadata.level() > self.level || is_wanted(metadata) == Some(false) {
            Interest::never()
        } else {
            Interest::sometimes()
        }
    }

    /// It stays while recording is off, since `log` asks only once.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }
}

/// While `tracing` has seen only one subscriber, it asks this thread's, and would switch every site off if that one is
/// another thread's. After a second, it asks all that live.
fn ask_all_subscribers_again() {
    drop(Dispatch::new(NoSubscriber::new()));
    tracing_core::callsite::rebuild_interest_cache();
}

/// `None` inside perfmark's own work, which may hold the switch. A site that the budget has muted is wanted, since
/// it may come back at any time.
fn is_wanted(metadata: &'static Metadata<'static>) -> Option<bool> {
    drop(Inside::try_enter()?);
    let is_enabled = switch::word().is_some();
    if !is_enabled || !(metadata.is_span() || metadata.is_event()) || sites::is_of_log(metadata) {
        return Some(is_enabled);
    }
    let site = sites::of_callsite(metadata)?;
    // That registers it, so that a trace says that it was off.
    if site.is_on() {
        return Some(true);
    }
    let _inside = Inside::try_enter()?;
    Some(switch::lock().allows(site))
}
