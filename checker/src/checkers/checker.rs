//! Anything that judges a history, and how several judge one together.

use super::builtin::check;
use crate::history::{History, Result};
use crate::options::{Builtin, Options};
use crate::report::{Anomaly, MOST_OPS, Report};

/// Judges a whole history. A [`Builtin`] model is one, and so is any `Fn(&History) -> Report`.
///
/// ```
/// use checker::{Anomaly, Builtin, Checker, History, Options, Report, Verdict};
///
/// let never_negative = |history: &History| {
///     let mut report = Report::of(history);
///     for op in history.operations() {
///         if op.output().and_then(|value| value.as_i64()) < Some(0) {
///             report.add(Anomaly::new("negative", op.summary()).involving(history, [op]));
///         }
///     }
///     report
/// };
/// let history = History::parse(b"
///     0 :invoke :write -1
///     0 :ok     :write -1
///     0 :invoke :read  nil
///     0 :ok     :read  -1", None)?;
/// let report = Builtin::Register.and(never_negative).check(&history, &Options::default())?;
/// assert_eq!((report.verdict, report.anomalies.len()), (Verdict::Invalid, 2));
/// # Ok::<(), checker::Error>(())
/// ```
pub trait Checker: Send + Sync {
    /// Gives the verdict. An error means that the history is not of the kind that this checks.
    fn check(&self, history: &History, options: &Options) -> Result<Report>;

    /// The built-in model that this checker amounts to, if it is no more than that. A
    /// [`Stream`](crate::Stream) can then forget what it has judged; for any other checker it keeps the whole history.
    fn as_builtin(&self) -> Option<Builtin> {
        None
    }

    /// A checker that demands both, and reports the anomalies of both.
    fn and(self, other: impl Checker + 'static) -> Box<dyn Checker>
    where
        Self: Sized + 'static,
    {
        Box::new(Both(self, other))
    }
}

/// Returns the anomaly's witness, without the links of a long chain of writes if `checker` still finds it then.
pub fn short_witness(history: &History, anomaly: &Anomaly, checker: &dyn Checker, options: &Options) -> History {
    let witness = history.witness(&anomaly.witness);
    if witness.operations().len() <= MOST_OPS {
        return witness;
    }
    let abridged = witness.abridged(&anomaly.ops);
    let again = checker.check(&abridged, options);
    let is_same = again.is_ok_and(|again| again.anomalies.iter().any(|found| found.kind == anomaly.kind));
    if is_same { abridged } else { witness }
}

struct Both<A, B>(A, B);

impl<A: Checker, B: Checker> Checker for Both<A, B> {
    fn check(&self, history: &History, options: &Options) -> Result<Report> {
        let mut report = self.0.check(history, options)?;
        report.merge(self.1.check(history, options)?);
        Ok(report)
    }
}

impl Checker for Builtin {
    fn check(&self, history: &History, options: &Options) -> Result<Report> {
        check(history, *self, options)
    }

    fn as_builtin(&self) -> Option<Builtin> {
        Some(*self)
    }
}

impl Checker for Box<dyn Checker> {
    fn check(&self, history: &History, options: &Options) -> Result<Report> {
        (**self).check(history, options)
    }

    fn as_builtin(&self) -> Option<Builtin> {
        (**self).as_builtin()
    }
}

impl<F: Fn(&History) -> Report + Send + Sync> Checker for F {
    fn check(&self, history: &History, _: &Options) -> Result<Report> {
        Ok(self(history))
    }
}
