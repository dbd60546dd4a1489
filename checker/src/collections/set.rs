//! A set that is judged by its last read.

use super::elements::Elements;
use super::findings::{Evidence, Findings, likewise};
use super::ops::{Op, in_words};
use crate::Error;

pub(super) fn check(ops: &[Op], findings: &mut Findings) -> Result<(), Error> {
    let mut elements = Elements::of(ops, "add");
    let reads = || ops.iter().filter(|op| op.is_ok("read"));
    // Where reads overlap, an element is missing only if both the last to begin and the last to end lack it.
    let last = reads().next_back();
    let last_to_end = reads().max_by_key(|read| read.entry.ret);
    let mut is_present = vec![false; elements.all.len()];
    for read in reads() {
        let numbers = elements.admit_read(read)?;
        if last.iter().chain(&last_to_end).any(|last| last.position == read.position) {
            numbers.into_iter().for_each(|number| is_present[number] = true);
        }
    }
    elements.report_strays(findings);
    let adds: Vec<Option<&Op>> = elements.all.values().map(|element| element.acknowledged()).collect();
    findings.count("acknowledged", adds.iter().flatten().count());
    match last {
        Some(last) => judge_last_read(last, &adds, &is_present, findings),
        None if adds.iter().any(Option::is_some) => findings.doubt("the set was never read"),
        None => {}
    }
    Ok(())
}

/// `adds` has each element's acknowledged add.
fn judge_last_read(read: &Op, adds: &[Option<&Op>], is_present: &[bool], findings: &mut Findings) {
    let with_presence =
        |wanted: bool| adds.iter().zip(is_present).filter(move |(_, is)| **is == wanted).map(|(add, _)| *add);
    let (lost, late): (Vec<&Op>, Vec<&Op>) =
        with_presence(false).flatten().partition(|add| add.entry.ret < read.entry.call);
    findings.observe();
    findings.count("ok", with_presence(true).count());
    findings.count("recovered", with_presence(true).filter(Option::is_none).count());
    findings.count("lost", lost.len());
    findings.count("never-read", late.len());
    if let Some(&add) = lost.first() {
        let explanation = format!(
            "{} added {} before the last read, {}, began, and that read lacks it.{}",
            add.cited(),
            in_words(add.argument()),
            read.cited(),
            likewise(lost.iter().map(|add| add.argument()))
        );
        let evidence = Evidence { named: vec![add, read], element: Some(add.argument()), ..Evidence::default() };
        findings.blame("lost-element", explanation, evidence);
    }
    if 2 * late.len() > adds.iter().flatten().count() {
        findings.doubt(format!(
            "most adds were acknowledged after the last read, {}, began, so it says little",
            read.cited()
        ));
    }
}
