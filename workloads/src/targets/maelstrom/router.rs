//! Carries every message: delays it, has it cross the run's links, counts it and hands it over.

use super::complaints::{Complaints, Mistake};
use super::journal::Journal;
use super::json::without_repeated_keys;
use super::message::{Line, quoted};
use super::options::{Distribution, Options};
use super::services::{self, Service};
use crate::api::Site;
use crate::support::terminal;
use anyhow::Result;
use checker::events::Traffic;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Message;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, mpsc};

/// Of the messages that are under way, or that their nodes have yet to read.
const MOST_WAITING_BYTES: usize = 256 << 20;

pub(super) type Network = Rc<RefCell<Router>>;

/// A node, a service or a client. The nodes come first, in their own order.
pub(super) type Address = usize;

/// The way to one process's standard input.
#[derive(Default)]
pub(super) struct Stdin {
    pub unwritten: RefCell<Vec<u8>>,
    pub has_more: Notify,
}

enum Role {
    Node {
        host: usize,
        /// `None` while it is down.
        stdin: Option<Rc<Stdin>>,
        /// After a restart it hears nothing from other nodes until then, or until it has been initialized.
        deaf_until: Option<Instant>,
    },
    Service(Box<dyn Service>),
    Client {
        mailbox: mpsc::UnboundedSender<Box<RawValue>>,
        /// The `index` of its latest operation.
        op: Option<u64>,
    },
}

struct Party {
    name: String,
    role: Role,
}

#[derive(Clone)]
struct Envelope {
    id: u64,
    sent: Instant,
    src: Address,
    dest: Address,
    /// The node whose link it has yet to cross. That is not `src` where a node passes a client's message on.
    sender: Option<Address>,
    body: Box<RawValue>,
}

pub(super) struct Router {
    site: Site,
    options: Options,
    complaints: Rc<Complaints>,
    journal: Journal,
    rng: ChaCha8Rng,
    parties: Vec<Party>,
    addresses: HashMap<String, Address>,
    clients: usize,
    /// By when they are due, and then by when they were put here.
    under_way: BTreeMap<(Instant, u64), Envelope>,
    postponed: u64,
    earlier_due: Rc<Notify>,
    waiting_bytes: usize,
    traffic: Traffic,
    /// Whether any node has sent another anything.
    pub has_crossings: bool,
}

impl Router {
    pub fn start(site: &Site, options: &Options, nodes: &[String], complaints: Rc<Complaints>) -> Result<Network> {
        let mut router = Router {
            site: site.clone(),
            options: options.clone(),
            complaints,
            journal: Journal::create(site)?,
            rng: ChaCha8Rng::seed_from_u64(site.settings.seed),
            parties: Vec::new(),
            addresses: HashMap::new(),
            clients: 0,
            under_way: BTreeMap::new(),
            postponed: 0,
            earlier_due: Rc::default(),
            waiting_bytes: 0,
            traffic: Traffic::default(),
            has_crossings: false,
        };
        for node in nodes {
            router.add(node.clone(), Role::Node { host: site.links.host(node), stdin: None, deaf_until: None });
        }
        for (name, service) in services::NAMES.into_iter().zip(services::all()) {
            router.add(name.into(), Role::Service(service));
        }
        let network = Rc::new(RefCell::new(router));
        tokio::task::spawn_local(keep_time(network.clone()));
        Ok(network)
    }

    fn add(&mut self, name: String, role: Role) -> Address {
        self.addresses.insert(name.clone(), self.parties.len());
        self.parties.push(Party { name, role });
        self.parties.len() - 1
    }

    pub fn add_client(&mut self, mailbox: mpsc::UnboundedSender<Box<RawValue>>) -> Address {
        self.clients += 1;
        self.add(format!("c{}", self.clients - 1), Role::Client { mailbox, op: None })
    }

    pub fn name(&self, address: Address) -> &str {
        &self.parties[address].name
    }

    /// Leads a node's messages to a new process, and gives up those that the old one has not read.
    pub fn connect(&mut self, node: Address, new: Option<Rc<Stdin>>) {
        if let Role::Node { stdin, .. } = &mut self.parties[node].role {
            let old = std::mem::replace(stdin, new);
            self.waiting_bytes -= old.map_or(0, |old| old.unwritten.take().len());
        }
    }

    pub fn is_connected(&self, node: Address, to: &Rc<Stdin>) -> bool {
        matches!(&self.parties[node].role, Role::Node { stdin: Some(stdin), .. } if Rc::ptr_eq(stdin, to))
    }

    pub fn take_unwritten(&mut self, stdin: &Stdin) -> Vec<u8> {
        let bytes = stdin.unwritten.take();
        self.waiting_bytes -= bytes.len();
        bytes
    }

    pub fn set_deaf_until(&mut self, node: Address, time: Option<Instant>) {
        if let Role::Node { deaf_until, .. } = &mut self.parties[node].role {
            *deaf_until = time;
        }
    }

    /// Takes a line that a node has printed.
    pub fn take_line(&mut self, node: Address, bytes: &[u8]) {
        let bytes = bytes.trim_ascii();
        if bytes.is_empty() {
            return;
        }
        if let Err(mistake) = self.route(node, bytes) {
            self.complaints.make(Mistake::Message, self.name(node), || format!("printed {}, {mistake}", quoted(bytes)));
        }
    }

    fn route(&mut self, node: Address, bytes: &[u8]) -> Result<(), String> {
        let bytes = without_repeated_keys(bytes);
        let line = Line::parse(&bytes)?;
        let find = |field: &str, name: &str| {
            let unknown = || format!("whose {field} must be the name of a node as in init, a client or a service");
            self.addresses.get(name).copied().ok_or_else(unknown)
        };
        let src = find("src", &line.src)?;
        let dest = find("dest", &line.dest)?;
        self.send(src, dest, Some(node), line.body.to_owned());
        Ok(())
    }

    pub fn request(&mut self, client: Address, node: Address, body: &Value, for_op: Option<u64>) {
        if let Role::Client { op, .. } = &mut self.parties[client].role {
            *op = for_op;
        }
        self.send(client, node, None, to_raw_value(body).expect("a value is JSON"));
    }

    fn is_with_client(&self, envelope: &Envelope) -> bool {
        [envelope.src, envelope.dest].iter().any(|&end| matches!(self.parties[end].role, Role::Client { .. }))
    }

    fn send(&mut self, src: Address, dest: Address, sender: Option<Address>, body: Box<RawValue>) {
        let envelope = Envelope { id: self.traffic.all.msg_count, sent: Instant::now(), src, dest, sender, body };
        self.traffic.all.msg_count += 1;
        if self.options.log_net_send {
            self.print("send", &envelope);
        }
        if sender.is_some() && self.waiting_bytes > MOST_WAITING_BYTES {
            return self.complaints.make(Mistake::Storm, self.name(dest), storm);
        }
        if self.is_with_client(&envelope) {
            self.traffic.clients.msg_count += 1;
            return self.cross(envelope);
        }
        self.traffic.servers.msg_count += 1;
        match self.latency() {
            Duration::ZERO => self.cross(envelope),
            latency => self.postpone(envelope.sent + latency, envelope),
        }
    }

    fn latency(&mut self) -> Duration {
        let mean = u64::from(self.options.latency);
        match self.options.latency_dist {
            Distribution::Constant => Duration::from_millis(mean),
            Distribution::Uniform => Duration::from_millis(self.rng.random_range(0..=2 * mean)),
            Distribution::Exponential => {
                Duration::from_millis(mean).mul_f64((1.0 - self.rng.random::<f64>()).ln().abs())
            }
        }
    }

    fn postpone(&mut self, due: Instant, envelope: Envelope) {
        if self.next_due().is_none_or(|next| due < next) {
            self.earlier_due.notify_one();
        }
        self.waiting_bytes += size_of::<Envelope>() + envelope.body.get().len();
        self.postponed += 1;
        self.under_way.insert((due, self.postponed), envelope);
    }

    fn next_due(&self) -> Option<Instant> {
        self.under_way.first_key_value().map(|(&(due, _), _)| due)
    }

    fn carry_what_is_due(&mut self) {
        let now = Instant::now();
        while let Some(entry) = self.under_way.first_entry().filter(|entry| entry.key().0 <= now) {
            let envelope = entry.remove();
            self.waiting_bytes -= size_of::<Envelope>() + envelope.body.get().len();
            self.cross(envelope);
        }
    }

    fn host(&self, address: Address) -> Option<usize> {
        if let Role::Node { host, .. } = self.parties[address].role { Some(host) } else { None }
    }

    /// Faults act between nodes alone, on a message as it comes due.
    fn cross(&mut self, mut envelope: Envelope) {
        let from = envelope.sender.take().and_then(|sender| self.host(sender));
        let Some((from, to)) = from.zip(self.host(envelope.dest)) else { return self.deliver(&envelope) };
        self.has_crossings = true;
        let delays = self.site.links.carry(from, to, &mut self.rng);
        if delays.is_empty() {
            self.record(&envelope, false);
        }
        for delay in delays {
            if delay.is_zero() {
                self.deliver(&envelope)
            } else {
                self.postpone(Instant::now() + delay, envelope.clone())
            }
        }
    }

    fn deliver(&mut self, envelope: &Envelope) {
        let has_arrived = match &self.parties[envelope.dest].role {
            Role::Node { .. } => self.write_to_node(envelope),
            Role::Client { mailbox, .. } => mailbox.send(envelope.body.clone()).is_ok(),
            Role::Service(_) => true,
        };
        self.record(envelope, has_arrived);
        self.have_service_answer(envelope);
    }

    fn write_to_node(&mut self, Envelope { id, src, dest, body, .. }: &Envelope) -> bool {
        let Role::Node { stdin: Some(stdin), deaf_until, .. } = &self.parties[*dest].role else { return false };
        if deaf_until.is_some_and(|until| Instant::now() < until) && self.host(*src).is_some() {
            return false;
        }
        let mut unwritten = stdin.unwritten.borrow_mut();
        let before = unwritten.len();
        // No name needs escaping.
        let _ = writeln!(
            unwritten,
            r#"{{"id":{id},"src":"{}","dest":"{}","body":{body}}}"#,
            self.name(*src),
            self.name(*dest)
        );
        self.waiting_bytes += unwritten.len() - before;
        stdin.has_more.notify_one();
        true
    }

    fn have_service_answer(&mut self, &Envelope { src, dest, ref body, .. }: &Envelope) {
        let Ok([asker, Party { role: Role::Service(service), name }]) = self.parties.get_disjoint_mut([src, dest])
        else {
            return;
        };
        let Some(reply) = service.reply(&asker.name, body, &mut self.rng) else {
            let what = || format!("sent {name} {}, which is no request that it knows", quoted(body.get().as_bytes()));
            return self.complaints.make(Mistake::StrayRequest, &asker.name, what);
        };
        self.send(dest, src, None, reply);
    }

    fn record(&mut self, envelope: &Envelope, has_arrived: bool) {
        if has_arrived {
            let counts =
                if self.is_with_client(envelope) { &mut self.traffic.clients } else { &mut self.traffic.servers };
            counts.recv_count += 1;
            self.traffic.all.recv_count += 1;
            if self.options.log_net_recv {
                self.print("recv", envelope);
            }
        }
        let src = &self.parties[envelope.src];
        let dest = &self.parties[envelope.dest];
        let op_of = |party: &Party| if let Role::Client { op, .. } = party.role { op } else { None };
        self.journal.write(Message {
            sent: self.site.recorder.time_of(envelope.sent),
            arrived: has_arrived.then(|| self.site.recorder.time_of(Instant::now())),
            src: Cow::Borrowed(&src.name),
            dest: Cow::Borrowed(&dest.name),
            op: op_of(src).or(op_of(dest)),
            body: Cow::Borrowed(&envelope.body),
        });
    }

    fn print(&self, event: &str, Envelope { src, dest, body, .. }: &Envelope) {
        terminal::tell(format_args!("{event} {} → {} {body}", self.name(*src), self.name(*dest)));
    }

    /// The counts so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic.clone()
    }

    pub fn flush(&mut self) {
        self.journal.flush();
    }
}

fn storm() -> String {
    format!(
        "and the others have over {} MiB of messages waiting, so further ones are dropped. A node that passes on what it has seen before sends it round for ever",
        MOST_WAITING_BYTES >> 20
    )
}

async fn keep_time(network: Network) {
    let earlier_due = network.borrow().earlier_due.clone();
    loop {
        network.borrow_mut().carry_what_is_due();
        let next = network.borrow().next_due();
        match next {
            Some(due) => _ = tokio::time::timeout_at(due.into(), earlier_due.notified()).await,
            None => earlier_due.notified().await,
        }
    }
}
