//! Holders of marks that the user has registered. Readings include their tracks.

use crate::chunk::Track;
use crate::os::{Inherit, PerProcess};
use std::sync::Arc;

/// It holds the user's value weakly, and does nothing once that is gone.
pub trait Guest: Send + Sync {
    /// The address of the user's value, while that lives.
    fn address(&self) -> Option<*const ()>;
    fn tracks(&self) -> Vec<Track>;
    fn reset_for_thread(&self);
    fn reset_for_all(&self);
}

#[derive(Clone, Default)]
struct Guests(Vec<Arc<dyn Guest>>);

impl Inherit for Guests {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

static GUESTS: PerProcess<Guests> = PerProcess::new();

pub fn add(guest: Arc<dyn Guest>) {
    GUESTS.lock().0.push(guest);
}

/// Removes those that are gone, too.
pub fn remove(address: *const ()) {
    GUESTS.lock().0.retain(|guest| guest.address().is_some_and(|own| own != address));
}

/// A copy of the list, since guests run the user's code, which may call back.
pub fn all() -> Vec<Arc<dyn Guest>> {
    GUESTS.lock().0.clone()
}
