//! Reading and writing keys.

use super::globals::Globals;
use crate::{Event, Watch, limits};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use std::ffi::OsString;
use std::io::{IsTerminal, Read, Write};
use std::os::unix::ffi::OsStringExt;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a key's value; exits 1 if it has none
    Get { key: String },
    /// Set a key's value
    Put {
        key: String,
        /// Read from standard input if left out
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
    },
    /// Add to the end of a key's value
    Append {
        key: String,
        /// Read from standard input if left out
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
    },
    /// Set a key only if it has the expected value; exits 1 if it has another
    #[command(allow_missing_positional = true, allow_negative_numbers = true)]
    Cas {
        key: String,
        #[arg(required_unless_present = "missing")]
        expected: Option<OsString>,
        new: OsString,
        /// Expect the key to have no value
        #[arg(long, conflicts_with = "expected")]
        missing: bool,
    },
    /// Remove a key; exits 1 if it had no value
    Delete { key: String },
    /// Print each change to a key as `REVISION put VALUE` or `REVISION delete`; exits 5 if some have been compacted
    Watch {
        key: String,
        /// Begin after this revision, and not now
        #[arg(long, value_name = "REVISION")]
        after: Option<u64>,
        /// Stop after this many changes
        #[arg(long, value_name = "N")]
        count: Option<u64>,
    },
}

fn given_or_piped(value: Option<OsString>) -> Result<Bytes> {
    if let Some(value) = value {
        return Ok(value.into_vec().into());
    }
    let mut piped = Vec::new();
    std::io::stdin().take(limits::VALUE_BYTES as u64 + 1).read_to_end(&mut piped)?;
    ensure!(piped.len() <= limits::VALUE_BYTES, "the value is over the limit of {} bytes", limits::VALUE_BYTES);
    Ok(piped.into())
}

fn answer(yes: bool, otherwise: String) -> bool {
    if !yes {
        eprintln!("{otherwise}");
    }
    yes
}

/// A value's control characters, backslashes and bytes that are not UTF-8 are escaped, so that an event is one line.
fn line(Event { revision, value, .. }: &Event) -> String {
    let Some(value) = value else { return format!("{revision} delete") };
    let mut line = format!("{revision} put ");
    for chunk in value.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() || letter == '\\' { line.extend(letter.escape_default()) } else { line.push(letter) }
        }
        line.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    line
}

async fn follow(mut watch: Watch, count: Option<u64>) -> Result<()> {
    for _ in 0..count.unwrap_or(u64::MAX) {
        let event =
            watch.next().await.with_context(|| format!("the watch ended after revision {}", watch.revision()))?;
        writeln!(std::io::stdout(), "{}", line(&event))?;
    }
    Ok(())
}

impl Command {
    pub async fn run(self, globals: &Globals) -> Result<bool> {
        let mut client = globals.client()?;
        match self {
            Self::Get { key } => {
                let value = client.get(&key).await?;
                if let Some(value) = &value {
                    let mut out = std::io::stdout();
                    // A pipe gets the value byte for byte.
                    let ending: &[u8] = if out.is_terminal() { b"\n" } else { b"" };
                    out.write_all(&[value, ending].concat())?;
                    out.flush()?;
                }
                return Ok(answer(value.is_some(), format!("{key} has no value")));
            }
            Self::Put { key, value } => client.put(&key, given_or_piped(value)?).await?,
            Self::Append { key, value } => client.append(&key, given_or_piped(value)?).await?,
            Self::Cas { key, expected, new, .. } => {
                let swapped = client.cas(&key, expected.map(|value| value.into_vec().into()), new.into_vec()).await?;
                return Ok(answer(swapped, format!("{key} is not as expected, and was left alone")));
            }
            Self::Delete { key } => return Ok(answer(client.delete(&key).await?, format!("{key} had no value"))),
            Self::Watch { key, after: Some(revision), count } => {
                follow(client.watch_after(&key, revision), count).await?
            }
            Self::Watch { key, after: None, count } => {
                let watch = client.watch(&key).await?;
                eprintln!("watching after revision {}", watch.revision());
                follow(watch, count).await?;
            }
        }
        Ok(true)
    }
}
