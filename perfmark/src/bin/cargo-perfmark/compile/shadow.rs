//! A view of the whole file system in which some files have other texts.
//!
//! Only the folders around those files are real. All else in them is a link to the original, so any relative path
//! that the crate names leads where it did.

use crate::plan::at;
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct Shadow {
    root: PathBuf,
}

impl Shadow {
    /// All paths are absolute. `working_folder` is made real too, so that it can be told from the original.
    pub fn new(root: &Path, files: &[(&Path, String)], working_folder: &Path) -> io::Result<Self> {
        _ = fs::remove_dir_all(root);
        let shadow = Self { root: root.to_owned() };
        let around_files = files.iter().flat_map(|(file, _)| file.ancestors().skip(1));
        let folders: BTreeSet<&Path> = around_files.chain(working_folder.ancestors()).collect();
        // The links come last, so that nothing is ever written through one.
        for folder in &folders {
            fs::create_dir_all(shadow.path_of(folder)).map_err(at(root))?;
        }
        for (file, text) in files {
            let copy = shadow.path_of(file);
            fs::File::create_new(&copy)
                .and_then(|mut new| new.write_all(text.as_bytes()))
                .map_err(at(&copy))?;
        }
        for original in folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten() {
            let original = original?.path();
            match std::os::unix::fs::symlink(&original, shadow.path_of(&original)) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(at(root)(cause)),
                _ => {}
            }
        }
        Ok(shadow)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path_of(&self, original: &Path) -> PathBuf {
        self.root.join(original.strip_prefix("/").unwrap_or(original))
    }

    /// Has a file of dependencies name the originals, which are what Cargo must watch.
    pub fn restore_paths_in(&self, dep_info: &Path) -> io::Result<()> {
        let prefix = self.root.to_string_lossy().replace(' ', r"\ ");
        let text = fs::read_to_string(dep_info).map_err(at(dep_info))?;
        fs::write(dep_info, text.replace(&format!("{prefix}/"), "/")).map_err(at(dep_info))
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        // It removes links, and never follows them.
        _ = fs::remove_dir_all(&self.root);
    }
}
