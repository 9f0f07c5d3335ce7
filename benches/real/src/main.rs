//! perfmark on whole crates: `regex-syntax` with every function traced, a small library, a program with 10,000 sites,
//! and the Tokio example. It generates crates under `target` and builds them, which takes minutes. Name groups as
//! arguments to run only those.

mod annotate;
mod project;

use floors::turns::percentile;
use project::{Project, ROOT};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const SITES: u32 = 10_000;

fn median<const N: usize>(runs: usize, mut measure: impl FnMut() -> [f64; N]) -> [f64; N] {
    let samples: Vec<[f64; N]> = (0..runs).map(|_| measure()).collect();
    std::array::from_fn(|which| {
        percentile(&mut samples.iter().map(|run| run[which]).collect::<Vec<_>>(), 50.0)
    })
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn perfmark() -> String {
    format!("perfmark = {{ path = '{ROOT}/perfmark' }}")
}

fn regex_syntax() {
    let source =
        Project::new("fetch", "regex-syntax = '=0.8.12'").with("lib.rs", "").source_of("regex-syntax");
    let variants = [
        ("untouched", "", String::new()),
        ("perfmark", "#[perfmark::traced]", perfmark()),
        ("fastrace", "#[fastrace::trace]", "fastrace = { version = '0.7', features = ['enable'] }".into()),
        ("tracing", "#[tracing::instrument(skip_all)]", "tracing = '0.1'".into()),
    ];
    let copies = variants.map(|(name, attribute, dependency)| {
        let copy = Project::new(
            &format!("regex-{name}"),
            &format!("{dependency}\n[features]\ndefault = ['std']\nstd = []"),
        );
        annotate::copy(&source.join("src"), &copy, attribute);
        copy.cargo("build");
        (name, copy, Vec::new())
    });
    let mut copies = Vec::from(copies);
    for _ in 0..7 {
        for (_, copy, times) in &mut copies {
            copy.touch("lib.rs");
            times.push(seconds(|| _ = copy.cargo("build")));
        }
    }
    let mut ratios: Vec<f64> =
        copies[1].2.iter().zip(&copies[2].2).map(|(ours, theirs)| ours / theirs).collect();
    for (name, _, times) in &mut copies {
        println!("debug build of regex-syntax, {name}: {:.2} s", percentile(times, 50.0));
    }
    println!("perfmark's over fastrace's, turn by turn: {:.2}, at most 1", percentile(&mut ratios, 50.0));
    let others = ["untouched", "perfmark"]
        .map(|name| format!("regex-{name} = {{ path = '../regex-{name}' }}"))
        .join("\n");
    let dependencies = format!("{}\n{others}\nfloors = {{ path = '{ROOT}/benches/floors' }}", perfmark());
    print!(
        "{}",
        Project::new("parse", &dependencies)
            .with("main.rs", include_str!("../parse.rs"))
            .cargo("run --release")
    );
}

/// With one job at a time, so that the time on the clock is CPU time.
fn small_library() {
    let function = "pub fn double(id: u32) -> u32 { 2 * id }";
    let light = format!("perfmark = {{ path = '{ROOT}/perfmark', default-features = false");
    let variants = [
        ("untouched", String::new(), ""),
        (
            "optional",
            format!("{light}, optional = true }}"),
            "#[cfg_attr(feature = \"perfmark\", perfmark::traced)]",
        ),
        ("light", format!("{light} }}"), "#[perfmark::traced]"),
        ("recording", perfmark(), "#[perfmark::traced]"),
        ("tracing", "tracing = '0.1'".into(), "#[tracing::instrument]"),
    ];
    for (name, dependency, attribute) in variants {
        let library = Project::new(&format!("small-{name}"), &dependency)
            .with("lib.rs", &format!("{attribute} {function}"));
        library.cargo("fetch");
        let [took] = median(3, || {
            library.cargo("clean --target-dir=target");
            [seconds(|| _ = library.cargo("build --jobs=1 --target-dir=target"))]
        });
        println!("clean debug build of a small library, {name}: {took:.2} s");
    }
}

/// The bytes of machine code, and of the whole loaded image.
fn sizes(program: &Path) -> [f64; 2] {
    let table = stdout(Command::new("size").arg("-A").arg(program));
    let sections = table.lines().filter_map(|line| {
        let [name, bytes, address] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some((name, bytes.parse::<f64>().ok().filter(|_| address != "0")?))
    });
    sections.fold([0.0; 2], |[code, all], (name, bytes)| {
        [if name.starts_with(".text") { code + bytes } else { code }, all + bytes]
    })
}

fn many_sites() {
    let programs = [("bare", ""), ("traced", "#[perfmark::traced]")].map(|(name, attribute)| {
        let functions: String = (0..SITES).map(|n| format!("{attribute} fn f{n}() {{ std::hint::black_box({n}); }}\n")).collect();
        let names: String = (0..SITES).map(|n| format!("f{n},")).collect();
        let main = format!("static ALL: &[fn()] = &[{names}]; fn main() {{ let _task = perfmark::task!(\"main\"); std::hint::black_box(ALL)[0](); }}");
        let project = Project::new(&format!("sites-{name}"), &perfmark()).with("main.rs", &(functions + &main));
        project.cargo("build --release");
        project.program()
    });
    let [bare, traced] =
        median(300, || programs.each_ref().map(|program| seconds(|| _ = stdout(&mut Command::new(program)))));
    println!(
        "start-up and first mark with {SITES} sites: {:.2} ms more than with one",
        (traced - bare) * 1e3
    );
    let [bare, traced] = programs.each_ref().map(|program| sizes(program));
    let [code, all] = [0, 1].map(|which| (traced[which] - bare[which]) / f64::from(SITES));
    println!("a traced function: {code:.0} bytes of code, {all:.0} with its data and tables");
}

fn service() {
    stdout(Command::new("cargo").args(["build", "--release", "--example", "service"]).current_dir(ROOT));
    let throughput = |(variable, value): (&str, &str)| {
        let mut run = Command::new(format!("{ROOT}/target/release/examples/service"));
        let report =
            stdout(run.arg("100000").arg(project::folder().join("service.perfmark")).env(variable, value));
        report.split(' ').next().and_then(|number| number.parse().ok()).expect("requests a second")
    };
    let settings = [("PERFMARK", "off"), ("PERFMARK", "on"), ("PERFMARK_CAUSES", "on")];
    let [off, on, with_causes] = median(15, || settings.map(throughput));
    println!(
        "the Tokio example: {off:.0} requests a second switched off, {on:.0} recording ({:.3}), \
         {with_causes:.0} with causes ({:.3})",
        on / off,
        with_causes / off
    );
}

fn main() {
    let groups: [(&str, fn()); 4] = [
        ("regex-syntax", regex_syntax),
        ("library", small_library),
        ("sites", many_sites),
        ("service", service),
    ];
    let (names, known) = (std::env::args().skip(1).collect::<Vec<String>>(), groups.map(|(name, _)| name));
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "the groups are {known:?}");
    for (name, run) in groups {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}
