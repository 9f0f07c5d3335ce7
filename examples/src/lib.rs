//! Compiles and runs the Rust in the README and in `docs`.
