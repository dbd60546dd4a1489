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

fn write_all(folder: &Path, files: &[(&str, &str)]) -> Result<()> {
    for path in files.iter().map(|(name, _)| folder.join(name)) {
        ensure!(path.symlink_metadata().is_err(), "{} already exists, so nothing was written", path.display());
    }
    for (name, text) in files {
        let path = folder.join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::File::create_new(&path)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The command that runs the new target file.
fn command_for(folder: &Path) -> String {
    let target = folder.join("target.toml");
    let target = target.strip_prefix(".").unwrap_or(&target).to_string_lossy();
    terminal::shell_line([&*terminal::program_name(), "--target", &target, "--rate", "200", "--concurrency", "12"])
}

#[cfg(target_os = "linux")]
pub fn from_compose(folder: &Path, file: &Path) -> Result<Exit> {
    let converted = crate::targets::compose::convert(file, folder).or_bad_input()?;
    write_all(folder, &[("target.toml", &converted.text)]).or_bad_input()?;
    terminal::print(format_args!("Wrote target.toml in {}.", folder.display()))?;
    if !converted.notes.is_empty() {
        terminal::print(format_args!("\nWhat differs from the compose file:\n- {}", converted.notes.join("\n- ")))?;
    }
    terminal::print(format_args!(
        "\nGive it a client, as its first lines show, and run it:\n\n  {}",
        command_for(folder)
    ))?;
    Ok(Exit::Valid)
}

#[cfg(not(target_os = "linux"))]
pub fn from_compose(_: &Path, _: &Path) -> Result<Exit> {
    Err(anyhow::anyhow!("images need Linux")).or_bad_input()
}

pub fn main(folder: &Path) -> Result<Exit> {
    write_all(folder, &FILES).or_bad_input()?;
    let command = command_for(folder);
    terminal::print(format_args!(
        "Wrote {} in {}.\n\
         They test a toy store in Python. Run it:\n\n  {command}\n\n\
         Add `--set local_reads=true` to see a bug caught. Then put your own system in target.toml and client.py.",
        FILES.map(|(name, _)| name).join(", "),
        folder.display()
    ))?;
    Ok(Exit::Valid)
}
