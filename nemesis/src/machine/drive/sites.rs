//! Names the site of each stopped call, counts the visits, and says when one springs a trap.

use super::call::{Call, Synced};
use super::masks::Masks;
use crate::machine::site::{Moment, Operation, Place, Site, Trigger, Verb, Visits};
use checker::events::masked;
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Further sites are not counted. A log can have any number of templates, so it has a bound of its own.
const MOST_FILE_SITES: usize = 1000;
const MOST_LOG_SITES: usize = 300;
/// No call tells of a thread's end, so the idle ones are forgotten when there are this many.
const MOST_THREADS: usize = 4096;
/// An operation that comes this soon after the one before it is part of the same piece of work.
const PROMPT: Duration = Duration::from_millis(50);

/// An operation as it was made.
struct Made {
    masked: Operation,
    plain: Operation,
    at: Instant,
}

/// A visit that has sprung the trap with this number.
pub(super) struct Sprung {
    pub trap: u64,
    pub site: Site,
    pub trigger: Trigger,
}

#[derive(Default)]
pub(super) struct Sites {
    folder: PathBuf,
    masks: Masks,
    /// Each thread's latest file operation.
    latest: BTreeMap<Pid, Made>,
    visits: BTreeMap<Site, Visits>,
    log_sites: usize,
    /// By number. Each trigger comes with the visits that it has seen.
    traps: BTreeMap<u64, Vec<(Trigger, u32)>>,
}

/// Whether the text is the pattern, with any text in place of each `*`.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

impl Sites {
    pub fn new(folder: &Path) -> Sites {
        Sites { folder: folder.into(), ..Sites::default() }
    }

    /// The thread ids of a node that has started again mean other threads.
    pub fn forget_threads(&mut self) {
        self.latest.clear();
    }

    /// Sets a trap, or changes its triggers.
    pub fn arm(&mut self, trap: u64, triggers: Vec<Trigger>) {
        self.traps.insert(trap, triggers.into_iter().map(|trigger| (trigger, 0)).collect());
    }

    pub fn disarm(&mut self, trap: u64) {
        self.traps.remove(&trap);
    }

    /// The visits since the last call.
    pub fn take_visits(&mut self) -> Vec<(Site, Visits)> {
        let visited = self.visits.iter_mut().filter(|(_, visits)| visits.count > 0);
        visited.map(|(site, visits)| (site.clone(), std::mem::take(visits))).collect()
    }

    fn describe(&mut self, call: &Call) -> Option<Made> {
        let made = |verb, plain, masked| Made {
            masked: Operation { verb, subject: masked },
            plain: Operation { verb, subject: plain },
            at: Instant::now(),
        };
        let (verb, path) = match call {
            Call::Log(line) => return Some(made(Verb::Log, line.clone(), masked(line))),
            Call::Write(write) => (Verb::Write, &write.file.path),
            Call::Truncate { file, .. } => (Verb::Truncate, &file.path),
            Call::Allocate { file, .. } => (Verb::Allocate, &file.path),
            Call::Map { file, .. } => (Verb::Map, &file.path),
            Call::ChangeNames { verb, entries, is_private, .. } => {
                if *verb != Verb::Unlink {
                    self.masks.note_creation(entries.last()?, *is_private);
                }
                (*verb, entries.first()?)
            }
            Call::Sync(sync) => match &sync.synced {
                Synced::Files(files, _) => (Verb::Sync, &files.first()?.0.path),
                Synced::Folder(folder) => (Verb::Sync, &folder.path),
                Synced::Everything { .. } => return Some(made(Verb::Sync, "/".into(), "/".into())),
            },
            _ => return None,
        };
        let path = path.strip_prefix(&self.folder).ok()?.to_string_lossy();
        let path = if path.is_empty() { "." } else { &*path };
        Some(made(verb, path.into(), self.masks.apply(path)))
    }

    /// Says whether the site is new.
    fn count(&mut self, site: &Site, is_prompt: bool) -> bool {
        if let Some(visits) = self.visits.get_mut(site) {
            *visits = Visits { count: visits.count + 1, is_prompt: visits.is_prompt || is_prompt };
            return false;
        }
        let is_log = site.operation.verb == Verb::Log;
        let has_room =
            if is_log { self.log_sites < MOST_LOG_SITES } else { self.visits.len() - self.log_sites < MOST_FILE_SITES };
        if has_room {
            self.log_sites += usize::from(is_log);
            self.visits.insert(site.clone(), Visits { count: 1, is_prompt });
        }
        has_room
    }

    /// For a call that has just been stopped. `can_tear` says whether a power cut now could tear a write.
    pub fn visit(&mut self, thread: Pid, call: &Call, can_tear: impl Fn() -> bool) -> Option<Sprung> {
        let made = self.describe(call)?;
        let is_log = made.masked.verb == Verb::Log;
        let before = if is_log { None } else { self.latest.remove(&thread) };
        let site = Site { operation: made.masked.clone(), previous: before.as_ref().map(|made| made.masked.clone()) };
        let is_prompt = before.as_ref().is_some_and(|before| made.at - before.at < PROMPT);
        let is_new = self.count(&site, is_prompt);
        let is_here = |trigger: &Trigger| match &trigger.place {
            Place::Site(wanted) => *wanted == site,
            Place::Operation(wanted) => *wanted == site.operation,
            Place::New if trigger.moment == Moment::After => is_new && !is_prompt && site.operation.verb.destroys(),
            Place::New => is_new && site.previous.as_ref().is_some_and(|previous| previous.verb.destroys()),
            Place::Pattern(pattern) => {
                let previous = before.as_ref().map(|made| made.plain.clone());
                let plain = Site { operation: made.plain.clone(), previous };
                // A `*` at the end of an operation must not stand for the operation before it as well.
                let is_whole = pattern.contains(" after ") || pattern.ends_with(" first");
                let name = |site: &Site| if is_whole { site.to_string() } else { site.operation.to_string() };
                matches(pattern, &name(&site)) || matches(pattern, &name(&plain))
            }
        };
        let mut sprung = None;
        for (&trap, triggers) in &mut self.traps {
            for (trigger, seen) in triggers {
                if is_here(trigger) && (!trigger.needs_tear || can_tear()) {
                    *seen = seen.saturating_add(1);
                    if *seen >= trigger.visit && sprung.is_none() {
                        sprung = Some(Sprung { trap, site: site.clone(), trigger: trigger.clone() });
                    }
                }
            }
        }
        if !is_log {
            if self.latest.len() >= MOST_THREADS {
                self.latest.retain(|_, made| made.at.elapsed() < PROMPT);
            }
            self.latest.insert(thread, made);
        }
        sprung
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(matches("rename *.tmp after * snap*", "rename a.tmp after unlink snapshot") && matches("*", ""));
        assert!(!matches("rename *.tmp", "rename a.tmp.old") && !matches("ab*ba", "aba") && !matches("a", "ab"));
    }
}
