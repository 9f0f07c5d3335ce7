//! Compiling a crate with as many of its functions traced as will compile.

use super::invocation::Invocation;
use super::shadow::Shadow;
use crate::plan::{Plan, Setup};
use crate::say;
use crate::source::{Additions, Function, Sources, tidy};
use serde_json::Value as Json;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};

/// Each may uncover errors of a later pass.
const MOST_ATTEMPTS: usize = 12;

pub fn compile(untouched: &Invocation, setup: &Setup, plan: &Plan) -> io::Result<ExitStatus> {
    let folder = std::env::current_dir()?;
    let sources = untouched.root().and_then(|root| Sources::of_crate(&folder.join(root)));
    let why_not = match (untouched.with_perfmark(setup), &sources) {
        (None, _) => "it does not depend on the perfmark that the workspace uses".to_owned(),
        (_, None) => "its root file could not be read".to_owned(),
        (Some(rustc), Some(sources)) => {
            let adds_allocator = plan.counts_allocations && rustc.is_executable();
            let mut job =
                Job { rustc, setup, plan, sources, folder, failing: BTreeSet::new(), adds_allocator };
            match job.compile()? {
                Ok(status) => return Ok(status),
                Err(first_error) => format!("it does not compile when traced: {first_error}"),
            }
        }
    };
    // If this fails too, the errors are the user's own.
    let status = untouched.command().status()?;
    if status.success() {
        say(&format!("the crate {} is left out, since {why_not}", untouched.crate_name()));
    }
    Ok(status)
}

struct Job<'a> {
    rustc: Invocation,
    setup: &'a Setup,
    plan: &'a Plan,
    sources: &'a Sources,
    /// The working folder.
    folder: PathBuf,
    /// The keys of the functions that do not compile when traced.
    failing: BTreeSet<&'a str>,
    adds_allocator: bool,
}

impl<'a> Job<'a> {
    /// Gives the first error if nothing helps.
    fn compile(&mut self) -> io::Result<Result<ExitStatus, String>> {
        let mut first_error = None;
        for _ in 0..MOST_ATTEMPTS {
            let output = self.attempt()?;
            if output.status.success() {
                io::stdout().write_all(&output.stdout)?;
                io::stderr().write_all(&output.stderr)?;
                self.say_what_is_left_out();
                return Ok(Ok(output.status));
            }
            let errors = errors_in(&output.stderr);
            first_error =
                first_error.or(errors.first().and_then(|error| Some(error["message"].as_str()?.to_owned())));
            if !self.learn_from(&errors) {
                break;
            }
        }
        Ok(Err(first_error.unwrap_or_else(|| "rustc gave no reason".to_owned())))
    }

    fn traces(&self, function: &Function) -> bool {
        !self.plan.too_small.contains(&function.key) && !self.failing.contains(&*function.key)
    }

    fn attempt(&self) -> io::Result<Output> {
        let additions = Additions {
            traces: &|function| self.traces(function),
            counts_allocations: self.plan.counts_allocations,
            adds_allocator: self.adds_allocator,
        };
        // The same place each time, for the sake of incremental builds.
        let place = self.setup.target.join("shadows").join(self.rustc.unit_name());
        let shadow = Shadow::new(&place, &self.sources.copies(&additions), &self.folder)?;
        let mut rustc = self.rustc.clone();
        if let Some(root) = rustc.root().filter(|root| root.is_absolute()) {
            rustc.set_root(shadow.path_of(root));
        }
        rustc.ignore_lints();
        rustc.push(&[&format!("--remap-path-prefix={}=/", shadow.root().display())]);
        let output = rustc.command().current_dir(shadow.path_of(&self.folder)).output()?;
        if output.status.success() {
            shadow.restore_paths_in(&rustc.dep_info())?;
        }
        Ok(output)
    }

    /// Returns whether another attempt would be any different.
    fn learn_from(&mut self, errors: &[Json]) -> bool {
        let is_about_allocator =
            |error: &Json| error["message"].as_str().is_some_and(|text| text.contains("global allocator"));
        if self.adds_allocator && errors.iter().any(is_about_allocator) {
            self.adds_allocator = false;
            return true;
        }
        // A macro that fails swallows its function, whose callers then fail too. Its own error has no code.
        let of_macros = errors.iter().filter(|error| error["code"].is_null());
        let mut blamed: Vec<&Function> = of_macros.filter_map(|error| self.function_behind(error)).collect();
        if blamed.is_empty() {
            blamed.extend(errors.iter().filter_map(|error| self.function_behind(error)));
        }
        if blamed.is_empty() {
            // A future's type leaks out of its function, so its errors can be anywhere.
            blamed.extend(
                self.sources.functions().filter(|function| function.may_be_future && self.traces(function)),
            );
        }
        self.failing.extend(blamed.iter().map(|function| &*function.key));
        !blamed.is_empty()
    }

    /// The innermost traced function at the first of the error's places that has one.
    fn function_behind(&self, error: &Json) -> Option<&'a Function> {
        let spans = |diagnostic: &Json| diagnostic["spans"].as_array().cloned().unwrap_or_default();
        let mut own = spans(error);
        own.sort_by_key(|span| span["is_primary"] != true);
        let of_notes = error["children"].as_array().into_iter().flatten().flat_map(spans);
        own.into_iter().chain(of_notes).find_map(|span| {
            let outwards = std::iter::successors(Some(&span), |span| span["expansion"].get("span"));
            outwards
                .filter_map(|span| {
                    self.function_at(span["file_name"].as_str()?, span["line_start"].as_u64()?)
                })
                .next()
        })
    }

    fn function_at(&self, file: &str, line: u64) -> Option<&'a Function> {
        let path = tidy(&self.folder.join(file));
        let functions = &self.sources.files.iter().find(|file| file.path == path)?.items.functions;
        functions.iter().rfind(|function| function.lines.contains(&(line as usize)) && self.traces(function))
    }

    /// Cargo keeps what rustc prints, and repeats it whenever it finds the crate up to date.
    fn say_what_is_left_out(&self) {
        let short = |path: &Path| path.strip_prefix(&self.folder).unwrap_or(path).display().to_string();
        for file in &self.sources.files {
            let name = short(&file.path);
            for function in
                file.items.functions.iter().filter(|function| self.failing.contains(&*function.key))
            {
                let Function { title, line, .. } = function;
                say(&format!(
                    "{title} ({name}:{line}) is left out, since its crate does not compile with it traced"
                ));
            }
            if file.items.is_unreadable {
                say(&format!("{name} is left out, since it has syntax that perfmark does not know"));
            }
            if self.sources.quoted.contains(&file.path) {
                say(&format!("{name} is left out, since its crate also reads it as text"));
            }
        }
    }
}

fn errors_in(stderr: &[u8]) -> Vec<Json> {
    let messages =
        stderr.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Json>(line).ok());
    messages.filter(|message| message["level"] == "error").collect()
}
