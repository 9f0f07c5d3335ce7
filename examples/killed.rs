//! A child process deadlocks and is killed. Its black box tells what each thread was inside. Unix only.
//!
//!     cargo run --example killed

use perfmark::{Trace, task, traced};
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Barrier, Mutex};

static ACCOUNTS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
static BOTH_HOLD_ONE: Barrier = Barrier::new(2);

#[traced(tag = "from", tag = "to")]
fn transfer(from: usize, to: usize) {
    let _first = ACCOUNTS[from].lock();
    BOTH_HOLD_ONE.wait();
    let _waiting = task!("lock", account = to);
    println!("waiting");
    let _second = ACCOUNTS[to].lock();
}

fn main() -> Result<(), Box<dyn Error>> {
    let program = std::env::current_exe()?;
    if std::env::args().any(|argument| argument == "child") {
        std::thread::Builder::new().name("other".into()).spawn(|| transfer(1, 0))?;
        transfer(0, 1);
    }
    let folder = program.with_file_name("black-boxes");
    let mut child = Command::new(&program)
        .arg("child")
        .env("PERFMARK_BLACKBOX", &folder)
        .stdout(Stdio::piped())
        .spawn()?;
    BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().take(2).for_each(drop);
    child.kill()?;
    child.wait()?;

    let newest =
        folder.read_dir()?.filter_map(|entry| Some(entry.ok()?.path())).max().ok_or("no black box")?;
    println!("{}\n{}", newest.display(), Trace::open(&newest)?.stacks());
    Ok(())
}
