//! A correct Kafka, with transactions, and clients that use it as Jepsen's do. It gives histories of any length.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub struct Shape {
    /// The final polls come after these.
    pub ops: u64,
    pub clients: usize,
    /// Those in use at a time.
    pub keys: usize,
    pub sends_per_key: u64,
    pub most_steps: usize,
    /// The share of the operations that fail or end unknown, and that of those which change a consumer's keys.
    pub errors: f64,
    pub assigns: f64,
    /// Whether the final polls are marked, as in our own runs.
    pub marks: bool,
}

/// What the benchmark checks. Each message is polled about six times.
pub const BUSY: Shape = Shape {
    ops: 1_000_000,
    clients: 20,
    keys: 12,
    sends_per_key: 1024,
    most_steps: 4,
    errors: 0.02,
    assigns: 1.0 / 64.0,
    marks: false,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Ok,
    Fail,
    Info,
}

#[derive(Clone, Debug)]
pub enum Step {
    Send {
        key: u64,
        offset: Option<i64>,
        value: u64,
    },
    /// Each key's offsets and values.
    Poll(BTreeMap<u64, Vec<(i64, u64)>>),
}

#[derive(Clone, Debug)]
pub struct Op {
    pub call: u64,
    pub ret: u64,
    pub process: usize,
    pub end: End,
    /// `assign` and `subscribe` have keys, and the others steps.
    pub f: &'static str,
    pub keys: Vec<u64>,
    pub steps: Vec<Step>,
    pub rebalanced: Vec<u64>,
    pub is_final: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Open,
    Committed(u64),
    Aborted,
}

#[derive(Default)]
struct Client {
    process: usize,
    places: BTreeMap<u64, usize>,
    /// Where it will stand if its transaction commits.
    moved: BTreeMap<u64, usize>,
    is_subscribed: bool,
    /// Its operation, and how many of the steps are done. One more stands for the commit.
    running: Option<(Op, usize)>,
}

struct Broker<'o> {
    shape: Shape,
    rng: SmallRng,
    logs: Vec<Vec<Slot>>,
    /// Each key in use, and its last value.
    live: Vec<(u64, u64)>,
    events: u64,
    /// Hears of each invocation, and with `true` of each completion.
    hear: &'o mut dyn FnMut(&Op, bool),
}

const MOST_POLLED: usize = 100;
const KEYS_PER_FINAL_POLL: usize = 8;

pub fn simulate(shape: Shape, seed: u64, hear: &mut dyn FnMut(&Op, bool)) {
    let (logs, live) = (vec![Vec::new(); shape.keys], (0..shape.keys as u64).map(|key| (key, 0)).collect());
    let mut broker = Broker { shape, rng: SmallRng::seed_from_u64(seed), logs, live, events: 0, hear };
    let mut clients: Vec<Client> = (0..shape.clients).map(|process| Client { process, ..Client::default() }).collect();
    let mut begun = 0;
    while broker.events < 2 * shape.ops {
        let client = &mut clients[broker.rng.random_range(0..shape.clients)];
        if client.running.is_some() {
            broker.advance(client);
        } else if begun < shape.ops {
            begun += 1;
            let op = broker.choose(client);
            broker.begin(client, op);
        }
    }
    broker.poll_to_the_end(clients.iter().map(|client| client.process + 1).max().unwrap_or(0));
}

fn blank(f: &'static str, keys: Vec<u64>, steps: Vec<Step>) -> Op {
    Op { call: 0, ret: 0, process: 0, end: End::Ok, f, keys, steps, rebalanced: Vec::new(), is_final: false }
}

impl Broker<'_> {
    fn choose(&mut self, client: &Client) -> Op {
        let Broker { shape, rng, logs, live, .. } = self;
        let mut op = if client.places.is_empty() || rng.random_bool(shape.assigns) {
            let keys = (0..3).map(|_| live[rng.random_range(0..shape.keys)].0).collect();
            blank(if rng.random_bool(0.25) { "subscribe" } else { "assign" }, keys, Vec::new())
        } else {
            let count = rng.random_range(1..=shape.most_steps);
            let step = |_| {
                if rng.random_bool(0.5) {
                    return Step::Poll(BTreeMap::new());
                }
                let slot = &mut live[rng.random_range(0..shape.keys)];
                if slot.1 == shape.sends_per_key {
                    *slot = (logs.len() as u64, 0);
                    logs.push(Vec::new());
                }
                slot.1 += 1;
                Step::Send { key: slot.0, offset: None, value: slot.1 }
            };
            let steps: Vec<Step> = (0..count).map(step).collect();
            let polls = steps.iter().filter(|step| matches!(step, Step::Poll(_))).count();
            blank(
                if polls == 0 {
                    "send"
                } else if polls == count {
                    "poll"
                } else {
                    "txn"
                },
                Vec::new(),
                steps,
            )
        };
        if rng.random_bool(shape.errors) {
            op.end = if rng.random_bool(0.5) { End::Fail } else { End::Info };
        }
        op
    }

    fn begin(&mut self, client: &mut Client, op: Op) {
        let op = Op { call: self.events, process: client.process, ..op };
        self.events += 1;
        (self.hear)(&op, false);
        client.moved = client.places.clone();
        client.running = Some((op, 0));
    }

    fn advance(&mut self, client: &mut Client) {
        let Some((mut op, done)) = client.running.take() else { return };
        let is_at_commit = done == op.steps.len();
        match op.steps.get_mut(done) {
            Some(Step::Send { key, offset, .. }) => {
                *offset = Some(self.logs[*key as usize].len() as i64);
                self.logs[*key as usize].push(Slot::Open);
            }
            Some(Step::Poll(polled)) => {
                if client.is_subscribed && self.rng.random_bool(self.shape.assigns) {
                    for (&key, place) in &mut client.moved {
                        *place = self.committed_place(key);
                        client.places.insert(key, *place);
                        op.rebalanced.push(key);
                    }
                }
                *polled = self.poll(&mut client.moved);
            }
            None if is_at_commit => self.commit(client, &mut op),
            None => {
                op.ret = self.events;
                self.events += 1;
                (self.hear)(&op, true);
                if op.end == End::Info {
                    *client = Client { process: client.process + self.shape.clients, ..Client::default() };
                }
                return;
            }
        }
        client.running = Some((op, done + 1));
    }

    /// Where some other consumer may have left off.
    fn committed_place(&mut self, key: u64) -> usize {
        let end = self.logs[key as usize].len();
        self.rng.random_range(end.saturating_sub(20)..=end)
    }

    /// Nothing can be read behind the message of an open transaction.
    fn poll(&mut self, places: &mut BTreeMap<u64, usize>) -> BTreeMap<u64, Vec<(i64, u64)>> {
        let mut polled = BTreeMap::<u64, Vec<_>>::new();
        for (&key, place) in places {
            for &slot in
                self.logs[key as usize][*place..].iter().take(MOST_POLLED).take_while(|&&slot| slot != Slot::Open)
            {
                if let Slot::Committed(value) = slot {
                    polled.entry(key).or_default().push((*place as i64, value));
                }
                *place += 1;
            }
        }
        polled
    }

    fn commit(&mut self, client: &mut Client, op: &mut Op) {
        let commits = op.end == End::Ok || (op.end == End::Info && self.rng.random_bool(0.5));
        for step in &mut op.steps {
            if let Step::Send { key, offset, value } = step {
                let slot = if commits { Slot::Committed(*value) } else { Slot::Aborted };
                self.logs[*key as usize][offset.unwrap() as usize] = slot;
                offset.take_if(|_| self.rng.random_bool(if op.end == End::Ok { self.shape.errors / 4.0 } else { 0.5 }));
            }
        }
        if commits && op.steps.is_empty() {
            let kept = std::mem::take(&mut client.places);
            let mut start = |key| if op.is_final { 0 } else { self.committed_place(key) };
            client.places =
                op.keys.iter().map(|&key| (key, kept.get(&key).copied().unwrap_or_else(|| start(key)))).collect();
            client.is_subscribed = op.f == "subscribe";
        } else if commits {
            client.places = std::mem::take(&mut client.moved);
        }
    }

    fn poll_to_the_end(&mut self, process: usize) {
        let mut client = Client { process, ..Client::default() };
        let mut call = |broker: &mut Broker, op: Op| {
            let before = client.places.clone();
            broker.begin(&mut client, Op { is_final: true, ..op });
            while client.running.is_some() {
                broker.advance(&mut client);
            }
            client.places != before
        };
        for keys in (0..self.logs.len() as u64).collect::<Vec<_>>().chunks(KEYS_PER_FINAL_POLL) {
            call(self, blank("assign", keys.into(), Vec::new()));
            while call(self, blank("poll", Vec::new(), vec![Step::Poll(BTreeMap::new())])) {}
        }
    }
}

pub fn write_event(out: &mut impl Write, op: &Op, has_ended: bool, marks: bool) -> io::Result<()> {
    let kind = ["ok", "fail", "info"][op.end as usize];
    let (index, kind) = if has_ended { (op.ret, kind) } else { (op.call, "invoke") };
    let Op { process, f, .. } = op;
    write!(out, r#"{{"index":{index},"time":{},"process":{process},"type":"{kind}","f":"{f}","value":"#, index * 100)?;
    let comma = |place: usize| if place > 0 { "," } else { "" };
    if op.steps.is_empty() {
        write!(out, "{:?}", op.keys)?;
    } else {
        write!(out, "[")?;
        for (place, step) in op.steps.iter().enumerate() {
            write!(out, "{}", comma(place))?;
            match step {
                Step::Send { key, offset: Some(offset), value } if has_ended => {
                    write!(out, r#"["send",{key},[{offset},{value}]]"#)
                }
                Step::Send { key, value, .. } if has_ended && op.end == End::Ok => {
                    write!(out, r#"["send",{key},[null,{value}]]"#)
                }
                Step::Send { key, value, .. } => write!(out, r#"["send",{key},{value}]"#),
                Step::Poll(polled) if has_ended => write!(out, r#"["poll",{}]"#, serde_json::to_string(polled)?),
                Step::Poll(_) => write!(out, r#"["poll"]"#),
            }?;
        }
        write!(out, "]")?;
    }
    if has_ended && !op.rebalanced.is_empty() {
        write!(out, r#","rebalance-log":[{{"keys":{:?}}}]"#, op.rebalanced)?;
    }
    writeln!(out, "{}}}", if op.is_final && marks { r#","final":true"# } else { "" })
}

pub fn write_history(shape: Shape, seed: u64, out: impl Write) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    let mut outcome = Ok(());
    simulate(shape, seed, &mut |op, has_ended| {
        if outcome.is_ok() {
            outcome = write_event(&mut out, op, has_ended, shape.marks);
        }
    });
    outcome.and_then(|()| out.flush())
}
