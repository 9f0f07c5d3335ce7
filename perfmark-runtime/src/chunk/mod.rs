//! What was recorded, once it has left the ring: chunks, the tracks that they make up, and the
//! recordings that hold those. Everything keeps its position, so merging is a union.

mod builder;
mod bytes;
mod merge;
mod nesting;
mod opening;
mod packed;
mod reader;
mod recording;
mod shorten;
mod site;
mod splice;
mod timebase;
mod track;
mod window;

pub use builder::{Moved, TrackBuilder};
pub use merge::merge;
pub use nesting::{Closed, Nesting};
pub use opening::{OlderGroup, Opening};
pub use packed::{Chunk, Until};
pub use reader::{Placed, Reader};
pub use recording::{
    Excess, Extent, Focus, FutureState, Incident, Keeping, Losses, Outcome, Reading, Recording,
};
pub use site::{SITE_TEXT_LIMIT, Site, SiteData, SiteTable, UNKNOWN_TASK_NAME};
pub use timebase::Timebase;
pub use track::{Run, Track};
pub use window::Window;
