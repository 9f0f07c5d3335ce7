//! The command line that Cargo has for rustc or rustdoc.

use crate::plan::Setup;
use crate::source::CRATE_NAME;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone)]
pub struct Invocation {
    program: OsString,
    arguments: Vec<OsString>,
}

impl Invocation {
    pub fn new(program: &OsStr, arguments: &[OsString]) -> Self {
        Self { program: program.to_owned(), arguments: arguments.to_vec() }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        // A macro may link a traced library, and its run is not the program's.
        if self.value_of("--emit").is_some() {
            command.env_remove("PERFMARK_OUT");
        }
        command
    }

    pub fn command_under(&self, wrapper: &OsStr) -> Command {
        let mut command = Command::new(wrapper);
        command.arg(&self.program).args(&self.arguments);
        command
    }

    pub fn push(&mut self, arguments: &[&dyn AsRef<OsStr>]) {
        self.arguments.extend(arguments.iter().map(|argument| argument.as_ref().to_owned()));
    }

    /// Each one, whether it stands after a space or an `=`.
    fn values_of(&self, flag: &str) -> impl Iterator<Item = &str> {
        let texts = || self.arguments.iter().map(|argument| argument.to_str().unwrap_or_default());
        let with_next = texts().zip(texts().skip(1).map(Some).chain([None]));
        with_next.filter_map(move |(own, next)| match own.strip_prefix(flag)? {
            "" => next,
            rest => rest.strip_prefix('='),
        })
    }

    fn value_of(&self, flag: &str) -> Option<&str> {
        self.values_of(flag).next()
    }

    pub fn crate_name(&self) -> &str {
        self.value_of("--crate-name").unwrap_or_default()
    }

    /// The crate's name and its hash, which its files have.
    pub fn unit_name(&self) -> String {
        let hash = self.values_of("-C").find_map(|option| option.strip_prefix("extra-filename="));
        format!("{}{}", self.crate_name(), hash.unwrap_or_default())
    }

    pub fn dep_info(&self) -> PathBuf {
        Path::new(self.value_of("--out-dir").unwrap_or_default()).join(format!("{}.d", self.unit_name()))
    }

    pub fn is_cargos_build_into(&self, target: &Path) -> bool {
        let is_inside =
            self.value_of("--out-dir").is_some_and(|folder| Path::new(folder).starts_with(target));
        let tells_dependencies = self.value_of("--emit").is_some_and(|kinds| kinds.contains("dep-info"));
        // A build script has these variables, and so has all that it starts.
        is_inside
            && tells_dependencies
            && std::env::var_os("NUM_JOBS").zip(std::env::var_os("OPT_LEVEL")).is_none()
    }

    pub fn takes_crates_from(&self, target: &Path) -> bool {
        let mut folders = self.values_of("-L").filter_map(|folder| folder.strip_prefix("dependency="));
        folders.any(|folder| Path::new(folder).starts_with(target))
    }

    fn can_link_runtime(&self, setup: &Setup) -> bool {
        let needs_target = setup.runtime.as_ref().is_some_and(|runtime| runtime.is_for_named_target());
        !needs_target || self.value_of("--target").is_some()
    }

    /// It is no build script and no macro.
    pub fn is_for_program(&self, setup: &Setup) -> bool {
        let is_macro = self.values_of("--extern").any(|name| name == "proc_macro");
        self.can_link_runtime(setup) && !is_macro && !self.crate_name().starts_with("build_script_")
    }

    pub fn is_executable(&self) -> bool {
        self.values_of("--crate-type").all(|kind| kind == "bin")
    }

    /// The index of the crate's root file, which Cargo puts after the crate's name and its edition.
    fn root_index(&self) -> Option<usize> {
        let name = self.arguments.iter().position(|argument| argument == "--crate-name")? + 1;
        (name + 1..self.arguments.len())
            .find(|&index| !self.arguments[index].as_encoded_bytes().starts_with(b"-"))
    }

    pub fn root(&self) -> Option<&Path> {
        Some(self.arguments[self.root_index()?].as_ref())
    }

    pub fn set_root(&mut self, root: PathBuf) {
        self.root_index().into_iter().for_each(|index| self.arguments[index] = root.clone().into());
    }

    /// Its own dependency on perfmark, under whatever name: the argument's index, the name and the file.
    fn own_perfmark(&self) -> Option<(usize, String, PathBuf)> {
        self.arguments.windows(2).enumerate().find_map(|(index, pair)| {
            let (name, file) = pair[1].to_str().filter(|_| pair[0] == "--extern")?.split_once('=')?;
            let is_it = Path::new(file).file_name()?.to_str()?.starts_with("libperfmark-");
            is_it.then(|| (index + 1, name.to_owned(), file.into()))
        })
    }

    /// A program must have one recorder, so ours takes the place of the one that it depends on.
    pub fn use_runtime(&mut self, setup: &Setup) {
        let Some(runtime) = setup.runtime.as_ref().filter(|_| self.can_link_runtime(setup)) else { return };
        if let Some((index, name, _)) = self.own_perfmark() {
            self.arguments[index] = joined(&format!("{name}="), &runtime.library);
        }
        runtime.folders.iter().for_each(|folder| self.push(&[&"-L", &joined("dependency=", folder)]));
    }

    /// Gives the crate the name by which its traced copy knows perfmark. `None` if it cannot have that.
    pub fn with_perfmark(&self, setup: &Setup) -> Option<Self> {
        let mut traced = self.clone();
        let ours = setup.runtime.as_ref().map(|runtime| runtime.library.clone());
        let library = ours.or_else(|| Some(self.own_perfmark()?.2))?;
        traced.push(&[&"--extern", &joined(&format!("{CRATE_NAME}="), &library)]);
        Some(traced)
    }

    /// The program may depend on the same crates as the runtime, and may use link-time optimisation.
    pub fn prepare_for_any_program(&mut self) {
        if self.value_of("--emit").is_some() {
            self.push(&[&"-Cmetadata=perfmark", &"-Cembed-bitcode=yes"]);
        }
    }

    /// What the attribute adds must not fail a `deny`, and the user's own build shows all warnings.
    pub fn ignore_lints(&mut self) {
        if self.value_of("--cap-lints").is_none() {
            self.push(&[&"--cap-lints=allow"]);
        }
    }
}

fn joined(prefix: &str, path: &Path) -> OsString {
    OsString::from_iter([prefix.as_ref(), path.as_os_str()])
}
