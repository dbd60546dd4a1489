//! A folder that Maelstrom saved. Its history does not say which flags the test had, but its log does.

use super::checker::Checker;
use super::levels::AtLevels;
use crate::history::{Error, History, IndexMap, Result};
use crate::options::{Builtin, Family, Levels, Options};
use crate::report::{Anomaly, Report};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The log prints the test's settings at its start.
const LOG_BYTES: u64 = 1 << 20;
/// What Maelstrom saves, and other tests of Jepsen's do not.
const OWN_FILES: [&str; 3] = ["net-journal", "node-logs", "messages.svg"];

/// One of Maelstrom's tests. It demands of a history what the test did: the workload's rules at the levels of
/// `--consistency-models`, `--availability`, and a success of each kind of operation.
pub struct MaelstromTest {
    model: Builtin,
    /// `None` if the folder does not name them.
    levels: Option<Levels>,
    availability: Option<f64>,
}

impl MaelstromTest {
    /// Returns `None` unless Maelstrom saved this folder. Without a `model`, the folder must show its workload. A
    /// `model` other than the workload's asks another question than the test did, and gives `None` too.
    pub fn open(folder: &Path, model: Option<Builtin>) -> Result<Option<MaelstromTest>> {
        let log = start_of(&folder.join("jepsen.log"));
        let has_own_file = OWN_FILES.iter().any(|name| folder.join(name).exists());
        let has_own_results = || start_of(&folder.join("results.edn")).contains(":msgs-per-op");
        if !has_own_file && !log.contains("maelstrom.") && !has_own_results() {
            return Ok(None);
        }
        let setting = |name| setting(&log, name);
        // The folder is store/WORKLOAD/TIME.
        let of_path = || folder.canonicalize().ok()?.parent()?.file_name()?.to_str()?.parse().ok();
        let own = setting("workload").first().and_then(|name| name.parse().ok()).or_else(of_path);
        let Some(model) = model.or(own).filter(|&model| own.is_none_or(|own| own == model)) else { return Ok(None) };

        let refusal = |name, reason| Error::Input(format!("in jepsen.log, :{name} cannot be read: {reason}"));
        let levels = setting("consistency-models").into_iter().map(str::parse).collect::<Result<Vec<_>, String>>();
        let availability = match setting("availability")[..] {
            [] | ["nil"] => None,
            ["total"] => Some(1.0),
            [share, ..] => Some(share.parse().map_err(|_| refusal("availability", format!("{share:?} is no number")))?),
        };
        let levels = Levels::of(levels.map_err(|reason| refusal("consistency-models", reason))?);
        Ok(Some(MaelstromTest { model, levels, availability }))
    }

    /// The model of the test's workload.
    pub fn model(&self) -> Builtin {
        self.model
    }

    fn check_workload(&self, history: &History, options: &Options) -> Result<Report> {
        if self.model.family() != Family::Transactions {
            return self.model.check(history, options);
        }
        let mut report = AtLevels { model: self.model, levels: self.levels }.check(history, options)?;
        if self.levels.is_none() && options.consistency.is_none() {
            let note = "no jepsen.log names the test's level, so Maelstrom's default was checked; \
                        --consistency gives another";
            report.note(note);
        }
        Ok(report)
    }

    fn judge_availability(&self, report: &mut Report) {
        let (succeeded, invoked) = (report.ops.ok, report.ops.total());
        if let Some(share) = self.availability.filter(|share| (succeeded as f64) < share * invoked as f64) {
            let explanation =
                format!("{succeeded} of {invoked} operations succeeded, and the test demanded a share of {share}.");
            report.add(Anomaly::new("unavailable", explanation));
        }
    }
}

impl Checker for MaelstromTest {
    fn check(&self, history: &History, options: &Options) -> Result<Report> {
        let mut report = self.check_workload(history, options)?;
        if !options.is_unfinished && history.gap.is_none() && options.key.is_none() {
            self.judge_availability(&mut report);
            if !options.allow_empty {
                demand_a_success_of_each_kind(history, &mut report);
            }
        }
        Ok(report)
    }
}

/// This is Jepsen's `stats` checker. In `kafka`, a `crash` only replaces the client, and never succeeds.
fn demand_a_success_of_each_kind(history: &History, report: &mut Report) {
    let mut has_succeeded = IndexMap::<&str, bool>::default();
    for op in history.operations().iter().filter(|op| &*op.input.f != "crash") {
        *has_succeeded.entry(&op.input.f).or_default() |= op.output().is_some();
    }
    for (f, _) in has_succeeded.into_iter().filter(|(_, has_succeeded)| !has_succeeded) {
        let explanation = format!("No {f} ever succeeded, and Maelstrom demands that one of each operation does.");
        report.add(Anomaly::new("unavailable", explanation));
    }
}

/// Empty if the file cannot be read, since people often keep only some of a folder's files.
fn start_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(LOG_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The words of one value in the test's map, without their colons. The map is printed with each key at the
/// start of a line, and is not EDN throughout.
fn setting<'l>(log: &'l str, name: &str) -> Vec<&'l str> {
    let key = |line: &'l str| words(line.strip_prefix([' ', '{']).filter(|rest| rest.starts_with(':'))?).next();
    let map = log.lines().skip_while(|line| !line.contains("Running test:")).skip(1);
    let mut lines = map.take_while(|line| line.starts_with([' ', '{'])).skip_while(|line| key(line) != Some(name));
    let first = lines.next().into_iter().flat_map(|line| words(line).skip(1));
    first.chain(lines.take_while(|line| key(line).is_none()).flat_map(words)).collect()
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|letter: char| letter.is_whitespace() || ":,#()[]{}".contains(letter)).filter(|word| !word.is_empty())
}
