//! Whole builds with settings that one workspace cannot have at once. Each test writes small crates
//! and runs Cargo on them, which takes a minute or two in all.
#![cfg(target_os = "linux")]

mod common;

use common::*;
use std::fs;
use std::process::Command;

const LIBRARY: &str = r#"
    #![no_std]
    #![deny(warnings)]
    #[inline(never)]
    #[cfg_attr(feature = "traced", pm::traced(crate = pm, tag = "id", tags(%text), slow = "1ms", ret))]
    pub fn tagged(id: u64, text: &str, callback: fn(u64) -> u64) -> u64 {
        #[cfg(feature = "traced")]
        let _task = (pm::task!("inner", id), pm::event!("event", ?text), pm::link!(pm::link!()));
        callback(id) + text.len() as u64
    }
    #[cfg_attr(feature = "traced", pm::traced(crate = pm))]
    pub mod deep {
        #[inline(never)]
        pub fn plain(numbers: &[u32]) -> u32 { numbers.iter().sum() }
        pub async fn later(number: u8) -> u8 { core::future::ready(number).await + 1 }
    }
    pub fn poll(number: u8, context: &mut core::task::Context<'_>) -> bool {
        core::future::Future::poll(core::pin::pin!(deep::later(number)), context) == core::task::Poll::Ready(3)
    }
    pub fn lends_a_link(spawn: fn(&mut dyn FnMut())) {
        fn outlives<T: 'static>(value: T) -> T { value }
        #[cfg(feature = "traced")]
        spawn(&mut outlives(pm::linked!("job", || ())));
        #[cfg(not(feature = "traced"))]
        spawn(&mut outlives(|| ()));
    }
"#;

fn library(name: &str, edition: &str, source: &str) {
    let dependency = "pm = { package = 'perfmark', PERFMARK, default-features = false }";
    let manifest =
        format!("edition = '{edition}'\n[workspace]\n[features]\ntraced = []\n[dependencies]\n{dependency}");
    write(name, &manifest, "lib.rs", source);
}

#[test]
#[ignore = "slow"]
fn without_record_the_optimised_code_is_as_if_untraced() {
    library("same_code", "2024", &LIBRARY[..LIBRARY.find("pub fn lends_a_link").unwrap()]);
    let [bare, traced] = ["", "traced"].map(|feature| {
        let file = root().join(format!("same_code/{feature}code.s"));
        stdout(
            cargo("same_code", &format!("rustc --release --features={feature} -- -Ccodegen-units=1"))
                .arg(format!("--emit=asm={}", file.display())),
        );
        let assembly = fs::read_to_string(file).unwrap();
        let instructions = assembly.lines().filter(|line| line.starts_with('\t') && !line.starts_with("\t."));
        instructions.map(|line| line.split(".L").next().unwrap().to_owned()).collect::<Vec<_>>()
    });
    assert!(bare.len() > 20);
    assert_eq!(traced, bare);
}

#[test]
#[ignore = "slow"]
fn a_renamed_no_std_dependency_records_in_every_edition_and_profile() {
    let main = r#"fn main() {
        library::deep::plain(&[1]);
        library::tagged(1, "a", |id| id);
        library::poll(2, &mut std::task::Context::from_waker(std::task::Waker::noop()));
        library::lends_a_link(|job| job());
        print!("{}{}", perfmark::dump(), perfmark::sites().count());
    }"#;
    let expected = "plain\ntagged id=1 text=\"a\" ret=2\n  inner id=1 (from inner)\n    * event text=\"\\\"a\\\"\"\nlater\njob\n6";
    for (edition, profile) in [("2018", "dev"), ("2021", "split"), ("2024", "fat")] {
        let (library_name, name) = (format!("library{edition}"), format!("user{edition}"));
        library(&library_name, edition, LIBRARY);
        let more = format!(
            "library = {{ package = '{library_name}', path = '../{library_name}', features = ['traced'] }}
            [profile.split]\ninherits = 'release'\ncodegen-units = 256\n[profile.fat]\ninherits = 'release'\nlto = 'fat'
            # The sites are in the other crates, and optimising this one takes a minute.
            [profile.split.package.perfmark-runtime]\nopt-level = 0"
        );
        program(&name, &more, main);
        assert_eq!(stdout(&mut cargo(&name, &format!("run --profile {profile}"))), expected);
    }
}

#[test]
#[ignore = "slow"]
fn the_manuals_optional_dependency_builds_nothing_until_it_is_asked_for() {
    let (_, recipe) =
        include_str!("../../docs/libraries.md").split_once("## An optional dependency").unwrap();
    let block = |language: &str| {
        recipe.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
    };
    let dependency = block("toml").replace(r#"path = "CHECKOUT/perfmark""#, "PERFMARK");
    write("optional", &format!("edition = '2024'\n[workspace]\n{dependency}"), "lib.rs", block("rust"));
    assert_eq!(stdout(&mut cargo("optional", "tree")).lines().count(), 1);
    stdout(&mut cargo("optional", "rustc -- -Dwarnings"));

    let main = r#"fn main() { optional::parse("a b"); print!("{}", perfmark::dump()) }"#;
    program("opts_in", "optional = { path = '../optional', features = ['perfmark'] }", main);
    assert_eq!(stdout(&mut cargo("opts_in", "run")), "parse bytes=3 words=2\n");
}

#[test]
#[ignore = "slow"]
fn the_veto_keeps_programs_compiling_and_says_why_the_trace_is_empty() {
    program(
        "veto",
        "",
        "#[perfmark::traced] fn main() { perfmark::set_enabled(true); perfmark::event!(\"e\"); print!(\"{}\", perfmark::dump()) }",
    );
    let mut run = cargo("veto", "run");
    let printed = stdout(
        run.env("RUSTFLAGS", "--cfg perfmark_off").env("CARGO_TARGET_DIR", root().join("veto/target")),
    );
    assert!(printed.contains("--cfg perfmark_off") && printed.contains("the trace is empty"), "{printed}");
}

#[test]
#[ignore = "slow"]
fn without_json_inference_is_unharmed_and_pftrace_is_saved() {
    let main = r#"fn main() {
        assert_eq!(&[0_u8; 0][..], &[]);
        let trace = perfmark::dump();
        trace.save("t.pftrace").unwrap();
        print!("{trace}{}", trace.save("t.json").unwrap_err());
    }"#;
    program("no_json", "", main);
    let printed = stdout(&mut cargo("no_json", "run"));
    assert!(
        printed.contains("the program has no sites") && printed.contains("needs perfmark's `json` feature"),
        "{printed}"
    );
}

#[test]
#[ignore = "slow"]
fn a_panic_is_saved_under_panic_abort() {
    let main = r#"#[perfmark::traced] fn main() {
        match std::fs::read_dir("snapshots").into_iter().flatten().next() {
            Some(file) => print!("{}", perfmark::Trace::open(file.unwrap().path()).unwrap()),
            None => panic!("the end"),
        }
    }"#;
    program("aborts", "[profile.dev]\npanic = 'abort'", main);
    _ = fs::remove_dir_all(root().join("aborts/snapshots"));
    assert!(
        !cargo("aborts", "run").env("PERFMARK_SNAPSHOTS", "snapshots").output().unwrap().status.success()
    );
    assert!(
        stdout(&mut cargo("aborts", "run"))
            .ends_with("the end; it covers the whole call)\nmain [unfinished]\n")
    );
}

#[test]
#[ignore = "slow"]
fn a_cdylib_may_be_unloaded_and_has_a_recorder_of_its_own() {
    let manifest = "edition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[workspace]\n[dependencies]\nperfmark = { PERFMARK, RECORD_ONLY }";
    let plugin = r#"#[perfmark::traced] #[unsafe(no_mangle)] pub extern "C" fn work() -> usize { perfmark::dump().tasks().count() }"#;
    write("plugin", manifest, "lib.rs", plugin);
    stdout(&mut cargo("plugin", "build"));
    let host = r#"#[perfmark::traced] fn main() {
        for _ in 0..3 {
            std::thread::spawn(|| unsafe {
                let plugin = libc::dlopen(c"../target/debug/libplugin.so".as_ptr(), libc::RTLD_NOW);
                let work: extern "C" fn() -> usize = std::mem::transmute(libc::dlsym(plugin, c"work".as_ptr()));
                print!("{} ", work());
                assert_eq!(libc::dlclose(plugin), 0);
            }).join().unwrap();
        }
        print!("{}", perfmark::dump());
    }"#;
    program("host", "libc = '0.2'", host);
    assert_eq!(
        stdout(cargo("host", "run").env("PERFMARK_SNAPSHOTS", "snapshots")),
        "1 2 3 main [unfinished]\n"
    );
}

#[test]
#[ignore = "slow, and needs Node and the wasm32-unknown-unknown target"]
fn bare_wasm_records_without_a_clock_or_a_registry() {
    let manifest = "edition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[workspace]\n[dependencies]\nperfmark = { PERFMARK, RECORD_ONLY }";
    let source = r#"#[perfmark::traced] #[unsafe(no_mangle)] pub extern "C" fn tick() -> usize { perfmark::dump().named("tick").count() }"#;
    write("web", manifest, "lib.rs", source);
    stdout(&mut cargo("web", "build --target wasm32-unknown-unknown"));
    let script = "const { tick } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(0))).exports; console.log(`${tick()} ${tick()}`)";
    let module = fs::File::open(root().join("target/wasm32-unknown-unknown/debug/web.wasm")).unwrap();
    assert_eq!(stdout(Command::new("node").args(["-e", script]).stdin(module)), "1 2\n");
}

#[test]
#[ignore = "slow, and needs llvm-profdata and llvm-cov of rustc's LLVM version"]
fn line_coverage_equals_an_untraced_twins() {
    let twins = [("bare", ""), ("plain", "#[perfmark::traced]"), ("with_ret", "#[perfmark::traced(ret)]")]
        .map(|(name, attribute)| {
            let body = "(x: i8) -> i8 {\nif x == 0 {\nreturn 0;\n}\nif x < 0 {\n-1\n} else {\n1\n}\n}";
            format!("{attribute} fn {name}{body}\n{attribute} async fn {name}_async{body}\n")
        });
    let calls =
        "bare(1); plain(1); with_ret(1); poll(bare_async(1)); poll(plain_async(1)); poll(with_ret_async(1));";
    let poll = "fn poll(future: impl Future) { _ = std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) }";
    program("covered", "", &format!("{}fn main() {{ {calls} }} {poll}", twins.concat()));
    stdout(&mut cargo("covered", "rustc -- -Cinstrument-coverage"));
    let run = |program: &str, arguments: &str| {
        let mut command = Command::new(program);
        stdout(
            command
                .args(arguments.split(' '))
                .current_dir(root().join("covered"))
                .env("LLVM_PROFILE_FILE", "run.profraw"),
        )
    };
    run(root().join("target/debug/covered").to_str().unwrap(), "once");
    run("llvm-profdata", "merge run.profraw -o run.profdata");
    let report = run(
        "llvm-cov",
        "show ../target/debug/covered -instr-profile run.profdata -show-instantiations=false src/main.rs",
    );
    let ran: Vec<&str> = report.lines().filter_map(|line| line.split('|').nth(1)).map(str::trim).collect();
    let [bare, plain, with_ret] = [0, 1, 2].map(|twin| {
        ran[twin * 20..][..20].iter().map(|&count| (count == "0", count.is_empty())).collect::<Vec<_>>()
    });
    assert_eq!(bare.iter().filter(|line| line.0).count(), 4, "{report}");
    assert!(plain == bare && with_ret == bare, "{report}");
}

#[test]
#[ignore = "slow"]
fn a_build_for_miri_reads_the_os_clock() {
    let main = r#"#[perfmark::traced] fn main() {
        let mut bytes = Vec::new();
        perfmark::dump().write(perfmark::Format::Pftrace, &mut bytes).unwrap();
        print!("{}", String::from_utf8_lossy(&bytes));
    }"#;
    program("for_miri", "", main);
    let mut run = cargo("for_miri", "run");
    run.env("RUSTFLAGS", "--cfg miri").env("CARGO_TARGET_DIR", root().join("for_miri/target"));
    assert!(stdout(&mut run).contains("clock: OS"));
}
