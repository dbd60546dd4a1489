//! Follows lost elements through the messages: who had each, which sends were lost, and who was restarted.

use super::missing::{Absence, Missing};
use crate::analysis::fault::Fault;
use crate::analysis::recording::Recording;
use crate::analysis::words::counted;
use crate::folder::messages::Message;
use checker::as_text;
use itertools::Itertools;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const MOST_FOLLOWED: usize = 2000;
const MOST_MESSAGES: usize = 24;
const MOST_NODES_TOLD: usize = 8;
/// A number in a field whose name ends like this is bookkeeping, although it may equal an element.
const BOOKKEEPING: [&str; 11] =
    ["id", "to", "seq", "term", "count", "index", "offset", "version", "clock", "code", "time"];

/// Whether this is Maelstrom's name for a client.
pub fn is_client(name: &str) -> bool {
    name.strip_prefix('c').is_some_and(|number| number.parse::<u64>().is_ok())
}

/// Visits whatever in a body may be an element.
fn each_element(body: &Value, visit: &mut dyn FnMut(&str)) {
    match body {
        Value::Array(items) => items.iter().for_each(|item| each_element(item, visit)),
        Value::Object(fields) => {
            for (name, field) in fields {
                visit(name);
                if !field.is_number() || !BOOKKEEPING.iter().any(|ending| name.ends_with(ending)) {
                    each_element(field, visit);
                }
            }
        }
        simple => visit(&as_text(simple)),
    }
}

/// What the messages show of one element at one node.
#[derive(Default)]
struct Holder {
    /// When it first got the element, and from whom.
    first: Option<(u64, String)>,
    /// When it last got the element or sent it.
    latest: Option<u64>,
    sent_to: BTreeSet<String>,
    /// The first message that was lost on its way here with the element, and how many were.
    first_lost: Option<(u64, String)>,
    lost: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Fate {
    /// The node had it, and was started anew at this time.
    Forgotten(u64),
    Ignored,
    Lost,
    NeverSent,
}

pub struct Trail<'a> {
    absences: &'a [Absence<'a>],
    /// The element that the anomaly names.
    pub featured: String,
    /// For each element, when its add began, and its holders.
    elements: HashMap<&'a str, (u64, BTreeMap<String, Holder>)>,
    /// When each node was sent `init`.
    starts: BTreeMap<String, Vec<u64>>,
    /// When the last message arrived that was sent from one node to another.
    contacts: HashMap<(String, String), u64>,
    /// How many messages between nodes were too long to be kept whole.
    cut: usize,
    pub has_messages: bool,
    /// The first message of each sort that carried the featured element, and the restarts of its holders.
    shown: Vec<Message<'static>>,
}

impl<'a> Trail<'a> {
    /// `named` are the indices of the anomaly's operations.
    pub fn of(absences: &'a [Absence<'a>], named: &[u64]) -> Option<Trail<'a>> {
        let featured = absences.iter().find(|absence| named.contains(&absence.add.index())).or(absences.first())?;
        let followed = [featured].into_iter().chain(absences).unique_by(|absence| &absence.element).take(MOST_FOLLOWED);
        let elements = followed.map(|absence| (&*absence.element, (absence.add.start, BTreeMap::new()))).collect();
        let (starts, contacts, shown) = Default::default();
        let featured = featured.element.clone();
        Some(Trail { absences, featured, elements, starts, contacts, cut: 0, has_messages: false, shown })
    }

    pub fn consider(&mut self, message: &Message) {
        self.has_messages = true;
        let (src, dest) = (&*message.src, &*message.dest);
        let body: Value = serde_json::from_str(message.body.get()).unwrap_or_default();
        if is_client(src) && body["type"] == "init" {
            self.starts.entry(dest.into()).or_default().push(message.sent);
            if self.elements[&*self.featured].1.get(dest).is_some_and(|holder| holder.latest.is_some()) {
                self.show(message);
            }
            return;
        }
        if !is_client(src) && !is_client(dest) {
            self.cut += usize::from(body.is_string());
            self.contacts.extend(message.arrived.map(|arrived| ((src.into(), dest.into()), arrived)));
        }
        let mut carried = BTreeSet::new();
        let mut visit = |element: &str| {
            let found = self.elements.get_key_value(element).filter(|(_, (since, _))| message.sent >= *since);
            carried.extend(found.map(|(element, _)| *element));
        };
        match &body {
            // The last number of a body that was cut short may be only the start of one.
            Value::String(start) => start.split([',', '[', ']', ' ']).skip(1).for_each(&mut visit),
            whole => each_element(whole, &mut visit),
        }
        for element in carried {
            self.carry(element, message);
        }
    }

    fn carry(&mut self, element: &str, message: &Message) {
        let (src, dest) = (&*message.src, &*message.dest);
        let Some((_, holders)) = self.elements.get_mut(element) else { return };
        if !is_client(src) {
            let sender = holders.entry(src.into()).or_default();
            sender.latest = sender.latest.max(Some(message.sent));
            sender.sent_to.extend((!is_client(dest)).then(|| dest.to_owned()));
        }
        if is_client(dest) {
            return;
        }
        let receiver = holders.entry(dest.into()).or_default();
        if let Some(arrived) = message.arrived {
            receiver.first.get_or_insert_with(|| (arrived, if is_client(src) { "a client" } else { src }.into()));
            receiver.latest = receiver.latest.max(Some(arrived));
        } else {
            receiver.first_lost.get_or_insert_with(|| (message.sent, src.into()));
            receiver.lost += 1;
        }
        let is_alike = |other: &Message| {
            (&*other.src, &*other.dest, other.arrived.is_some()) == (src, dest, message.arrived.is_some())
        };
        if element == self.featured && !self.shown.iter().any(is_alike) {
            self.show(message);
        }
    }

    fn show(&mut self, message: &Message) {
        // The node that lacks the element is what the story is about, so its messages have room of their own.
        let is_lacking = self.absences[0].read.operation.node() == Some(&message.dest);
        if self.shown.len() < if is_lacking { MOST_MESSAGES } else { MOST_MESSAGES * 2 / 3 } {
            self.shown.push(message.owned());
        }
    }

    fn holder(&self, absence: &Absence) -> Option<&Holder> {
        self.elements.get(&*absence.element)?.1.get(absence.read.operation.node()?)
    }

    fn restart_after(&self, node: &str, time: u64) -> Option<u64> {
        self.starts.get(node)?.iter().copied().find(|&start| start > time)
    }

    fn fate(&self, absence: &Absence) -> Fate {
        let node = absence.read.operation.node().unwrap_or_default();
        match self.holder(absence) {
            Some(Holder { latest: Some(latest), .. }) => {
                let restart = self.restart_after(node, *latest).filter(|&start| start < absence.read.last_seen());
                restart.map_or(Fate::Ignored, Fate::Forgotten)
            }
            Some(Holder { lost: 1.., .. }) => Fate::Lost,
            _ => Fate::NeverSent,
        }
    }

    /// Whether the featured element was forgotten in a restart, where the marked read lacks it.
    pub fn is_forgotten(&self) -> bool {
        self.absences
            .iter()
            .find(|absence| absence.element == self.featured)
            .is_some_and(|one| matches!(self.fate(one), Fate::Forgotten(_)))
    }

    /// What became of the featured element at each node, with those that lack it first.
    pub fn sentences(&self, recording: &Recording) -> Vec<String> {
        let (element, holders) = (&self.featured, &self.elements[&*self.featured].1);
        let lacking = self.absences.iter().filter(|absence| absence.element == *element).collect_vec();
        let cause = |node: &str, time: u64| {
            let hits = |fault: &&Fault| fault.start <= time && fault.nodes.iter().any(|own| own == node);
            recording
                .faults
                .iter()
                .rfind(hits)
                .map(|fault| format!(", after {}", recording.brief(fault)))
                .unwrap_or_default()
        };
        let history = |node: &str, Holder { first, sent_to, latest, .. }: &Holder| {
            let got = first.as_ref().map_or(format!("had {element}"), |(time, from)| {
                format!("got {element} from {from} at {}", recording.clock(*time))
            });
            let sent = if sent_to.is_empty() { "no other node".into() } else { sent_to.iter().join(", ") };
            let restart = latest.and_then(|latest| self.restart_after(node, latest));
            let restart = restart.map(|time| {
                format!(
                    " It was restarted at {}{}, and no message has brought it {element} since.",
                    recording.clock(time),
                    cause(node, time)
                )
            });
            format!("{node} {got}, and sent it to {sent}.{}", restart.unwrap_or_default())
        };
        let of_lacking = lacking.iter().map(|absence| {
            let (node, read) = (absence.read.operation.node().unwrap_or("the node"), absence.read.index());
            match (self.fate(absence), self.holder(absence)) {
                (Fate::Forgotten(_), Some(holder)) => format!("{} Its read #{read} lacks it.", history(node, holder)),
                (Fate::Ignored, Some(holder)) => {
                    format!("{} It has not been restarted since, and yet its read #{read} lacks it.", history(node, holder))
                }
                (_, Some(Holder { first_lost: Some((time, from)), lost, .. })) => {
                    let in_force = recording.faults.iter().find(|fault| (fault.start..=recording.end_of(fault)).contains(time));
                    let during = in_force.map(|fault| format!(", during {}", recording.brief(fault))).unwrap_or_default();
                    let contact = self.contacts.get(&(from.clone(), node.into())).filter(|contact| *contact > time);
                    let contact = contact.map(|&at| format!(" Other messages from {from} did reach it later, the last at {}.", recording.clock(at)));
                    let again = match lost {
                        1 => "Nobody sent it there again.".into(),
                        _ => format!("So were all {lost} that carried it there."),
                    };
                    format!(
                        "{node} never got {element}. The message from {from} that carried it there at {} was lost{during}. {again}{}",
                        recording.clock(*time),
                        contact.unwrap_or_default()
                    )
                }
                _ => format!("{node} never got {element}, since no node sent it there."),
            }
        });
        let is_lacking = |node: &str| lacking.iter().any(|absence| absence.read.operation.node() == Some(node));
        let others = holders.iter().filter(|(node, holder)| !is_lacking(node) && holder.latest.is_some());
        let others =
            others.sorted_by_key(|(_, holder)| holder.first.clone()).map(|(node, holder)| history(node, holder));
        let caveat = (self.cut > 0).then(|| {
            format!("Of {}, only the start was kept, so the rest may have had it.", counted(self.cut, "long message"))
        });
        of_lacking.take(MOST_NODES_TOLD / 2).chain(others).take(MOST_NODES_TOLD).chain(caveat).collect()
    }

    /// Every missing element, by the node that lacks it and by what became of it.
    pub fn missing(&self, recording: &Recording) -> Vec<Missing> {
        let groups = self.absences.iter().into_group_map_by(|absence| {
            (absence.read.operation.node(), self.elements.contains_key(&*absence.element).then(|| self.fate(absence)))
        });
        let in_words = |((node, fate), group): ((Option<&str>, Option<Fate>), Vec<&Absence>)| {
            let fate = match fate {
                Some(Fate::Forgotten(time)) => format!("which had them until its restart at {}", recording.clock(time)),
                Some(Fate::Ignored) => "which got them, and has not been restarted since".into(),
                Some(Fate::Lost) => "since each message that carried them there was lost".into(),
                Some(Fate::NeverSent) => "to which no node sent them".into(),
                None => "and too many to follow through the messages".into(),
            };
            let elements = group.iter().map(|absence| absence.element.clone()).collect();
            Missing { words: format!("missing on {}, {fate}", node.unwrap_or("a node")), elements }
        };
        groups
            .into_iter()
            .sorted_by_key(|(cause, group)| (std::cmp::Reverse(group.len()), *cause))
            .map(in_words)
            .collect()
    }

    pub fn into_messages(self) -> Vec<Message<'static>> {
        self.shown
    }
}
