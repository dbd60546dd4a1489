//! Strings with `get`, `put` and `append`.

use crate::finding::Describe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KvOp<'h> {
    Get(&'h str),
    Put(&'h str),
    Append(&'h str),
}

pub(crate) struct Kv<'a> {
    pub initial: &'a str,
    pub describe: Describe<'a>,
}
