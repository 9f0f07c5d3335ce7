//! Standing in for rustc and rustdoc.

mod attempts;
mod invocation;
mod shadow;

use crate::plan::{
    Plan, RUNTIME_VARIABLE, RUSTDOC_VARIABLE, SETUP_VARIABLE, Setup, WRAPPER_VARIABLE, at, plan_variable,
};
use invocation::Invocation;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

/// The name of the link by which Cargo runs this command as rustdoc.
pub const AS_RUSTDOC: &str = "rustdoc";
/// The same for the wrapper of rustc.
pub const AS_WRAPPER: &str = "rustc-wrapper";

const OWN_PACKAGES: [&str; 3] = ["perfmark", "perfmark-macros", "perfmark-runtime"];

/// `None` unless Cargo has started this process as one of the two.
pub fn stand_in(arguments: &[OsString]) -> Option<io::Result<ExitCode>> {
    let setup = env::var(SETUP_VARIABLE).ok().and_then(|text| Setup::from_text(&text));
    match (Path::new(arguments.first()?).file_name()?.to_str()?, &arguments[1..]) {
        (AS_RUSTDOC, rest) => {
            let mut rustdoc = Invocation::new(&env::var_os(RUSTDOC_VARIABLE)?, rest);
            if let Some(setup) = setup.filter(|setup| rustdoc.takes_crates_from(&setup.target)) {
                rustdoc.use_runtime(&setup);
            }
            Some(Err(become_it(rustdoc.command())))
        }
        (AS_WRAPPER, [rustc, rest @ ..]) => Some(wrap(Invocation::new(rustc, rest), setup)),
        _ => None,
    }
}

fn become_it(mut command: Command) -> io::Error {
    let cause = command.exec();
    at(command.get_program().as_ref())(cause)
}

fn wrap(mut rustc: Invocation, setup: Option<Setup>) -> io::Result<ExitCode> {
    if env::var_os(RUNTIME_VARIABLE).is_some() {
        rustc.prepare_for_any_program();
        return Err(become_it(rustc.command()));
    }
    // Cargo also asks rustc questions, and a build script or a test may build something of its own.
    let Some(setup) = setup.filter(|setup| rustc.is_cargos_build_into(&setup.target)) else {
        let wrapper = env::var_os(WRAPPER_VARIABLE).filter(|wrapper| !wrapper.is_empty());
        return Err(become_it(wrapper.map_or(rustc.command(), |wrapper| rustc.command_under(&wrapper))));
    };
    rustc.use_runtime(&setup);
    let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
    let may_be_traced = rustc.is_for_program(&setup) && !OWN_PACKAGES.contains(&&*package);
    let plan = env::var_os(plan_variable(&package)).filter(|_| may_be_traced);
    let status = match plan {
        Some(plan) => attempts::compile(&rustc, &setup, &Plan::open(plan.as_ref())?)?,
        None => rustc.command().status()?,
    };
    if status.success() {
        depend_on_variables(&rustc.dep_info(), &[SETUP_VARIABLE, &plan_variable(&package)])?;
    }
    Ok(crate::drive::exit_code(status))
}

/// Cargo then builds the crate again when one of them changes, as if its code had read them.
fn depend_on_variables(dep_info: &Path, variables: &[&str]) -> io::Result<()> {
    let mut file = std::fs::File::options().append(true).open(dep_info).map_err(at(dep_info))?;
    for variable in variables {
        let value =
            env::var(variable).map(|value| format!("={}", value.replace('\\', r"\\").replace('\n', r"\n")));
        writeln!(file, "# env-dep:{variable}{}", value.unwrap_or_default())?;
    }
    Ok(())
}
