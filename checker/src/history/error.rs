//! What can be wrong with a file: an error leaves no verdict at all, and a warning comes with one.

/// A history that cannot be judged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something is wrong at one place in the input.
    #[error("line {line}: {reason}")]
    Line {
        /// Counted from 1. For a recorded history, the event's position.
        line: usize,
        /// What is wrong.
        reason: String,
    },
    /// The input cannot be read, or does not fit the options.
    #[error("{0}")]
    Input(String),
    /// The checker's evidence did not stand up to its own replay, or to a second method.
    #[error("a bug in the checker, or a model whose answers vary: {0}")]
    Internal(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn no_key(wanted: &str) -> Error {
        Error::Input(format!("the history has no key {wanted:?}"))
    }

    pub(crate) fn at(line: usize, reason: impl Into<String>) -> Error {
        Error::Line { line, reason: reason.into() }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Input(error.to_string())
    }
}

/// One warning for something odd that may stand on many lines.
#[derive(Clone, Default)]
pub(crate) struct RepeatedWarning {
    first: Option<String>,
    more: usize,
}

impl RepeatedWarning {
    pub fn add(&mut self, line: usize, what: impl FnOnce() -> String) {
        match self.first {
            None => self.first = Some(format!("line {line}: {}", what())),
            Some(_) => self.more += 1,
        }
    }

    pub fn warning(&self) -> Option<String> {
        let first = self.first.clone()?;
        Some(if self.more == 0 { first } else { format!("{first} (and {} more like it)", self.more) })
    }
}
