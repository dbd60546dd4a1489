//! A source of ids, which must never give one twice.

use super::findings::{Alike, Evidence, Findings};
use super::ops::{Op, Ops, in_words};
use crate::history::{Datum, IndexMap, Result};

pub(super) fn check(ops: Ops, findings: &mut Findings) -> Result<()> {
    let (mut distinct, mut duplicated) = (0, Alike::default());
    ops.by_element(0, |class| {
        // The first holder of each id, and how many there have been.
        let mut holders = IndexMap::<&Datum, (&Op, usize)>::default();
        for (op, id) in class.iter().filter_map(|op| Some((op, op.entry.output()?))) {
            let (first, count) = holders.entry(id).or_insert((op, 0));
            *count += 1;
            if *count == 2 {
                duplicated.add(op.entry.call, id, || {
                    (format!("{first} and {op} were both given {}.", in_words(id)), Evidence::naming([*first, op]))
                });
            }
        }
        distinct += holders.len();
        Ok(())
    })?;
    findings.observe_unless((distinct <= 1).then_some("only one id was given"));
    findings.count("attempted", ops.0.counts().total() as usize);
    findings.count("acknowledged", ops.0.counts().ok as usize);
    findings.count("duplicated", duplicated.count);
    if let Some((explanation, evidence)) = duplicated.explained() {
        findings.blame("duplicate-id", explanation, evidence);
    }
    Ok(())
}
