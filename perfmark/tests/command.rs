//! The `perfmark` command.
#![cfg(feature = "cli")]

mod common;

use common::*;
use perfmark::{Trace, task};
use std::process::{Command, Output, Stdio};

fn perfmark(arguments: &str) -> Command {
    let mut command = command(env!("CARGO_BIN_EXE_perfmark"));
    command.args(arguments.split(' '));
    command
}

fn stdout(arguments: &str) -> String {
    let Output { status, stdout, stderr } = perfmark(arguments).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn record_two_processes() {
    for _ in 0..2 {
        isolated(&[("PERFMARK_OUT", "runs/{pid}.perfmark")], || {
            leaves(2);
            std::thread::sleep(ms(300));
            std::mem::forget(task!("open", sub: "\u{1b}[2J", text = "\u{1b}]0;x\u{7}\u{9b}", big = u64::MAX));
        });
    }
}

#[test]
fn several_processes_land_on_one_timeline() {
    record_two_processes();
    stdout("export runs -o all.perfmark");
    let all = Trace::open(folder().join("all.perfmark")).unwrap();
    let starts: Vec<_> = all.named("open").map(|task| task.start()).collect();
    assert!(all.threads().count() == 2 && starts[0].abs_diff(starts[1]) >= ms(300));

    stdout("export all.perfmark --last 250ms -o last.perfmark");
    assert_eq!(Trace::open(folder().join("last.perfmark")).unwrap().tasks().count(), 1);
    for format in ["json", "json.gz", "pftrace", "html", "folded"] {
        stdout(&format!("export runs -o out.{format}"));
        assert!(folder().join(format!("out.{format}")).metadata().unwrap().len() > 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn view_writes_where_it_is_told_or_where_a_confined_browser_can_read() {
    use std::os::unix::fs::PermissionsExt;
    record_two_processes();
    let opener = folder().join("xdg-open");
    std::fs::write(&opener, "#!/bin/sh\necho \"$1\" > opened").unwrap();
    std::fs::set_permissions(&opener, std::fs::Permissions::from_mode(0o755)).unwrap();
    for name in ["runs.html", "runs-2.html"] {
        let printed =
            perfmark("view runs").env("HOME", folder()).env("PATH", folder()).output().unwrap().stdout;
        let page = folder().join("perfmark").join(name);
        assert_eq!(String::from_utf8_lossy(&printed).trim_end(), page.to_str().unwrap());
        assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        eventually(|| std::fs::read(folder().join("opened")).ok().filter(|opened| *opened == printed));
    }
    assert_eq!(stdout("view runs --no-open -o mine.html"), "mine.html\n");
    assert_has(&std::fs::read_to_string(folder().join("mine.html")).unwrap(), "<!doctype html>");
    assert_has(
        &String::from_utf8_lossy(&perfmark("view runs -o a.json").output().unwrap().stderr),
        "ends in .html",
    );
}

#[test]
fn reports_are_right_and_cannot_steer_the_terminal() {
    record_two_processes();
    let [table, json, stacks] = ["summary runs", "summary runs --json", "stacks runs"].map(stdout);
    for text in [&table, &json, &stacks] {
        assert!(!text.chars().any(|letter| letter.is_control() && letter != '\n'), "{text:?}");
    }
    assert_has(&table, "p99");
    assert_eq!(stacks.matches("open.\\u{1b}[2J").count(), 2, "{stacks}");
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let site =
        |name: &str| json["sites"].as_array().unwrap().iter().find(|site| site["name"] == name).unwrap();
    assert_eq!(
        (&site("leaf")["calls"], &site("open")["slowest"]["tags"]["big"]),
        (&4.into(), &u64::MAX.to_string().into())
    );
}

#[test]
fn errors_go_to_stderr_and_name_the_cause() {
    std::fs::write(folder().join("text.json"), "{}").unwrap();
    for (arguments, cause) in [
        ("summary absent.perfmark", "absent.perfmark"),
        ("summary .", "no .perfmark file"),
        ("stacks text.json", "not a .perfmark file"),
        ("export absent.perfmark -o out.txt", "names no format"),
        ("summary . --last 5", "such as 2s"),
    ] {
        let output = perfmark(arguments).output().unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        assert_has(&String::from_utf8_lossy(&output.stderr), cause);
    }
    assert_has(&stdout("--help"), "Examples:");
}

#[test]
fn a_closed_pipe_is_no_error() {
    leaf();
    mine().save(folder().join("t.perfmark")).unwrap();
    let (_, closed) = std::io::pipe().unwrap();
    let output = perfmark("summary t.perfmark").stdout(closed).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}
