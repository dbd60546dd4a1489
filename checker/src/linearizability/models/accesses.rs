//! The operations on registers or strings in one form, for the checks that cannot take each key alone.

use super::keys::Keys;
use super::pairs::{self, Effect, View};
use super::unknown_values::UnknownValues;
use crate::history::{History, Result, Value};
use crate::linearizability::datatype::Tokens;
use crate::linearizability::subhistory::Timed;
use crate::options::{Builtin, NilReads, Options};
use std::borrow::Cow;

/// What an operation finds in its key, and what it writes there. A register's value is the text of its token.
pub(crate) struct Access<'h> {
    /// Its position in the history.
    pub position: u32,
    pub key: u32,
    pub finds: Option<Cow<'h, str>>,
    pub writes: Option<Cow<'h, str>>,
    pub appends: bool,
}

pub(crate) struct Accesses<'h> {
    /// Those that did or may have taken effect, in the order of their invocations.
    pub possible: Vec<Access<'h>>,
    pub failed: Vec<Access<'h>>,
    pub keys: Vec<Option<String>>,
    pub initial: Cow<'h, str>,
    pub is_paired: bool,
    /// Some write of unknown outcome does not say what it wrote.
    pub has_unknown_values: bool,
}

/// The history must be one that the check of linearizability has accepted.
pub(crate) fn accesses<'h>(history: &'h History, model: Builtin, options: &'h Options) -> Result<Accesses<'h>> {
    let keys = Keys { history, model, options, paired: pairs::recognise(history, model, options.independent)? };
    let (tokens, empty_is_nil) = (Tokens::default(), keys.empty_is_nil());
    let text = |value: &'h Value| match model {
        Builtin::Kv => Cow::Borrowed(value.as_str().unwrap_or_default()),
        _ => Cow::Owned(tokens.of(if empty_is_nil && *value == "" { &Value::Null } else { value }).to_string()),
    };
    let lower = |view: &View<'h>| {
        let Effect { observes, writes, appends } = view.effect();
        let says_nothing = |seen: &Value| seen.is_null() && view.is_read() && options.nil_reads == NilReads::Unknown;
        let finds = observes.filter(|seen| !says_nothing(seen)).map(text);
        let writes = writes.map(text).filter(|new| Some(new) != finds.as_ref() && !(appends && new.is_empty()));
        let matters = writes.is_some() || (finds.is_some() && view.output.is_some());
        Ok(matters.then_some((finds, writes, appends)))
    };
    let mut all = Accesses {
        possible: Vec::new(),
        failed: Vec::new(),
        keys: Vec::new(),
        initial: text(&options.initial),
        is_paired: keys.paired,
        has_unknown_values: model != Builtin::Kv && !UnknownValues::of(&keys).is_empty(),
    };
    for (key, of_key) in (0..).zip(keys.split(lower)?) {
        let access =
            |Timed { id, op: (finds, writes, appends), .. }| Access { position: id, key, finds, writes, appends };
        all.possible.extend(of_key.ops.into_iter().map(access));
        all.failed.extend(of_key.failed.into_iter().map(access));
        all.keys.push(of_key.name);
    }
    all.possible.sort_unstable_by_key(|access| access.position);
    Ok(all)
}
