//! Compiles and runs the Rust in the README and in `docs`.

macro_rules! pages {
    ($($name:ident: $file:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $file))]
            mod $name {}
        )*

        #[test]
        fn every_page_is_listed() {
            for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap() {
                let file = format!("docs/{}", page.unwrap().file_name().display());
                assert!(!file.ends_with(".md") || [$($file),*].contains(&&*file), "{file} is not tested");
            }
        }
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    attribute: "docs/attribute.md",
    file_format: "docs/file-format.md",
    flight_recorder: "docs/flight-recorder.md",
    libraries: "docs/libraries.md",
    performance: "docs/performance.md",
    production: "docs/production.md",
    profiling: "docs/profiling.md",
    raw: "docs/raw.md",
    recording: "docs/recording.md",
    services: "docs/services.md",
    switching: "docs/switching.md",
    testing: "docs/testing.md",
    traces: "docs/traces.md",
    whole_runs: "docs/whole-runs.md",
    why: "docs/why.md",
}
