//! A source of ids, which must never give one twice.

use super::findings::{Evidence, Findings, likewise};
use super::ops::{Op, in_words};
use crate::history::{Datum, IndexMap, Result};
use foldhash::HashMap;

pub(super) fn check(ops: &[Op], findings: &mut Findings) -> Result<()> {
    let mut first_holders = HashMap::<&Datum, &Op>::default();
    let mut duplicated = IndexMap::<&Datum, [&Op; 2]>::default();
    for (op, id) in ops.iter().filter_map(|op| Some((op, op.output.as_deref()?))) {
        let first = *first_holders.entry(id).or_insert(op);
        if first.position != op.position {
            duplicated.entry(id).or_insert([first, op]);
        }
    }
    findings.observe_unless((first_holders.len() <= 1).then_some("only one id was given"));
    findings.count("attempted", ops.len());
    findings.count("acknowledged", ops.iter().filter(|op| op.entry.is_ok()).count());
    findings.count("duplicated", duplicated.len());
    if let Some((id, &[first, second])) = duplicated.first() {
        let others = likewise(duplicated.keys().copied());
        let explanation = format!("{first} and {second} were both given {}.{others}", in_words(id));
        findings.blame("duplicate-id", explanation, Evidence { named: vec![first, second], ..Evidence::default() });
    }
    Ok(())
}
