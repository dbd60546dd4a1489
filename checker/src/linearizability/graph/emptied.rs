//! Finds a read of nothing that follows a write, with no delete that could have come between them.

use crate::linearizability::datatype::{Kv, KvOp};
use crate::linearizability::subhistory::{Finding, STALE_READ, Subhistory, Timed, Violation};

type Op<'h> = Timed<KvOp<'h>>;

/// Answers, for any moment, which of the operations before it has the greatest value.
struct Best<'a, 'h>(Vec<(u32, &'a Op<'h>)>);

impl<'a, 'h> Best<'a, 'h> {
    fn of(ops: impl Iterator<Item = &'a Op<'h>>, moment: fn(&Op) -> u32, value: fn(&Op) -> u32) -> Self {
        let mut best: Vec<_> = ops.map(|op| (moment(op), op)).collect();
        best.sort_unstable_by_key(|&(moment, _)| moment);
        best.dedup_by(|(_, later), (_, kept)| value(later) <= value(kept));
        Best(best)
    }

    fn before(&self, moment: u32) -> Option<&'a Op<'h>> {
        let count = self.0.partition_point(|&(other, _)| other < moment);
        self.0[..count].last().map(|&(_, op)| op)
    }
}

pub(super) fn emptied_by_nothing<'h>(kv: &Kv<'h>, key: &Subhistory<KvOp<'h>>) -> Option<Finding> {
    let fills = |op: &&Op| matches!(op.op, KvOp::Put(value) | KvOp::Append(value) if !value.is_empty());
    let newest_write = Best::of(key.ops.iter().filter(fills), |op| op.ret, |op| op.call);
    let last_delete = Best::of(key.ops.iter().filter(|op| op.op == KvOp::DELETE), |op| op.call, |op| op.ret);
    key.ops.iter().filter(|op| op.op == KvOp::Get("")).find_map(|read| {
        let write = newest_write.before(read.call)?;
        let is_unexplained = last_delete.before(read.ret).is_none_or(|delete| delete.ret < write.call);
        let [reader, writer] = is_unexplained.then(|| [read.id, write.id].map(kv.describe))?;
        let text = format!(
            "{reader} missed {writer}, which was acknowledged before it began. No delete can have come between them."
        );
        Some(Finding::Violation(Box::new(Violation::missed(STALE_READ, text, write.id, read.id))))
    })
}
