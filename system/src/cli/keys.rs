//! Reading and writing keys.

use super::globals::Globals;
use crate::limits;
use anyhow::{Result, ensure};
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
        }
        Ok(true)
    }
}
