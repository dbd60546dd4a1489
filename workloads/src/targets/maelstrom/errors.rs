//! Maelstrom's error codes.

/// The errors that say that nothing was done. Any other leaves the outcome unknown.
const DEFINITE_ERRORS: [(i64, &str); 9] = [
    (1, "node-not-found"),
    (10, "not-supported"),
    (11, "temporarily-unavailable"),
    (12, "malformed-request"),
    (14, "abort"),
    (KEY_DOES_NOT_EXIST, "key-does-not-exist"),
    (21, "key-already-exists"),
    (PRECONDITION_FAILED, "precondition-failed"),
    (30, "txn-conflict"),
];
pub(super) const KEY_DOES_NOT_EXIST: i64 = 20;
pub(super) const PRECONDITION_FAILED: i64 = 22;

pub(super) fn definite_error(code: i64) -> Option<&'static str> {
    DEFINITE_ERRORS.iter().find(|(known, _)| *known == code).map(|&(_, name)| name)
}
