//! Reads a history of logs, and applies each rule to it.

use super::cycles::{self, Isolation};
use super::findings::Findings;
use super::index::{Index, NONE};
use super::read::Reader;
use super::stateless::{Stateless, has_this_shape};
use super::{clients, commits, losses, messages};
use crate::history::{Error, Result};
use crate::options::{Consistency, Levels, Options};
use crate::report::{Report, Verdict};
use crate::spool::Sequence;

const CHECKED: &str =
    "that each message has an offset to itself, is not lost, and is polled in order once it has committed";

pub(crate) fn check(history: Sequence, options: &Options) -> Result<Report> {
    let spool = history.new_spool();
    let (mut reader, mut stateless) = (Reader::new(Index::new(history, spool.as_ref())), Stateless::default());
    for entry in history.iter() {
        let f = history.held.names.functions.word(entry.f);
        reader.begin_operation(&entry);
        let role =
            if has_this_shape(&entry, f) { stateless.take(&mut reader, &entry, f) } else { reader.take(&entry, f) }?;
        reader.end_operation(role);
    }
    let index = reader.finish();
    let wanted = options.key.as_deref().map(|name| index.keys.find(name).ok_or_else(|| Error::no_key(name)));
    let mut findings = Findings::new(&index, wanted.transpose()?);
    let (isolation, unchecked_level) = isolation(options);

    messages::judge(&mut findings);
    clients::judge(&mut findings);
    cycles::judge(&mut findings, isolation, spool.as_ref());
    commits::judge_listings(&mut findings, &stateless);
    // A message that no poll has had yet may still come.
    let mut lack = Some("the history is unfinished, so what the logs ended with is not known".into());
    if !options.is_unfinished {
        commits::judge_final_listings(&mut findings, &stateless);
        lack = losses::judge(&mut findings, &stateless);
    }
    let messages = || (0..index.messages.len() as u32).map(|number| (number, index.message(number)));
    let judged = || messages().filter(|(_, message)| findings.is_wanted(message.key));
    if judged().all(|(_, message)| message.ok_poller == NONE) {
        lack = Some("no poll returned a message, so the history proves nothing".into());
    } else if stateless.is_used {
        lack = commits::unanswered_final_read(&index, &stateless).or(lack);
    }
    let repeated = judged().find(|(_, message)| message.is_repeated).map(|(number, message)| {
        let (value, key) = (index.value_in_words(number), index.keys.word(message.key).escape_debug());
        format!("{value} was sent to key {key} more than once, so a duplicate cannot be told from a second send")
    });

    let mut report = findings.into_report();
    report.summary.checked = Some(CHECKED.into());
    if report.verdict == Verdict::Valid {
        let doubts = [lack.filter(|_| !options.allow_empty), repeated, unchecked_level];
        doubts.into_iter().flatten().for_each(|doubt| report.doubt(doubt));
    }
    Ok(report)
}

/// What the levels that were asked for demand of sends, and why they cannot be confirmed if they demand more.
fn isolation(options: &Options) -> (Isolation, Option<String>) {
    let Some(levels) = options.consistency.map(Levels::for_transactions) else { return (Isolation::None, None) };
    let isolation = match [Consistency::ReadUncommitted, Consistency::ReadCommitted].map(|level| levels.implies(level))
    {
        [_, true] => Isolation::WritesAndReads,
        [true, _] => Isolation::Writes,
        _ => Isolation::None,
    };
    let stronger = levels.iter().find(|&level| !Consistency::ReadCommitted.implies(level));
    (isolation, stronger.map(|level| format!("logs are checked up to read-committed, and {level} demands more")))
}
