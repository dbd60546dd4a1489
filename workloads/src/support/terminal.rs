//! All that is printed. Text from files and from the system under test must not drive the terminal.

use anyhow::Result;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

/// Escapes control characters, and those that reverse the direction of text, as JSON would.
pub fn escaped(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        let steers = c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if steers && c != '\n' && c != '\t' {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Prints a line. A reader that has gone, such as `head`, does not change the verdict.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", escaped(text)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints a line on standard error.
pub fn tell(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", escaped(text));
}

/// One of this program's subcommands with a folder, as the user would type it.
pub fn command_on(subcommand: &str, folder: &std::path::Path) -> String {
    shell_line([&*program_name(), subcommand, &folder.to_string_lossy()])
}

/// Words as a shell would need them.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = |word: &'a str| {
        let plain =
            !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.,/=:".contains(&byte));
        if plain { word.into() } else { shlex::try_quote(word).unwrap_or_default() }
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// The name that this program was started by, without its folder.
pub fn program_name() -> String {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    path.file_name().map_or("shardquake".into(), |name| name.to_string_lossy().into())
}

pub fn command_line() -> String {
    let args: Vec<String> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into()).collect();
    shell_line([&*program_name()].into_iter().chain(args.iter().map(String::as_str)))
}

/// The start of something that a program printed, in quotes.
pub fn quoted_start(bytes: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).trim())
}
