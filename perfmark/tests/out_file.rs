//! `PERFMARK_OUT` wherever a program may find itself: among others, elsewhere, or with few rights.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use perfmark::{Trace, task};
use std::env;

const OUT: (&str, &str) = ("PERFMARK_OUT", "out/run.perfmark");

/// Each file's name, with this program's as `EXE`, and its tasks.
fn saved() -> Vec<String> {
    let program = env::current_exe().unwrap().file_stem().unwrap().to_str().unwrap().to_owned();
    let describe = |file: std::path::PathBuf| {
        let name = file.file_name().unwrap().to_str().unwrap().replace(&program, "EXE");
        format!("{name}: {}", Trace::open(file).unwrap().to_string().trim())
    };
    files_in("out").into_iter().map(describe).collect()
}

/// Runs this process's command again, and passes on what that says.
fn start_myself(variable: &str) {
    let mut again = command(env::current_exe().unwrap());
    again.args(env::args_os().skip(1)).current_dir(env::current_dir().unwrap()).env(variable, "");
    eprint!("{}", succeeds(&mut again));
}

#[test]
fn exit_saves_under_the_programs_name_where_the_program_was_started() {
    isolated(&[("PERFMARK_OUT", "out/{exe}.perfmark")], || {
        env::set_current_dir(env::temp_dir()).unwrap();
        leaf();
    });
    assert_eq!(saved(), ["EXE.perfmark: leaf"]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator stands in for the program")]
fn a_program_that_starts_itself_loses_no_file_and_a_rerun_overwrites() {
    let run = || {
        if env::var_os("INNER").is_some() {
            return leaf();
        }
        let _task = task!("outer");
        (0..2).for_each(|_| start_myself("INNER"));
    };
    // Only Linux tells that this process, which is the same program, lacks the variable.
    for _ in 0..if cfg!(target_os = "linux") { 2 } else { 1 } {
        assert_eq!(isolated(&[OUT], run).matches("is for another process of this run").count(), 2);
        assert_eq!(saved(), ["run.EXE-2.perfmark: outer", "run.EXE.perfmark: leaf", "run.perfmark: leaf"]);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn processes_of_one_cargo_run_all_keep_their_files_and_those_of_a_shell_overwrite() {
    let test = child(leaf);
    for (parent, files) in [("shell", 1), ("cargo", 8), ("cargo", 8)] {
        // A shell under that name stands in for Cargo.
        _ = std::os::unix::fs::symlink("/bin/sh", folder().join(parent));
        let mut run = command(folder().join(parent));
        run.args(["-c", r#"for _ in 1 2 3 4 5 6 7 8; do "$@" & done; wait"#, "sh"]);
        run.arg(test.get_program()).args(test.get_args()).envs([OUT]);
        run.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?))));
        assert_eq!(succeeds(&mut run).lines().count(), files - 1);
        assert_eq!(saved().len(), files);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_daemon_saves_the_file_and_a_forked_worker_a_sibling() {
    isolated(&[OUT], || {
        drop(task!("before"));
        if unsafe { libc::fork() } == 0 {
            return drop(task!("worker"));
        }
        let launcher = std::process::id();
        unsafe { (libc::wait(std::ptr::null_mut()), libc::daemon(0, 1)) };
        eventually(|| (std::os::unix::process::parent_id() != launcher).then_some(()));
        drop(task!("daemon"));
    });
    assert_eq!(saved(), ["run.EXE.perfmark: worker", "run.perfmark: daemon"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_writable_file_in_a_folder_that_is_not_is_written_in_place() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;
    // The folders above this test's own may be closed to the user that the child becomes.
    let closed = env::temp_dir().join(format!("perfmark-closed-{}", std::process::id()));
    // Only for this thread: libc would signal the main one, on a stack that `exit` frees under it.
    let mut run = child(|| (unsafe { libc::syscall(libc::SYS_setuid, 65534) }, leaf()).1);
    let file = closed.join("run.perfmark");
    fs::create_dir(&closed).and_then(|()| fs::write(&file, vec![b'x'; 1 << 20])).unwrap();
    let allow = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    allow(&file, 0o666);
    allow(&closed, 0o555);
    let stderr = succeeds(run.env("PERFMARK_OUT", &file));
    let trace = Trace::open(&file);
    allow(&closed, 0o755);
    fs::remove_dir_all(&closed).unwrap();
    assert_eq!((trace.unwrap().to_string(), stderr), ("leaf\n".to_owned(), String::new()));
}
