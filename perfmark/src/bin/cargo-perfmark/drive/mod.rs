//! The command as the user runs it: it prepares a build, has Cargo run the program once, and reports.

mod arguments;
mod prune;
mod report;
mod runtime;
mod signals;
mod workspace;

use crate::compile::{AS_RUSTDOC, AS_WRAPPER};
use crate::plan::{Plan, RUSTDOC_VARIABLE, SETUP_VARIABLE, Setup, WRAPPER_VARIABLE, at, plan_variable};
use crate::say;
use arguments::{Arguments, HELP};
use prune::TooSmall;
use signals::Guard;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use workspace::{LockFile, Workspace};

const PANIC_STATUS: i32 = 101;

pub fn run(words: &[OsString]) -> io::Result<ExitCode> {
    let Some(arguments) = Arguments::parse(words)? else {
        return io::stdout().write_all(HELP.as_bytes()).map(|()| ExitCode::SUCCESS);
    };
    arguments.output.as_deref().map(prepare_output).transpose()?;
    let workspace = Workspace::find(&arguments)?;
    let mut guard = Guard::new()?;
    let lock = LockFile::ensure(&workspace, &arguments)?;
    let mut too_small = TooSmall::open(&workspace, &arguments.profile(), arguments.is_fresh)?;
    let traces = tempfile::Builder::new().prefix("run-").tempdir_in(&workspace.own_folder)?;

    let mut command = traced_cargo(&workspace, &lock, &arguments, &too_small)?;
    command.env("PERFMARK_OUT", traces.path().join("{exe}-{pid}.perfmark"));
    // The totals have every call, and a history would slow each one down.
    command.env("PERFMARK_KEEP", env::var_os("PERFMARK_KEEP").unwrap_or("last".into()));
    let status = guard.run(&mut command)?;
    drop(lock);
    guard.end();

    let files = report::traces_in(traces.path());
    if !files.is_empty() {
        let has_panicked = arguments.action == "run" && status.code() == Some(PANIC_STATUS);
        // The program's status matters more than ours.
        match report::report(&files, &workspace, &arguments, &mut too_small, has_panicked) {
            Err(error) if status.success() => return Err(error),
            reported => reported.unwrap_or_else(|error| say(&error.to_string())),
        }
    } else if status.signal().is_some() {
        say("there is no trace, since the build was stopped, or the program was killed or aborted");
    } else if status.success() && !arguments.has("--no-run") {
        say("there is no trace: no traced function ran, or the program ended without `exit`");
    }
    Ok(exit_code(status))
}

/// A run may be long, so a file that cannot be saved is refused before it.
fn prepare_output(path: &Path) -> io::Result<()> {
    perfmark::Format::of_path(path)?;
    path.parent().map_or(Ok(()), |folder| std::fs::create_dir_all(folder).map_err(at(folder)))
}

fn traced_cargo(
    workspace: &Workspace,
    lock: &LockFile,
    arguments: &Arguments,
    too_small: &TooSmall,
) -> io::Result<Command> {
    let also: Vec<&str> = arguments
        .also
        .iter()
        .map(|name| lock.package_named(workspace.package_behind(name)))
        .collect::<io::Result<_>>()?;
    let own_folder = &workspace.own_folder;
    let wrapper = link_to_self(own_folder, AS_WRAPPER)?;
    let runtime =
        (!workspace.needs_its_own_perfmark).then(|| runtime::build(own_folder, &wrapper, arguments));
    let setup = Setup { target: own_folder.join("build"), runtime: runtime.transpose()? };
    let plan = Plan { counts_allocations: arguments.counts_allocations, too_small: too_small.keys() };
    let plan = plan.save_in(&setup.target)?;

    let mut command = cargo(&arguments.action);
    command.arg("--locked").arg("--target-dir").arg(&setup.target);
    command.args(arguments.flags_where(|flag| flag != "--locked")).args(arguments.rest());
    if workspace.has_build_folder {
        command.env("CARGO_BUILD_BUILD_DIR", &setup.target);
    }
    command
        .envs(env::var_os("RUSTC_WRAPPER").filter(|own| *own != wrapper).map(|own| (WRAPPER_VARIABLE, own)));
    command.env("RUSTC_WRAPPER", wrapper).env(SETUP_VARIABLE, setup.to_text()?);
    let rustdoc = env::var_os(RUSTDOC_VARIABLE).or(env::var_os("RUSTDOC")).unwrap_or("rustdoc".into());
    command.env("RUSTDOC", link_to_self(own_folder, AS_RUSTDOC)?).env(RUSTDOC_VARIABLE, rustdoc);
    for package in workspace.members.iter().map(String::as_str).chain(also) {
        command.env(plan_variable(package), &plan);
    }
    Ok(command)
}

/// The command knows by its name what it is to be.
fn link_to_self(own_folder: &Path, name: &str) -> io::Result<PathBuf> {
    let (link, own) = (own_folder.join(name), env::current_exe()?);
    if std::fs::read_link(&link).ok().as_ref() != Some(&own) {
        _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(own, &link).map_err(at(&link))?;
    }
    Ok(link)
}

fn cargo(action: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.arg(action);
    command
}

/// The user's flags that every call of Cargo needs, and these too.
fn settings(arguments: &Arguments, more: &[&str]) -> Vec<OsString> {
    let for_all = ["--offline", "--frozen", "--config", "--color"];
    arguments.flags_where(|flag| for_all.contains(&flag) || more.contains(&flag))
}

/// Cargo explains its failures itself. Standard input is the program's.
fn output_of(command: &mut Command, task: &str) -> io::Result<Vec<u8>> {
    let output =
        command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().map_err(at("cargo".as_ref()))?;
    output.status.success().then_some(output.stdout).ok_or_else(|| io::Error::other(format!("cannot {task}")))
}

/// As a shell has it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
