//! Strings with `get`, `put`, `append` and `cas`. A `delete` is a `put` of nothing.

use crate::linearizability::subhistory::Describe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KvOp<'h> {
    Get(&'h str),
    Put(&'h str),
    Append(&'h str),
    Cas { old: &'h str, new: &'h str },
}

impl<'h> KvOp<'h> {
    pub const DELETE: KvOp<'static> = KvOp::Put("");

    /// The whole value that it must find.
    pub fn observes(self) -> Option<&'h str> {
        if let Self::Get(value) | Self::Cas { old: value, .. } = self { Some(value) } else { None }
    }

    pub fn writes(self) -> Option<&'h str> {
        if let Self::Put(value) | Self::Append(value) | Self::Cas { new: value, .. } = self {
            Some(value)
        } else {
            None
        }
    }
}

pub(crate) struct Kv<'a> {
    pub initial: &'a str,
    pub describe: Describe<'a>,
}
