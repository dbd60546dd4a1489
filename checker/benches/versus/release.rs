//! Builds the checker of the last release, as a program that reads and checks files as this one does.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const COMMIT: &str = "c08415a";

const MANIFEST: &str = r#"
[package]
name = "released"
version = "0.0.0"
edition = "2024"

[dependencies]
checker.workspace = true
mimalloc.workspace = true
"#;

const MAIN: &str = r#"
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let args: Vec<String> = std::env::args().collect();
    for file in &args[2..] {
        let history = checker::History::read(file, None).unwrap();
        let report = checker::check(&history, args[1].parse().unwrap(), &Default::default()).unwrap();
        println!("{}", report.verdict);
        if args.len() == 3 {
            std::mem::forget(history);
        }
    }
    print!("{}", std::fs::read_to_string("/proc/self/status").unwrap_or_default());
}
"#;

/// `None` outside a clone that has the commit.
pub fn build() -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(COMMIT);
    let program = root.join("target/release/released");
    if program.exists() {
        return Some(program);
    }
    let succeeds = |command: &mut Command| command.status().ok().filter(|status| status.success());
    std::fs::create_dir_all(root.join("released/src")).unwrap();
    let archive = root.join("source.tar");
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent()?;
    succeeds(Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive).current_dir(repository))?;
    succeeds(Command::new("tar").arg("-xf").arg(&archive).current_dir(&root))?;
    let workspace = std::fs::read_to_string(root.join("Cargo.toml")).unwrap();
    std::fs::write(root.join("Cargo.toml"), workspace.replace("members = [", r#"members = ["released", "#)).unwrap();
    std::fs::write(root.join("released/Cargo.toml"), MANIFEST).unwrap();
    std::fs::write(root.join("released/src/main.rs"), MAIN).unwrap();
    let build = ["build", "--quiet", "--release", "--package", "released", "--target-dir", "target"];
    succeeds(Command::new(env!("CARGO")).args(build).current_dir(&root))?;
    Some(program)
}
