//! The ways in which an operation does not succeed.

/// Why an operation did not succeed, and what that means for the store.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request is wrong, and would be refused again. Nothing changed.
    #[error("{0}")]
    Refused(String),
    /// The timeout passed. Nothing changed, and nothing will, so it is safe to try again.
    #[error("not done: {0}")]
    NotDone(String),
    /// The change may have been made, may yet be made, or may never be. It is made at most once.
    #[error("outcome unknown: {0}")]
    Unknown(String),
}

impl Error {
    pub(crate) fn reason(self) -> String {
        let (Error::Refused(reason) | Error::NotDone(reason) | Error::Unknown(reason)) = self;
        reason
    }

    pub(crate) fn mismatch() -> Error {
        Error::Unknown("the node's answer does not fit the request".into())
    }
}
