//! Transactions as Maelstrom judges them.

use super::checker::Checker;
use crate::history::{History, Result, Value, items};
use crate::options::{Builtin, Levels, Options};
use crate::report::Report;

/// Transactions that must keep the levels of Maelstrom's `--consistency-models`. [`Options::consistency`] takes the
/// place of them all.
pub struct AtLevels {
    /// It must be a model of transactions.
    pub model: Builtin,
    /// Without any, the model's default level holds.
    pub levels: Option<Levels>,
}

impl Checker for AtLevels {
    fn check(&self, history: &History, options: &Options) -> Result<Report> {
        // Maelstrom asks only for isolation, so it accepts a node that never hears of another's write.
        let consistency = options.consistency.or(self.levels);
        let mut report =
            self.model.check(history, &Options { replicas_may_differ: true, consistency, ..options.clone() })?;
        let writes = |steps: &Value| items(steps).iter().any(|step| step[0] != "r");
        if !options.allow_empty && !history.operations().iter().any(|op| op.output().is_some_and(writes)) {
            report.doubt("no transaction that writes ever succeeded");
            report.summary.prove_no_level();
        }
        Ok(report)
    }
}
