//! Tells from a Jepsen history which faults were in force, and when. The nemesis notes each operation twice, as it
//! begins and as it ends, and only their names say which one heals which.

use super::fault::Fault;
use checker::{Annotation, as_text};
use itertools::Itertools;
use serde_json::Value;
use std::collections::BTreeSet;

const LONGEST_SUMMARY: usize = 1000;
/// An operation with one of these words in its name heals a fault.
const HEALING: [&str; 10] =
    ["stop", "heal", "reset", "resume", "unpause", "restart", "recover", "restore", "repair", "end"];
/// An operation with one of these words in its name lasts until it is healed.
const LASTING: [&str; 12] =
    ["start", "kill", "crash", "pause", "suspend", "partition", "isolate", "brain", "bump", "skew", "slow", "flaky"];
/// These are stopped and then started, where anything else is started and then stopped.
const PROGRAMS: [&str; 4] = ["node", "nodes", "db", "server"];
const CUTS: [&str; 4] = ["net", "partition", "isolate", "brain"];
const CLOCKS: [&str; 3] = ["clock", "bump", "skew"];

/// What the nemesis said of a fault. It is cut short because it may be a whole map of a partition.
fn summary(value: &Value) -> String {
    let text = as_text(value);
    match text.char_indices().nth(LONGEST_SUMMARY) {
        Some((cut, _)) => format!("{}… ({} more characters)", &text[..cut], text[cut..].chars().count()),
        None => text,
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '_', '/'])
}

fn has_word(name: &str, wanted: &[&str]) -> bool {
    words(name).any(|word| wanted.contains(&word))
}

/// The name without those words, such as `partition` for `stop-partition`.
fn without(name: &str, unwanted: &[&str]) -> String {
    words(name).filter(|word| !unwanted.contains(word)).join("-")
}

/// The faults that the nemesis's notes tell of. Each note comes with its time.
pub fn faults(notes: &[(u64, &Annotation)]) -> Vec<Fault> {
    let mut pairing = Pairing { faults: Vec::new(), names: notes.iter().map(|(_, note)| &*note.f).collect() };
    let runs = || notes.chunk_by(|(_, one), (_, next)| one.f == next.f);
    // Other recorders note each operation once. The last of Jepsen's may have been cut off.
    let notes_of_each = if runs().rev().skip(1).all(|run| run.len().is_multiple_of(2)) { 2 } else { 1 };
    for own in runs().flat_map(|run| run.chunks(notes_of_each)) {
        let value = own.iter().map(|(_, note)| &note.value).rfind(|value| !value.is_null());
        pairing.take(&own[0].1.f, value, own[0].0, own[own.len() - 1].0);
    }
    pairing.faults
}

struct Pairing<'h> {
    faults: Vec<Fault>,
    /// The names of all the nemesis's operations in the history.
    names: BTreeSet<&'h str>,
}

impl Pairing<'_> {
    fn take(&mut self, f: &str, value: Option<&Value>, began: u64, ended: u64) {
        let is_stop = has_word(f, &["stop"]) && self.is_program(&without(f, &["stop"]));
        if has_word(f, &["restart"]) {
            // With no node down, a restart is a fault of its own.
            if self.heal(&["kill", "crash", "stop"], &without(f, &["restart"]), began) {
                return;
            }
        } else if self.starts_program(f) {
            self.heal(&["kill", "crash", "stop"], &without(f, &["start"]), began);
            return;
        } else if has_word(f, &HEALING) && !is_stop {
            return self.heal_as_named(f, began);
        } else if has_word(f, &["check"]) {
            // It only looks, as `check-clock-offsets` does.
            return;
        }
        let name = Some(without(f, &["start"])).filter(|name| !name.is_empty()).unwrap_or_else(|| "fault".into());
        let is_one_off = has_word(f, &["restart"]) || !(is_stop || has_word(f, &LASTING) || self.has(&HEALING, f));
        match self.faults.iter_mut().rfind(|fault| fault.healed.is_none() && fault.name == name) {
            Some(fault) => value.into_iter().for_each(|value| fault.summary = summary(value)),
            None => {
                let (summary, healed) = (summary(value.unwrap_or(&f.into())), is_one_off.then_some(ended));
                self.faults.push(Fault { name, summary, start: began, healed, is_one_off, ..Fault::default() });
            }
        }
    }

    /// Whether the nemesis ever does one of these things to the subject.
    fn has(&self, verbs: &[&str], subject: &str) -> bool {
        self.names.iter().any(|name| has_word(name, verbs) && without(name, verbs) == subject)
    }

    fn is_program(&self, subject: &str) -> bool {
        !subject.is_empty() && (PROGRAMS.contains(&subject) || self.has(&["kill", "crash"], subject))
    }

    /// A bare `start` begins a fault in older tests, where `stop` ends it, and follows a kill in newer ones.
    fn starts_program(&self, f: &str) -> bool {
        if f != "start" {
            return has_word(f, &["start"]) && self.is_program(&without(f, &["start"]));
        }
        let is_kill = |name: &str| has_word(name, &["kill", "crash"]);
        let is_down = self.faults.iter().any(|fault| fault.healed.is_none() && is_kill(&fault.name));
        let has_kill = self.names.iter().any(|name| is_kill(name));
        let has_restart = self.names.iter().any(|name| has_word(name, &["restart"]));
        !has_restart && (is_down || (has_kill && (!self.names.contains("stop") || self.has_other_start())))
    }

    /// Whether some lasting fault, other than a kill or a pause, is begun by another name than a bare `start`.
    fn has_other_start(&self) -> bool {
        self.names.iter().any(|name| has_word(name, &CUTS) && !has_word(name, &HEALING))
    }

    fn heal_as_named(&mut self, f: &str, time: u64) {
        let subject = without(f, &HEALING);
        let (kinds, whose): (&[&str], &str) = match &*subject {
            _ if has_word(f, &["resume", "unpause"]) => (&["pause", "suspend"], &subject),
            _ if f == "stop" && self.faults.iter().any(|fault| fault.name == "fault") => (&["fault"], ""),
            "" if f == "reset" => (&CLOCKS, ""),
            "clock" | "clocks" => (&CLOCKS, ""),
            "net" | "network" | "partition" => (&CUTS, ""),
            "" | "all" => (&[""], ""),
            subject => (&[subject], ""),
        };
        self.heal(kinds, whose, time);
    }

    /// Ends the faults of these kinds, or if any of the nemesis's names both a kind and the subject, only the
    /// subject's. Returns whether any was in force.
    fn heal(&mut self, kinds: &[&str], subject: &str, time: u64) -> bool {
        let is_of_kind = |name: &str| kinds.iter().any(|kind| name.contains(kind));
        let is_narrow = !subject.is_empty() && self.has(kinds, subject);
        let heals = |name: &str| is_of_kind(name) && (!is_narrow || without(name, kinds) == subject);
        let mut has_healed = false;
        for fault in self.faults.iter_mut().filter(|fault| fault.healed.is_none() && heals(&fault.name)) {
            (fault.healed, has_healed) = (Some(time), true);
        }
        has_healed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use checker::History;

    /// Such as `partition 0-4`, where each operation has two notes.
    fn spans(nemesis: &str) -> String {
        spans_with(2, nemesis)
    }

    fn spans_with(notes_of_each: usize, nemesis: &str) -> String {
        let note = |f| format!("{{:process :nemesis :type :info :f :{f}}}\n").repeat(notes_of_each);
        let history = History::parse(nemesis.split(' ').map(note).collect::<String>().as_bytes(), None).unwrap();
        let notes: Vec<_> = history.annotations().iter().map(|note| (note.position as u64, note)).collect();
        let span = |fault: Fault| {
            format!("{} {}-{}", fault.name, fault.start, fault.healed.map_or(String::new(), |end| end.to_string()))
        };
        faults(&notes).into_iter().map(span).join(", ")
    }

    #[test]
    fn faults_are_paired_with_their_healing() {
        assert_eq!(spans("start stop start"), "fault 0-2, fault 4-");
        let overlapping = "start-partition kill pause start stop-partition resume";
        assert_eq!(spans(overlapping), "partition 0-8, kill 2-6, pause 4-10");
        assert_eq!(spans("isolate kill recover"), "isolate 0-4, kill 2-4");
        assert_eq!(spans("kill-db bump-clock start-db reset-clock"), "kill-db 0-4, bump-clock 2-6");
        assert_eq!(spans("fill-disk partition-start stop-fill-disk partition-stop"), "fill-disk 0-4, partition 2-6");
        assert_eq!(spans("start kill start"), "kill 2-4");
        assert_eq!(spans("kill-pd stop-kv kill-kv start-kv start-pd"), "kill-pd 0-8, stop-kv 2-6, kill-kv 4-6");
        assert_eq!(spans("start kill stop restart"), "fault 0-4, kill 2-6");
    }

    #[test]
    fn one_off_operations_end_with_their_second_note() {
        assert_eq!(
            spans("grow start-partition compact compact check-clock-offsets stop restart strobe-clock"),
            "grow 0-1, partition 2-10, compact 4-5, compact 6-7, restart 12-13, strobe-clock 14-15"
        );
        assert_eq!(spans("split kill-and-restart"), "split 0-1, kill-and-restart 2-3");
        assert_eq!(spans_with(1, "start grow grow stop"), "fault 0-3, grow 1-1, grow 2-2");
    }
}
