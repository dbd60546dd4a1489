//! Why there is no verdict at all.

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
