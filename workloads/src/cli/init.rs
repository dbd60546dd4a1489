//! `shardquake init`.

use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::terminal;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::Write;
use std::path::Path;

/// Each file's path in the new folder, and its text.
const FILES: [(&str, &str); 5] = [
    ("target.toml", include_str!("../../examples/own-system/target.toml")),
    ("server.py", include_str!("../../examples/own-system/server.py")),
    ("client.py", include_str!("../../examples/own-system/client.py")),
    ("ask.py", include_str!("../../examples/own-system/ask.py")),
    (".github/workflows/shardquake.yml", include_str!("../../examples/own-system/nightly.yml")),
];

fn write_all(folder: &Path) -> Result<()> {
    for path in FILES.map(|(name, _)| folder.join(name)) {
        ensure!(path.symlink_metadata().is_err(), "{} already exists, so nothing was written", path.display());
    }
    for (name, text) in FILES {
        let path = folder.join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::File::create_new(&path)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

pub fn main(folder: &Path) -> Result<Exit> {
    write_all(folder).or_bad_input()?;
    let target = folder.join("target.toml");
    let target = target.strip_prefix(".").unwrap_or(&target).to_string_lossy();
    let command =
        terminal::shell_line([&*terminal::program_name(), "--target", &target, "--rate", "200", "--concurrency", "12"]);
    terminal::print(format_args!(
        "Wrote {} in {}.\n\
         They test a toy store in Python. Run it:\n\n  {command}\n\n\
         Add `--set local_reads=true` to see a bug caught. Then put your own system in target.toml and client.py.",
        FILES.map(|(name, _)| name).join(", "),
        folder.display()
    ))?;
    Ok(Exit::Valid)
}
