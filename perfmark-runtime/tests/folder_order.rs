//! Each folder of the runtime imports only from those before it. `docs/architecture.md` says what each is for.

use std::path::{Path, PathBuf};

const ORDER: [&str; 24] = [
    "vocabulary",
    "os",
    "error",
    "codec",
    "record",
    "off",
    // `record`, or `off` in its place.
    "backend",
    "front",
    "chunk",
    "tally",
    "file",
    "store",
    "fold",
    "trace",
    "export",
    "collector",
    "config",
    "trigger",
    "setup",
    "raw",
    "layer",
    "tower",
    "control",
    "command",
];

/// The one way up: what recording needs from the later folders.
const HOOKS: (&str, &str) = ("record/hooks.rs", "HOOKS");

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// What follows each `crate::`, outside comments. A `super::` that leaves the folder counts as one.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code = source.lines().map(|line| line.split("//").next().unwrap());
    let code = code.take_while(|line| !line.starts_with("mod tests {")).collect::<Vec<_>>().join("\n");
    let code = code.replace(&"super::".repeat(depth), "crate::").replace("$crate::", "");
    let word =
        |rest: &str| rest.chars().take_while(|&letter| letter.is_alphanumeric() || letter == '_').collect();
    code.split("crate::").skip(1).map(word).collect()
}

#[test]
fn no_folder_imports_from_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |name: &str| ORDER.iter().position(|&known| known == name);
    let mut checked = 0;
    for path in files_under(&root).into_iter().filter(|path| !path.ends_with("lib.rs")) {
        let file = path.strip_prefix(&root).unwrap();
        let folder = file.with_extension("").iter().next().unwrap().to_str().unwrap().to_owned();
        let own_rank = rank(&folder).unwrap_or_else(|| panic!("{folder} has no place in the order"));
        let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
        for import in imports(&std::fs::read_to_string(&path).unwrap(), depth) {
            let is_earlier = rank(&import).is_some_and(|rank| rank <= own_rank);
            let is_hooks = file == Path::new(HOOKS.0) && import == HOOKS.1;
            assert!(is_earlier || is_hooks, "{} imports crate::{import}", file.display());
            checked += 1;
        }
    }
    assert!(checked > 200, "{checked}");
}
