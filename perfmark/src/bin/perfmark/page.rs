//! The page of `perfmark view`: where it goes, and opening it.

use perfmark::{Format, Trace};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub fn check_name(page: &Path) -> io::Result<()> {
    if Format::of_path(page).is_ok_and(|format| format == Format::Html) {
        return Ok(());
    }
    let advice = "a page's name ends in .html; `perfmark export` writes the other formats";
    Err(io::Error::other(format!("cannot save {}: {advice}", page.display())))
}

/// Gives the page's path. Unless one is `chosen`, it overwrites nothing.
pub fn save(trace: &Trace, chosen: Option<PathBuf>, name: &str) -> io::Result<PathBuf> {
    if let Some(page) = chosen {
        trace.save(&page)?;
        return Ok(page);
    }
    let Some(page) = new_page_at_home(name) else { return Ok(trace.view()?) };
    trace.save(&page).inspect_err(|_| _ = fs::remove_file(&page))?;
    Ok(page)
}

/// A browser from a snap, as Ubuntu's are, sees neither the temporary folder nor hidden ones.
fn new_page_at_home(name: &str) -> Option<PathBuf> {
    let home = std::env::home_dir()
        .filter(|home| cfg!(target_os = "linux") && home.is_absolute() && home.is_dir())?;
    let folder = home.join("perfmark");
    fs::create_dir_all(&folder).ok()?;
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let numbered = (2..u32::MAX).map(|number| format!("{name}-{number}.html"));
    for page in std::iter::once(format!("{name}.html")).chain(numbered).map(|page| folder.join(page)) {
        match options.open(&page) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.ok().map(|_| page),
        }
    }
    None
}

pub fn open_in_browser(page: &Path) -> io::Result<()> {
    // A relative path might be taken for an option or an address.
    opener::open(std::path::absolute(page)?).map_err(|error| {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
        io::Error::other(format!("{error}{}", cause.unwrap_or_default()))
    })
}
