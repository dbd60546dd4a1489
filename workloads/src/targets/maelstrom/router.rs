//! Carries every message: delays it, has it cross the run's links, counts it and hands it over.

use super::complaints::{Complaints, Mistake};
use super::journal::Journal;
use super::json::without_repeated_keys;
use super::message::{Line, quoted};
use super::meter::Meter;
use super::options::{Distribution, Options};
use super::services::{self, Services};
use crate::api::Site;
use crate::support::terminal;
use anyhow::Result;
use nemesis::Stop;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Message;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, mpsc};

/// Of the messages that are under way, or that their nodes have yet to read.
const MOST_WAITING_BYTES: usize = 256 << 20;
/// A restarted node that needs others in order to answer `init` hears them after this long.
const DEAF_AFTER_RESTART: Duration = Duration::from_secs(1);

pub(super) type Network = Rc<RefCell<Router>>;

/// A node, a service or a client. The nodes come first, in their own order.
pub(super) type Address = usize;

/// A node's process, from one start until it ends.
#[derive(Default)]
pub(super) struct Incarnation {
    /// What has yet to go to its standard input.
    unwritten: RefCell<Vec<u8>>,
    pub has_more: Notify,
    pub ended: Stop,
    is_initialized: Cell<bool>,
    /// Until then, or until it has been initialized, it hears nothing from other nodes.
    deaf_until: Option<Instant>,
}

struct Node {
    host: usize,
    /// `None` while it is down.
    process: Option<Rc<Incarnation>>,
    was_ever_initialized: bool,
}

enum Role {
    Node,
    Service,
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
    pub site: Site,
    pub options: Options,
    pub complaints: Complaints,
    pub journal: Journal,
    pub meter: Meter,
    rng: ChaCha8Rng,
    nodes: Vec<Node>,
    services: Services,
    parties: Vec<Party>,
    addresses: HashMap<String, Address>,
    clients: usize,
    /// By when they are due, and then by when they were put here.
    under_way: BTreeMap<(Instant, u64), Envelope>,
    postponed: u64,
    earlier_due: Rc<Notify>,
    waiting_bytes: usize,
    /// Whether any node has sent another anything.
    pub has_crossings: bool,
}

impl Router {
    pub fn start(site: &Site, options: &Options) -> Result<Network> {
        let node = |name: &String| Node { host: site.links.host(name), process: None, was_ever_initialized: false };
        let mut router = Router {
            site: site.clone(),
            options: options.clone(),
            complaints: Complaints::new(site),
            meter: Meter::default(),
            nodes: options.names.iter().map(node).collect(),
            journal: Journal::create(site)?,
            rng: ChaCha8Rng::seed_from_u64(site.settings.seed),
            services: Services::default(),
            parties: Vec::new(),
            addresses: HashMap::new(),
            clients: 0,
            under_way: BTreeMap::new(),
            postponed: 0,
            earlier_due: Rc::default(),
            waiting_bytes: 0,
            has_crossings: false,
        };
        for name in &options.names {
            router.add(name.clone(), Role::Node);
        }
        for name in services::NAMES {
            router.add(name.into(), Role::Service);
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

    fn name(&self, address: Address) -> &str {
        &self.parties[address].name
    }

    pub fn complain(&self, mistake: Mistake, about: Address, what: impl FnOnce() -> String) {
        self.complaints.make(mistake, self.name(about), what);
    }

    /// Leads a node's messages to a new process.
    pub fn connect(&mut self, node: Address) -> Rc<Incarnation> {
        if let Some(old) = self.nodes[node].process.clone() {
            self.disconnect(node, &old);
        }
        let deaf_until = self.was_ever_initialized(node).then(|| Instant::now() + DEAF_AFTER_RESTART);
        self.nodes[node].process.insert(Rc::new(Incarnation { deaf_until, ..Incarnation::default() })).clone()
    }

    /// Gives up the messages that the process has not read.
    pub fn disconnect(&mut self, node: Address, incarnation: &Rc<Incarnation>) {
        self.nodes[node].process.take_if(|process| Rc::ptr_eq(process, incarnation));
        incarnation.ended.now();
        self.take_unwritten(incarnation);
    }

    pub fn take_unwritten(&mut self, incarnation: &Incarnation) -> Vec<u8> {
        let bytes = incarnation.unwritten.take();
        self.waiting_bytes -= bytes.len();
        bytes
    }

    /// The node's process, if that is alive and has answered `init`.
    pub fn initialized(&self, node: Address) -> Option<Rc<Incarnation>> {
        self.nodes[node].process.clone().filter(|incarnation| incarnation.is_initialized.get())
    }

    pub fn note_initialized(&mut self, node: Address) {
        self.nodes[node].was_ever_initialized = true;
        self.nodes[node].process.iter().for_each(|incarnation| incarnation.is_initialized.set(true));
    }

    pub fn was_ever_initialized(&self, node: Address) -> bool {
        self.nodes[node].was_ever_initialized
    }

    /// Takes a line that a node has printed.
    pub fn take_line(&mut self, node: Address, bytes: &[u8]) {
        let bytes = bytes.trim_ascii();
        if bytes.is_empty() {
            return;
        }
        if let Err(mistake) = self.route(node, bytes) {
            self.complain(Mistake::Message, node, || format!("printed {}, {mistake}", quoted(bytes)));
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
        let envelope = Envelope { id: self.meter.traffic.all.msg_count, sent: Instant::now(), src, dest, sender, body };
        self.meter.traffic.all.msg_count += 1;
        if self.options.log_net_send {
            self.print("send", &envelope);
        }
        if sender.is_some() && self.waiting_bytes > MOST_WAITING_BYTES {
            return self.complain(Mistake::Storm, dest, storm);
        }
        if self.is_with_client(&envelope) {
            self.meter.traffic.clients.msg_count += 1;
            return self.cross(envelope);
        }
        self.meter.traffic.servers.msg_count += 1;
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
        self.nodes.get(address).map(|node| node.host)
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
            Role::Node => self.write_to_node(envelope),
            Role::Client { mailbox, .. } => mailbox.send(envelope.body.clone()).is_ok(),
            Role::Service => true,
        };
        self.record(envelope, has_arrived);
        self.have_service_answer(envelope);
    }

    fn write_to_node(&mut self, Envelope { id, src, dest, body, .. }: &Envelope) -> bool {
        let Some(to) = &self.nodes[*dest].process else { return false };
        let is_deaf = !to.is_initialized.get() && to.deaf_until.is_some_and(|until| Instant::now() < until);
        if is_deaf && self.host(*src).is_some() {
            return false;
        }
        let mut unwritten = to.unwritten.borrow_mut();
        let before = unwritten.len();
        // No name needs escaping.
        let (src, dest) = (self.name(*src), self.name(*dest));
        let _ = writeln!(unwritten, r#"{{"id":{id},"src":"{src}","dest":"{dest}","body":{body}}}"#);
        self.waiting_bytes += unwritten.len() - before;
        to.has_more.notify_one();
        true
    }

    fn have_service_answer(&mut self, &Envelope { src, dest, ref body, .. }: &Envelope) {
        let Party { role: Role::Service, name } = &self.parties[dest] else { return };
        let Some(reply) = self.services.reply(name, &self.parties[src].name, body, &mut self.rng) else {
            let what = || format!("sent {name} {}, which is no request that it knows", quoted(body.get().as_bytes()));
            return self.complain(Mistake::StrayRequest, src, what);
        };
        self.send(dest, src, None, reply);
    }

    fn record(&mut self, envelope: &Envelope, has_arrived: bool) {
        if has_arrived {
            let is_with_client = self.is_with_client(envelope);
            let traffic = &mut self.meter.traffic;
            let counts = if is_with_client { &mut traffic.clients } else { &mut traffic.servers };
            counts.recv_count += 1;
            traffic.all.recv_count += 1;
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
