//! What was recorded, once it has left the ring: chunks, the tracks that they make up, and the
//! recordings that hold those. Everything keeps its position, so merging is a union.

mod between;
mod builder;
mod bytes;
mod calls;
mod causes;
mod histogram;
mod merge;
mod nesting;
mod opening;
mod packed;
mod pending;
mod reader;
mod recording;
mod shorten;
mod site;
mod splice;
mod timebase;
mod totals;
mod track;
mod window;

pub use builder::{Moved, TrackBuilder};
pub use bytes::{Bytes, Source};
pub use calls::{Call, Longest};
pub use causes::{Causes, Schedule, Switch, Throttle};
pub use histogram::Histogram;
pub use merge::{join_causes, merge};
pub use nesting::{Closed, Nesting};
pub use opening::{OlderGroup, Opening};
pub use packed::{Chunk, Until};
pub use pending::PendingFuture;
pub use reader::{OpenChunk, Placed, Reader, Sink};
pub use recording::{
    Excess, Extent, Focus, FutureState, Incident, Keeping, Losses, Outcome, Reading, Recording,
};
pub use site::{SITE_TEXT_LIMIT, Site, SiteData, SiteTable, UNKNOWN_TASK_NAME};
pub use timebase::Timebase;
pub use totals::{Figures, Label, Missed, StackNode, Totals};
pub use track::{Run, Track};
pub use window::Window;

/// Long work tells this of each so many slots that it is done with.
pub type Progress<'a> = &'a dyn Fn(u64);
