# shellcheck shell=bash disable=SC2154 # The variables come from tools.sh.
# One function for each step. Cargo locks a target folder, so the second lane builds in folders of its own.

outside_tools=${PERFMARK_CI_TOOLS:-$PWD/../shared/tools}
released=cdf41ba
# The tests of `cargo perfmark` build the recorder there. A command uses it only if it carries the same sources.
built_recorder="$PWD/target/tmp/cargo perfmark"
unoptimised=(--config profile.test.package.perfmark-runtime.opt-level=0)
less_optimised=(--config profile.test.package.perfmark-runtime.opt-level=1)

# The README's test command.
step_test() { cargo test --workspace --all-features; }

# Perfetto, speedscope, the browsers, Jaeger and promtool read what perfmark writes.
step_readers() {
  need_readers
  PERFETTO_QUERY=$outside_tools/perfetto-query JAEGER=$cache/jaeger/bin/jaeger-all-in-one \
    PROMTOOL=$cache/prometheus/usr/bin/promtool cargo test --workspace --all-features \
    --test={perfetto,viewer,allocations,other_readers,services,otlp} -- --ignored
}

step_arm() {
  need_debian "${emulator[@]}"
  need_cross_rust
  # Before GLib 2.76, QEMU can fork while an ending thread holds the lock of GLib's allocator, and the child hangs.
  G_SLICE=always-malloc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
    with_rust "$cross" timeout 900 cargo test "${less_optimised[@]}" --target "${targets[0]}" \
    -p perfmark -p perfmark-runtime --lib \
    --test={allocations,allocator,black_box,futures,hostile,lapping,losses,macros,properties,raw,settings} \
    --test={storms,stress,stuck,totals,trace_parent,triggers,wakers} -- --skip recursion_100_000_deep
}

step_windows() {
  need_debian "${wine[@]}"
  need_cross_rust
  with_rust "$cross" .ci/windows "${less_optimised[@]}" -p perfmark -p perfmark-runtime --lib \
    --test={futures,losses,macros,out_file,queries,raw,settings,totals}
}

run_examples() {
  for source in "$1"/*.rs; do
    "$2/debug/examples/$(basename "$source" .rs)" >/dev/null
  done
}

step_examples() {
  cargo build --profile test --workspace --all-features --examples
  run_examples examples target
}

# Whole builds: other editions and profiles, wasm, coverage, other crates' attributes.
step_builds() {
  need_cross_rust
  with_rust "$cross" cargo test "${unoptimised[@]}" -p ui-tests --no-default-features --test={builds,neighbours} -- --ignored
}

# Both in one build of perfmark.
build_benchmarks() {
  cargo build --release --manifest-path benches/Cargo.toml -p floors -p programs --bin instructions --bin programs
}

# `cargo perfmark` on a published program.
step_program() {
  cargo build --profile test --workspace --all-features --bins --tests
  build_benchmarks
  CARGO_TARGET_DIR=$built_recorder PATH=$PWD/target/debug:$PATH benches/target/release/programs pulldown-cmark
}

step_lint() {
  need_debian shellcheck
  need_node_modules
  for workspace in . benches fuzz; do
    cargo fmt --all --check --manifest-path "$workspace/Cargo.toml"
    # Nothing is linked, so the C++ of the benchmarks' peers is only preprocessed.
    CXXFLAGS=-E cargo clippy --workspace --all-targets --all-features --manifest-path "$workspace/Cargo.toml" \
      --target-dir target/checks -- -D warnings
  done
  RUSTDOCFLAGS="-D warnings" cargo doc --workspace --all-features --no-deps --target-dir target/checks
  shellcheck -x .ci/run .ci/windows .ci/*.sh
  npm run --silent --prefix perfmark-runtime/viewer check
}

# Without `record`, the attribute accepts the same programs.
step_unrecorded() {
  CARGO_TARGET_DIR=$PWD/target/checks cargo test "${unoptimised[@]}" -p ui-tests --no-default-features
}

# Each feature alone, and the veto.
step_features() {
  for feature in "" record json quiet-old-rustc tracing tower otlp cli; do
    cargo clippy -p perfmark --no-default-features --features "$feature" --target-dir target/checks -- -D warnings
  done
  cargo clippy -p ui-tests --no-default-features --target-dir target/checks -- -D warnings
  # Clippy gives its flags to all crates of the workspace, and so the others need no second build.
  cargo clippy -p perfmark --features tracing,tower,otlp --target-dir target/checks -- --cfg perfmark_off -D warnings
}

step_oldest() {
  need_oldest_rust
  with_rust "$oldest" cargo check -p perfmark -p ui-tests --all-features
  # A check evaluates no constant that only a function uses.
  with_rust "$oldest" cargo rustc -p perfmark-runtime --features record -- -Clink-dead-code
}

step_platforms() {
  need_cross_rust
  RUSTFLAGS="-D warnings" with_rust "$cross" cargo check -p perfmark --features tracing,tower \
    "${targets[@]/#/--target=}" --target-dir target/platforms
}

# Every function of two published crates is traced.
step_crates() {
  "$outside_tools/trace-everything" semver@1.0.28
  "$outside_tools/trace-everything" futures-lite@2.7.0
}

step_instructions() {
  need_debian valgrind
  build_benchmarks
  benches/target/release/instructions
}

# It does not follow re-exports, so it also gets the crate that has the types. Features that are new need no check.
step_api() {
  need_semver_checks
  PATH=$cache/semver/bin:$PATH CARGO_TARGET_DIR=$PWD/target/checks cargo semver-checks --baseline-rev "$released" \
    -p perfmark -p perfmark-runtime --release-type minor --only-explicit-features --features json,tracing
}

# The released commit's documented examples, against today's crates.
step_released() {
  local copy=target/released
  rm -rf "$copy" && mkdir -p "$copy"
  git archive "$released" README.md docs examples | tar -x -C "$copy"
  cp Cargo.lock "$copy/examples"
  sed -i -e 's|"../perfmark"|"../../../perfmark"|' -e 's/^edition.workspace = true/edition = "2024"/' \
    -e 's/^\[lints\]/[workspace]/' -e '/^workspace = true/d' "$copy/examples/Cargo.toml"
  cargo test --manifest-path "$copy/examples/Cargo.toml" --target-dir target/checks
  run_examples "$copy/examples" target/checks
}

install_and_use() {
  local root=$1 project=$1/project
  shift
  cargo install --debug --locked --features cli --root "$root" --target-dir target/checks "$@"
  cargo new --vcs none "$project"
  (
    cd "$project" || exit
    export PATH=$root/bin:$PATH CARGO_TARGET_DIR=$built_recorder
    rm -f "$CARGO_TARGET_DIR/perfmark/last.perfmark"
    cargo perfmark run
    perfmark summary "$CARGO_TARGET_DIR/perfmark/last.perfmark" | grep -w main
  )
}

# Both commands, from the packaged crates and from a git URL.
step_install() {
  local folder
  folder=$(mktemp -d)
  cargo package --allow-dirty --no-verify -p perfmark -p perfmark-macros -p perfmark-runtime --target-dir "$folder"
  for crate in "$folder"/package/*.crate; do tar -xf "$crate" -C "$folder"; done
  local patches=()
  for crate in perfmark-macros perfmark-runtime; do
    patches+=(--config "patch.crates-io.$crate.path='$(echo "$folder/$crate"-*)'")
  done
  install_and_use "$folder/packaged" --path "$folder"/perfmark-[0-9]* "${patches[@]}"
  install_and_use "$folder/git" --git "file://$PWD" perfmark
  rm -r "$folder"
}
