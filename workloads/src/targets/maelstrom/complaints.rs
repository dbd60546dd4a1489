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
    /// This and the next are harmless in a right program, and so only worth a note.
    StrayReply,
    StrayRequest,
}

impl Mistake {
    fn anomaly(self) -> Option<&'static str> {
        match self {
            Mistake::Message => Some("malformed-message"),
            Mistake::Reply => Some("malformed-reply"),
            Mistake::Storm => Some("message-storm"),
            Mistake::NoInit => Some("no-init"),
            Mistake::StrayReply | Mistake::StrayRequest => None,
        }
    }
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
        let here = std::env::current_dir().unwrap_or_default();
        format!("{node} {what}. Its log is {}", log.strip_prefix(here).unwrap_or(&log).display())
    }

    pub fn make(&self, mistake: Mistake, node: &str, what: impl FnOnce() -> String) {
        if !self.told.borrow_mut().insert(mistake) {
            return;
        }
        let explanation = self.with_log(node, &what());
        let Some(kind) = mistake.anomaly() else { return self.site.note(Notice::Remark { explanation }) };
        self.first.get_or_init(|| explanation.clone());
        self.site.note(Notice::Violation { kind: kind.into(), explanation, nodes: vec![node.into()] });
    }

    /// The first that makes the run invalid.
    pub fn first(&self) -> Option<&String> {
        self.first.get()
    }
}
