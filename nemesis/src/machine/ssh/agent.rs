//! The program on a real host. It has a local machine do what the controller asks. When the controller hangs up or
//! falls silent, it heals and stops its node.

use super::firewall::Firewall;
use super::login::AGENT_FOLDER;
use super::pipes;
use super::protocol::{Deferred, Event, HEARTBEAT, Hello, Incarnation, LONGEST_SILENCE, NetworkFaults, Order, Request};
use crate::machine::calls::{Backend, Control};
use crate::machine::local::Local;
use crate::machine::network::namespaces::Host;
use crate::machine::process::logs;
use crate::machine::process::program::Program;
use crate::machine::process::tree::sockets::{Endpoint, have_only_others_begun_to_listen, listening_sockets};
use anyhow::{Context, Result, bail, ensure};
use futures_util::future::{join_all, select_all};
use nix::sys::signal::{SigHandler, Signal};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender, TrySendError};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

const TICK: Duration = Duration::from_millis(25);
/// Reading the firewall's counters starts a process, so it is done less often.
const COUNTER_TICK: Duration = Duration::from_millis(300);
/// The node's log and output wait while this many events have yet to be sent.
const BACKLOG: usize = 16;
const LOG_PIECE: usize = 64 << 10;
/// When more of the log than this has yet to be sent, the link is too slow for it, and that part is given up.
const MOST_UNSENT: u64 = 8 << 20;
/// How long the node lives on for the deferred commands. The last of the log gets half as long.
const LAST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_DEFERRED: Duration = Duration::from_secs(30);

// This takes over before `main`, so that any program with this crate in it can be its own agent, even a test binary.
ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_agent() {
        let Some(folder) = std::env::var_os(AGENT_FOLDER) else { return };
        // SAFETY: there is one thread. The signal is one that Rust's start-up code would have ignored.
        unsafe {
            std::env::remove_var(AGENT_FOLDER);
            let _ = nix::sys::signal::signal(Signal::SIGPIPE, SigHandler::SigIgn);
        }
        let outcome = serve(folder.as_ref()).inspect_err(|error| _ = writeln!(io::stderr(), "error: {error:#}"));
        std::process::exit(i32::from(outcome.is_err()));
    }
}

/// Sends events from a thread of its own, so that a dead link cannot hold the agent up.
#[derive(Clone)]
struct Outbox {
    events: mpsc::Sender<Event>,
    unsent: Arc<AtomicUsize>,
}

impl Outbox {
    fn start() -> Outbox {
        let (events, waiting) = mpsc::channel();
        let unsent = Arc::<AtomicUsize>::default();
        let count = unsent.clone();
        std::thread::spawn(move || -> io::Result<()> {
            loop {
                let event = waiting.recv_timeout(HEARTBEAT);
                // The line break in front ends whatever the login scripts have printed.
                let line = format!("\n{}\n", serde_json::to_string(event.as_ref().unwrap_or(&Event::Alive))?);
                io::stdout().write_all(line.as_bytes())?;
                match event {
                    Ok(_) => _ = count.fetch_sub(1, Ordering::Relaxed),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                }
            }
        });
        Outbox { events, unsent }
    }

    fn send(&self, event: Event) {
        self.unsent.fetch_add(1, Ordering::Relaxed);
        let _ = self.events.send(event);
    }

    fn reply(&self, number: u64, outcome: Result<Value>) {
        self.send(Event::Reply(number, outcome.map_err(|error| format!("{error:#}"))));
    }

    fn unsent(&self) -> usize {
        self.unsent.load(Ordering::Relaxed)
    }
}

struct Agent {
    hello: Hello,
    outbox: Outbox,
    machine: Rc<Local>,
    firewall: Option<Firewall>,
    /// The nodes and the controller, to whom a power cut makes the node silent.
    callers: Vec<Ipv4Addr>,
    deferred: BTreeMap<String, Deferred>,
    commands: JoinSet<()>,
    /// The host's listening sockets before the node first started.
    listeners: HashSet<Endpoint>,
    incarnation: Incarnation,
    /// The process id that the controller has been told.
    id: Option<u32>,
    input: Option<SyncSender<String>>,
    log: PathBuf,
    log_sent: u64,
}

/// A field of the connection by which we were started: the client's address and port, and then the server's.
fn ssh_connection<T: FromStr>(field: usize) -> Option<T> {
    std::env::var("SSH_CONNECTION").ok()?.split(' ').nth(field)?.parse().ok()
}

impl Agent {
    fn open(&mut self, folder: PathBuf, address: Ipv4Addr) -> Result<Value> {
        UdpSocket::bind((address, 0)).with_context(|| format!("{address} is not one of this host's addresses"))?;
        self.machine = Rc::new(Local::new(Host::default(), folder, address));
        Ok(Value::Null)
    }

    fn join_network(&mut self, peers: Vec<Ipv4Addr>, faults: NetworkFaults) -> Result<Value> {
        self.callers = peers.into_iter().chain(self.hello.controller).collect();
        if faults.cuts || faults.shapes || faults.silences {
            match Firewall::create(&self.hello.folder, self.machine.address, ssh_connection(3).unwrap_or(22)) {
                Ok(firewall) => self.firewall = Some(firewall),
                Err(error) if faults.cuts || faults.shapes => return Err(error),
                Err(_) => {}
            }
        }
        self.firewall.iter().filter(|_| faults.shapes).try_for_each(Firewall::check_shaping)?;
        Ok(self.firewall.is_some().into())
    }

    fn start(&mut self, incarnation: Incarnation, mut program: Program, has_pipes: bool) -> Result<Value> {
        self.silence(&[])?;
        self.incarnation = incarnation;
        if has_pipes {
            let ((its_input, to_it), (from_it, its_output)) = (io::pipe()?, io::pipe()?);
            program.pipes = Some((its_input, its_output));
            self.input = Some(pipes::write_to(to_it));
            let outbox = self.outbox.clone();
            pipes::read_from(from_it, move |chunk| {
                outbox.send(Event::Output(incarnation, chunk));
                while outbox.unsent() > BACKLOG {
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        }
        self.machine.start(program, &self.log)?;
        self.id = self.machine.id();
        Ok(self.id.into())
    }

    fn check_server(&self) -> Result<Value> {
        ensure!(
            !have_only_others_begun_to_listen(&self.listeners, &self.machine.ids()),
            "the server is not among the processes that its commands started, so kill, pause and power cannot reach it; \
             run the server's own program, and not systemctl, docker or the like"
        );
        Ok(Value::Null)
    }

    fn answer(&mut self, number: u64, request: Request) {
        let outcome = match request {
            Request::Open { folder, address } => self.open(folder, address),
            Request::JoinNetwork { peers, faults } => self.join_network(peers, faults),
            Request::Call(call) => self.machine.call_and_wait(call),
            Request::Start { incarnation, program, has_pipes } => self.start(incarnation, program, has_pipes),
            Request::CheckServer => self.check_server(),
            Request::Ping => Ok(Value::Null),
            Request::Run(program, timeout) => {
                let (machine, outbox) = (self.machine.clone(), self.outbox.clone());
                self.commands.spawn_local(async move {
                    outbox.reply(number, machine.run(program, timeout).await.map(|()| Value::Null));
                });
                return;
            }
        };
        self.outbox.reply(number, outcome);
    }

    fn silence(&mut self, others: &[Ipv4Addr]) -> Result<()> {
        self.firewall.iter_mut().try_for_each(|firewall| firewall.silence(others))
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Alive | Order::HangUp => {}
            Order::Request(number, request) => self.answer(number, request),
            Order::Control(Control::Disconnect) => self.silence(&self.callers.clone())?,
            Order::Control(control) => self.machine.control(control),
            Order::Kill => {
                // A crash just before must not pass for our doing.
                self.report_on_node();
                self.deferred.retain(|_, deferred| !deferred.names_pid);
                self.machine.kill().context("its node could not be killed")?;
            }
            Order::Input(incarnation, chunk) => {
                let input = self.input.as_ref().filter(|_| incarnation == self.incarnation);
                if let Some(Err(TrySendError::Full(_))) = input.map(|input| input.try_send(chunk)) {
                    self.input = None;
                    bail!("too much was waiting for its node's standard input");
                }
            }
            Order::Links(effects) => self.firewall.as_mut().context("there is no firewall")?.impose(&effects)?,
            Order::Defer(name, Some(deferred)) => drop(self.deferred.insert(name, deferred)),
            Order::Defer(name, None) => drop(self.deferred.remove(&name)),
        }
        Ok(())
    }

    fn report_on_node(&mut self) {
        let down = self.machine.exit();
        self.send_log();
        if let Some(down) = down {
            self.deferred.retain(|_, deferred| !deferred.names_pid);
            self.outbox.send(Event::Down(self.incarnation, down));
        }
        if let Some(id) = self.machine.id().filter(|&id| self.id.replace(id) != Some(id)) {
            self.outbox.send(Event::Daemon(self.incarnation, id));
        }
    }

    fn send_log(&mut self) {
        let Ok(file) = File::open(&self.log) else { return };
        let mut bytes = vec![0; LOG_PIECE];
        while self.outbox.unsent() < BACKLOG
            && let Ok(count @ 1..) = file.read_at(&mut bytes, self.log_sent)
        {
            // A piece that ended inside a line could end inside a character.
            let count = bytes[..count].iter().rposition(|&byte| byte == b'\n').map_or(count, |end| end + 1);
            self.log_sent += count as u64;
            self.outbox.send(Event::Log(String::from_utf8_lossy(&bytes[..count]).into()));
        }
        // A full log is rotated once it has been sent, if that can be waited for.
        let length = || fs::metadata(&self.log).map_or(0, |log| log.len());
        let _writers = logs::hold_writers();
        let before = length();
        if before <= self.log_sent || before > self.log_sent + MOST_UNSENT {
            // A log is no reason to end a run.
            let _ = logs::rotate_if_full(&self.log, false);
            if length() < before {
                if before > self.log_sent {
                    self.outbox.send(Event::LogGap);
                }
                self.log_sent = 0;
            }
        }
    }

    fn report_traffic(&mut self) -> Result<()> {
        let met = self.firewall.as_mut().map_or(Ok(Vec::new()), Firewall::newly_met)?;
        if !met.is_empty() {
            self.outbox.send(Event::Met(met));
        }
        Ok(())
    }

    async fn serve(&mut self, mut orders: UnboundedReceiver<Order>) -> Result<()> {
        let signals = [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()].map(signal);
        let mut signals = signals.into_iter().collect::<io::Result<Vec<_>>>()?;
        let mut signalled = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let [mut ticks, mut counter_ticks] = [TICK, COUNTER_TICK].map(|period| {
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        });
        let mut last_heard = Instant::now();
        loop {
            let outcome = tokio::select! {
                biased;
                _ = &mut signalled => return Ok(()),
                _ = ticks.tick() => {
                    self.report_on_node();
                    Ok(())
                }
                order = orders.recv() => {
                    let Some(order) = order else { return Ok(()) };
                    last_heard = Instant::now();
                    self.obey(order)
                }
                () = sleep_until(last_heard + LONGEST_SILENCE) => return Ok(()),
                Some(_) = self.commands.join_next() => Ok(()),
                _ = counter_ticks.tick() => self.report_traffic(),
            };
            outcome.unwrap_or_else(|error| self.outbox.send(Event::Failure(format!("{error:#}"))));
        }
    }

    /// The shell that started us then deletes the firewall's table, and our folder.
    async fn wind_up(mut self) -> Result<()> {
        self.commands.shutdown().await;
        if let Some(firewall) = &mut self.firewall {
            // The shell will try again.
            let _ = firewall.impose(&[]).and(firewall.silence(&[]));
        }
        let machine = self.machine.clone();
        machine.control(Control::Resume);
        let deferred = std::mem::take(&mut self.deferred).into_values();
        let mut commands = join_all(deferred.map(|deferred| machine.run(deferred.program, LONGEST_DEFERRED)));
        let quickly = tokio::time::timeout(LAST_TIMEOUT, &mut commands).await;
        let killed = machine.kill();
        let outcomes = if let Ok(outcomes) = quickly { outcomes } else { commands.await };
        let deadline = Instant::now() + LAST_TIMEOUT / 2;
        loop {
            self.send_log();
            if self.outbox.unsent() == 0 || Instant::now() > deadline {
                return outcomes.into_iter().collect::<Result<()>>().and(killed);
            }
            sleep(TICK).await;
        }
    }
}

fn serve(folder: &Path) -> Result<()> {
    let (sender, orders) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut lines = io::stdin().lines().map_while(Result::ok);
        lines.try_for_each(|line| sender.send(serde_json::from_str(&line).ok()?).ok())
    });
    let (address, controller) = (ssh_connection(2), ssh_connection(0));
    let hello = Hello { folder: folder.into(), program: std::env::current_exe()?, address, controller };
    let outbox = Outbox::start();
    outbox.reply(0, Ok(serde_json::to_value(&hello)?));
    let mut agent = Agent {
        hello,
        outbox,
        // The first request replaces it.
        machine: Rc::new(Local::new(Host::default(), folder.join("data"), Ipv4Addr::LOCALHOST)),
        firewall: None,
        callers: Vec::new(),
        deferred: BTreeMap::new(),
        commands: JoinSet::new(),
        listeners: listening_sockets(),
        incarnation: 0,
        id: None,
        input: None,
        log: folder.join("node.log"),
        log_sent: 0,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async move {
        let served = agent.serve(orders).await;
        served.and(agent.wind_up().await)
    })
}
