//! Compiles `preload/clock.rs`, the library that shifts a node's clock, for the crate to carry.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=preload/clock.rs");
    let variable = |name| env::var(name).expect("Cargo sets it");
    let library = format!("{}/clock.so", variable("OUT_DIR"));
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        return std::fs::write(library, []).expect("the folder is ours");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "-Copt-level=2",
        "-Cpanic=abort",
        "-Cstrip=symbols",
        "-Dwarnings",
    ]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.args(["--target", &variable("TARGET"), "-o", &library, "preload/clock.rs"]).status();
    assert!(status.expect("Cargo has just run it").success(), "preload/clock.rs does not compile");
}
