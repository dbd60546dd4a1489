//! Judges each client's own order: its polls go through a log message by message, and its sends go forwards.

use super::findings::{Evidence, Findings};
use super::index::{Index, NONE, Role, some};
use foldhash::HashMap;

/// A record that an operation sent or polled.
#[derive(Clone, Copy)]
struct Place {
    op: u32,
    record: u32,
    offset: i64,
}

/// Where a client's successful operations have left it, by key.
#[derive(Default)]
struct Client {
    polled: HashMap<u32, Place>,
    sent: HashMap<u32, Place>,
    /// Its latest `assign` or `subscribe` that did not fail.
    assignment: Option<u32>,
}

/// The latest place in each log of one operation at a time, without a table that would have to be emptied for each.
struct Latest(Vec<Place>);

impl Latest {
    fn new(index: &Index) -> Latest {
        Latest(vec![Place { op: NONE, record: NONE, offset: 0 }; index.logs.len()])
    }

    /// Returns the same operation's place before this one.
    fn replace(&mut self, key: u32, place: Place) -> Option<Place> {
        Some(std::mem::replace(&mut self.0[key as usize], place)).filter(|before| before.op == place.op)
    }
}

struct Walk<'f, 'a, 'h> {
    findings: &'f mut Findings<'a, 'h>,
    polled: Latest,
    sent: Latest,
    /// The keys that the current operation has polled or sent to.
    keys: Vec<u32>,
}

pub(super) fn judge(findings: &mut Findings) {
    let index = findings.index;
    let mut walk = Walk { findings, polled: Latest::new(index), sent: Latest::new(index), keys: Vec::new() };
    let mut clients = HashMap::<i64, Client>::default();
    for op in index.ops() {
        let entry = index.op(op);
        let client = clients.entry(entry.process).or_default();
        match entry.role {
            Role::Assign | Role::Subscribe if !entry.failed() => {
                let keys: Vec<u32> = index.assigned.of(op).collect();
                let is_kept = |key: &u32, _: &mut Place| keys.binary_search(key).is_ok();
                client.polled.retain(is_kept);
                // Jepsen forgets a producer's place here too, since a client may replace its producer with its consumer.
                client.sent.retain(is_kept);
                client.assignment = Some(op);
            }
            Role::Crash => *client = Client::default(),
            _ => {}
        }
        walk.polls(op, client);
        if index.has_committed(op) {
            walk.sends(op, client);
        }
        if index.last_ops[&entry.process] == op {
            clients.remove(&entry.process);
        }
    }
}

fn places(index: &Index, op: u32, records: impl Iterator<Item = u32>) -> impl Iterator<Item = (u32, Option<Place>)> {
    let place = move |(record, offset)| Place { op, record, offset };
    records.map(move |record| (index.record(record).key, index.placed(record).map(place)))
}

impl Walk<'_, '_, '_> {
    /// An operation that does not succeed must start in the right place too, but leaves its consumer where it was.
    fn polls(&mut self, op: u32, client: &mut Client) {
        let index = self.findings.index;
        let role = index.op(op).role;
        let rebalanced: Vec<u32> = index.rebalanced.of(op).collect();
        rebalanced.iter().for_each(|key| _ = client.polled.remove(key));
        for (key, place) in
            places(index, op, index.polled.of(op)).filter(|(key, _)| rebalanced.binary_search(key).is_err())
        {
            // A message of unknown offset may be anywhere, so nothing can be said of the step to the next.
            let place = place.unwrap_or(Place { op, record: NONE, offset: 0 });
            let before = self.polled.replace(key, place);
            self.keys.extend(before.is_none().then_some(key));
            match before {
                _ if place.record == NONE => {}
                Some(before) => self.step(key, before, place, None),
                None if role == Role::PollFrom => self.first_from_request(key, place),
                None => client
                    .polled
                    .get(&key)
                    .into_iter()
                    .for_each(|&before| self.step(key, before, place, client.assignment)),
            }
        }
        for key in self.keys.drain(..).filter(|_| role == Role::Poll && index.op(op).is_ok()) {
            client.polled.insert(key, self.polled.0[key as usize]);
        }
    }

    /// Judges two messages that a consumer got one after the other.
    fn step(&mut self, key: u32, before: Place, place: Place, assignment: Option<u32>) {
        let index = self.findings.index;
        let Some(record) = some(before.record).map(|record| index.record(record)) else { return };
        let skipped = some(record.next).filter(|&next| index.record(next).offset() < Some(place.offset));
        if place.offset > before.offset && skipped.is_none() {
            return;
        }
        let is_assigned_since = assignment.is_some_and(|op| op > before.op && index.op(op).role == Role::Assign);
        let is_first = |first: u32| index.record(first).offset() == Some(place.offset);
        if is_assigned_since && index.since(key, i64::MIN).next().is_some_and(is_first) {
            // An assign may seek to the beginning.
            return;
        }
        let is_internal = before.op == place.op;
        let kind = match (skipped.is_some(), is_internal) {
            (true, true) => "int-poll-skip",
            (true, false) => "poll-skip",
            (false, true) => "int-nonmonotonic-poll",
            (false, false) => "nonmonotonic-poll",
        };
        self.findings.blame(kind, key, || {
            let [first, second] = [before, place].map(|place| index.record_in_words(place.record));
            let next = if is_internal {
                "then".into()
            } else {
                format!("the same consumer's next message, in {}, was", index.cite(place.op))
            };
            let mut words = format!("{} polled {first}, and {next} {second}.", index.cite(before.op));
            words.extend(skipped.map(|skipped| format!(" {}", passed_over(index, key, skipped, place.offset))));
            if assignment.is_some_and(|op| index.op(op).role == Role::Subscribe) {
                words += " It had subscribed, but no rebalance-log names this key in between.";
            }
            let ops = skipped.map(|skipped| index.record(skipped).shown_by).into_iter().chain([before.op, place.op]);
            let evidence = Evidence::new(words, ops, [before, place].map(|place| index.record(place.record).message));
            skipped.into_iter().fold(evidence, |evidence, skipped| evidence.missing(index.record(skipped).message))
        });
    }

    fn first_from_request(&mut self, key: u32, Place { op, record, offset }: Place) {
        let index = self.findings.index;
        let Some(&start) = index.starts.get(&(op, key)) else { return };
        let message = index.record(record).message;
        let words = || {
            format!("{} asked for offset {start}, and began with {}.", index.cite(op), index.record_in_words(record))
        };
        if offset < start {
            self.findings.blame("nonmonotonic-poll", key, || Evidence::new(words(), [op], [message]));
        } else if let Some(skipped) =
            index.since(key, start).next().filter(|&first| index.record(first).offset() < Some(offset))
        {
            self.findings.blame("poll-skip", key, || {
                let words = format!("{} {}", words(), passed_over(index, key, skipped, offset));
                Evidence::new(words, [index.record(skipped).shown_by, op], [message])
                    .missing(index.record(skipped).message)
            });
        }
    }

    /// A send of unknown outcome may land at any later time, so only a successful one binds those that follow it.
    fn sends(&mut self, op: u32, client: &mut Client) {
        let index = self.findings.index;
        let is_clear = |&(_, place): &(u32, Place)| !index.message_of(place.record).is_repeated;
        for (key, place) in
            places(index, op, index.sent.of(op)).filter_map(|(key, place)| Some((key, place?))).filter(is_clear)
        {
            let within = self.sent.replace(key, place);
            self.keys.extend(within.is_none().then_some(key));
            let Some(before) = within.or_else(|| client.sent.get(&key).copied()) else { continue };
            if place.offset < before.offset {
                let kind = if within.is_some() { "int-nonmonotonic-send" } else { "nonmonotonic-send" };
                self.findings.blame(kind, key, || {
                    let [first, second] = [before, place].map(|place| index.record_in_words(place.record));
                    let next = if within.is_some() {
                        "then".into()
                    } else {
                        format!("later the same client, in {}, sent", index.cite(op))
                    };
                    let words = format!("{} sent {first}, and {next} {second}.", index.cite(before.op));
                    Evidence::new(
                        words,
                        [before.op, op],
                        [before, place].map(|place| index.record(place.record).message),
                    )
                });
            } else if within.is_some()
                && some(index.record(before.record).next)
                    .is_some_and(|next| index.record(next).offset() < Some(place.offset))
            {
                self.findings.allow("int-send-skip", key);
            }
        }
        for key in self.keys.drain(..).filter(|_| index.op(op).is_ok()) {
            client.sent.insert(key, self.sent.0[key as usize]);
        }
    }
}

/// A sentence on the records from `first` up to an offset.
fn passed_over(index: &Index, key: u32, first: u32, end: i64) -> String {
    let count = index.since(key, index.record(first).offset().unwrap_or(end)).len() - index.since(key, end).len();
    let others = if count > 1 { format!("{count} messages, for the first of which") } else { "a message:".into() };
    format!("That skips {others} {}.", index.origin_in_words(first))
}
