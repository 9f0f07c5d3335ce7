//! The programs, and the work that each is given.

use crate::project::{ROOT, files_under, folder, stdout, write};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub struct Program {
    pub package: &'static str,
    pub version: &'static str,
    pub executable: &'static str,
    /// One that its profile must have.
    pub function: &'static str,
    /// Adds its arguments to a command, and runs that.
    pub run: fn(&mut Command) -> Outcome,
}

pub struct Outcome {
    pub time: Duration,
    /// It is the same in every run.
    pub result: u64,
}

pub const PROGRAMS: [Program; 3] = [
    Program {
        package: "pulldown-cmark",
        version: "0.13.0",
        executable: "pulldown-cmark",
        function: "HtmlWriter::run",
        run: render_markdown,
    },
    Program {
        package: "tokei",
        version: "12.1.2",
        executable: "tokei",
        function: "LanguageType::parse",
        run: count_lines,
    },
    Program {
        package: "mini-redis",
        version: "0.4.1",
        executable: "mini-redis-server",
        function: "Handler::run",
        run: serve_clients,
    },
];

/// Its output goes to a file, since it would wait for a pipe's reader.
fn timed(command: &mut Command) -> Outcome {
    let path = folder().join("output");
    command.stdout(File::create(&path).expect("a writable folder"));
    let start = Instant::now();
    stdout(command);
    let time = start.elapsed();
    Outcome { time, result: std::fs::read(path).expect("the output").into_iter().map(u64::from).sum() }
}

/// This project's manual, 400 times over.
fn render_markdown(command: &mut Command) -> Outcome {
    let input = folder().join("input.md");
    if !input.exists() {
        let pages = files_under(&Path::new(ROOT).join("docs")).into_iter();
        let pages = pages.filter(|(path, _)| path.extension().is_some_and(|end| end == "md"));
        write(&input, &pages.flat_map(|(_, bytes)| bytes).collect::<Vec<u8>>().repeat(400));
    }
    timed(command.arg(input))
}

/// The runtime's sources, 60 times over, on all cores.
fn count_lines(command: &mut Command) -> Outcome {
    let input = folder().join("sources");
    if !input.exists() {
        for (path, bytes) in files_under(&Path::new(ROOT).join("perfmark-runtime/src")) {
            (0..60).for_each(|copy| write(&input.join(copy.to_string()).join(&path), &bytes));
        }
    }
    timed(command.arg(input))
}

/// Four clients on loopback set and get keys. The time is theirs, and Ctrl-C then ends the server. They have a core
/// to themselves, or each reply would preempt the server in the function that writes it.
fn serve_clients(command: &mut Command) -> Outcome {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a free port");
    command.args(["--port", &address.port().to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
    let all_cores = sched_getaffinity(None).expect("Linux");
    let (mut server_cores, mut client_core) = (all_cores, CpuSet::new());
    let first = (0..CpuSet::MAX_CPU).find(|&core| all_cores.is_set(core)).expect("a core");
    server_cores.unset(first);
    client_core.set(first);

    start_next_on(&server_cores);
    let mut server = command.process_group(0).spawn().expect("the program starts");
    start_next_on(&client_core);
    // `cargo perfmark` builds first.
    while TcpStream::connect(address).is_err() {
        assert!(server.try_wait().expect("a child").is_none(), "the server has ended");
        std::thread::sleep(Duration::from_millis(20));
    }
    let start = Instant::now();
    let clients = [(); 4]
        .map(|()| std::thread::spawn(move || client(TcpStream::connect(address).expect("the server"))));
    let result = clients.into_iter().map(|client| client.join().expect("right replies")).sum();
    let time = start.elapsed();
    start_next_on(&all_cores);
    stdout(Command::new("sh").args(["-c", &format!("kill -INT -{}", server.id())]));
    server.wait().expect("a child");
    Outcome { time, result }
}

/// New threads and processes get the cores of the thread that starts them.
fn start_next_on(cores: &CpuSet) {
    sched_setaffinity(None, cores).expect("at least two cores");
}

/// Gives the number of its requests.
fn client(mut stream: TcpStream) -> u64 {
    const PAIRS: u64 = 10_000;
    stream.set_nodelay(true).expect("a socket");
    let mut ask = |request: String, expected: &[u8]| {
        let mut reply = vec![0; expected.len()];
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_exact(&mut reply)).expect("a reply");
        assert_eq!(reply, expected);
    };
    for key in 0..PAIRS {
        ask(format!("*3\r\n$3\r\nSET\r\n$6\r\n{key:06}\r\n$5\r\nvalue\r\n"), b"+OK\r\n");
        ask(format!("*2\r\n$3\r\nGET\r\n$6\r\n{key:06}\r\n"), b"$5\r\nvalue\r\n");
    }
    2 * PAIRS
}
