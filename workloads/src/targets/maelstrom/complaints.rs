//! Tells of a node that breaks the protocol. Its author may well be a beginner.

use crate::api::Site;
use checker::events::Notice;
use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mistake {
    Message,
    Reply,
    Storm,
    NoInit,
    StrayReply,
    StrayRequest,
}

pub(super) struct Complaints {
    site: Site,
    /// All nodes run one program, so one example of each mistake is enough.
    told: RefCell<HashSet<Mistake>>,
    first: OnceCell<String>,
}

impl Complaints {
    pub fn new(site: &Site) -> Complaints {
        Complaints { site: site.clone(), told: RefCell::default(), first: OnceCell::new() }
    }

    /// `what` follows the node's name.
    pub fn with_log(&self, node: &str, what: &str) -> String {
        let log = self.site.logs.join(format!("{node}.log"));
        // A simulated run knows its folder only by a name that is the same in every replay.
        if let Ok(log) = log.strip_prefix(nemesis::Simulation::FOLDER) {
            return format!("{node} {what}. Its log is {} in the run's folder", log.display());
        }
        let here = std::env::current_dir().unwrap_or_default();
        format!("{node} {what}. Its log is {}", log.strip_prefix(here).unwrap_or(&log).display())
    }

    pub fn make(&self, mistake: Mistake, node: &str, what: impl FnOnce() -> String) {
        if !self.told.borrow_mut().insert(mistake) {
            return;
        }
        let explanation = self.with_log(node, &what());
        let kind = match mistake {
            Mistake::Message => "malformed-message",
            Mistake::Reply => "malformed-reply",
            Mistake::Storm => "message-storm",
            Mistake::NoInit => "no-init",
            // These are harmless in a right program, and so only worth a note.
            Mistake::StrayReply | Mistake::StrayRequest => return self.site.remark(explanation),
        };
        self.first.get_or_init(|| explanation.clone());
        self.site.note(Notice::Violation { kind: kind.into(), explanation, nodes: vec![node.into()] });
    }

    /// The first that makes the run invalid.
    pub fn first(&self) -> Option<&String> {
        self.first.get()
    }
}
