//! Sorts the user's errors from ours.

use anyhow::Result;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

pub trait OrBadInput<T> {
    /// Marks an error as the user's to fix, which gives exit code 254. An unmarked error is an internal one.
    fn or_bad_input(self) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrBadInput<T> for Result<T, E> {
    fn or_bad_input(self) -> Result<T> {
        self.map_err(|error| BadInput(format!("{:#}", error.into())).into())
    }
}

/// Names the file in one of the checker's errors, which is the user's unless it is internal.
pub fn in_file(path: &std::path::Path) -> impl Fn(checker::Error) -> anyhow::Error {
    move |error| match error {
        checker::Error::Internal(_) => error.into(),
        _ => BadInput(format!("{}: {error}", path.display())).into(),
    }
}
