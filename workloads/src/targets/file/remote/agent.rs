//! The program on a real host. When the controller hangs up or falls silent, it heals and stops its node.

use super::firewall::Firewall;
use super::protocol::{Answer, Event, HEARTBEAT, Healing, Hello, Needs, Order, PATIENCE, Task};
use super::tenant::Tenant;
use crate::targets::file::command::{Family, on_host, run_and_keep};
use crate::targets::file::running::FAULT_TIMEOUT;
use crate::targets::file::validate::is_installed;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use nemesis::Host;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, interval, sleep, sleep_until};

const TICK: Duration = Duration::from_millis(100);
/// The log waits while this many events have yet to be sent.
const BACKLOG: usize = 16;
/// How long the node lives on for the last healings. The last of the log gets half as long.
const LAST_PATIENCE: Duration = Duration::from_secs(2);
const NO_SILENCE: &str =
    "closed its connections at a power cut, since its host cannot fall silent without the right to run nft";

/// Sends events from a thread of its own, so that a dead link cannot hold the agent up.
struct Voice {
    events: mpsc::Sender<Event>,
    unsent: Arc<AtomicUsize>,
}

impl Voice {
    fn start() -> Voice {
        let (events, waiting) = mpsc::channel();
        let unsent = Arc::<AtomicUsize>::default();
        let count = unsent.clone();
        std::thread::spawn(move || -> io::Result<()> {
            loop {
                let event = waiting.recv_timeout(HEARTBEAT);
                // The line break in front ends whatever the login scripts have printed.
                write!(io::stdout(), "\n{}\n", serde_json::to_string(event.as_ref().unwrap_or(&Event::Alive))?)?;
                match event {
                    Ok(_) => _ = count.fetch_sub(1, Ordering::Relaxed),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                }
            }
        });
        Voice { events, unsent }
    }

    fn say(&self, event: Event) {
        self.unsent.fetch_add(1, Ordering::Relaxed);
        let _ = self.events.send(event);
    }

    fn unsent(&self) -> usize {
        self.unsent.load(Ordering::Relaxed)
    }
}

struct Agent {
    folder: PathBuf,
    voice: Voice,
    tenant: Option<Tenant>,
    firewall: Option<Firewall>,
    /// The nodes and the controller, to whom a power cut makes the node silent.
    callers: Vec<Ipv4Addr>,
    /// The healing of each of the file's own faults that is in force.
    owed: BTreeMap<String, Healing>,
    commands: FuturesUnordered<LocalBoxFuture<'static, (u64, Result<Family>)>>,
    /// What those have left running, such as a program that fills the memory until it is healed.
    families: Vec<Family>,
    /// Those that have been made.
    remarks: Vec<String>,
}

/// Of the connection by which we were started: the client's address and port, and the server's.
fn ssh_connection(field: usize) -> Option<String> {
    std::env::var("SSH_CONNECTION").ok()?.split(' ').nth(field).map(String::from)
}

/// What it leaves running ends when the result is dropped.
async fn run(words: Vec<String>, folder: PathBuf, patience: Duration) -> Result<Family> {
    run_and_keep(on_host(&words, &Host::default()), &folder, patience).await
}

impl Agent {
    fn tenant(&mut self) -> Result<&mut Tenant> {
        self.tenant.as_mut().context("the agent has not been prepared")
    }

    fn prepare(&mut self, needs: &Needs) -> Result<Answer> {
        for (program, remedy) in &needs.programs {
            ensure!(is_installed(program), "{program} is missing: {remedy}");
        }
        UdpSocket::bind((needs.address, 0))
            .with_context(|| format!("{} is not one of this host's addresses", needs.address))?;
        if needs.firewall || needs.power.is_some() {
            let ssh_port = ssh_connection(3).and_then(|port| port.parse().ok()).unwrap_or(22);
            match Firewall::create(&self.folder, needs.address, ssh_port) {
                Ok(firewall) => self.firewall = Some(firewall),
                Err(error) if needs.firewall => return Err(error),
                Err(_) => self.voice.say(Event::Remark(NO_SILENCE.into())),
            }
        }
        let controller: Option<Ipv4Addr> = ssh_connection(0).and_then(|address| address.parse().ok());
        self.callers = needs.peers.iter().copied().chain(controller).collect();
        self.tenant = Some(Tenant::new(needs, &self.folder)?);
        Ok(Answer::Nothing)
    }

    fn begin(&mut self, number: u64, task: Task) -> Result<()> {
        let outcome = match task {
            Task::Prepare(needs) => self.prepare(&needs),
            Task::Write { path, bytes, is_executable } => append(&path, &bytes, is_executable),
            Task::Start(words) => self.silence(&[]).and_then(|()| self.tenant()?.start(words)),
            Task::FindServer => self.tenant()?.find_server(),
            Task::CutPower { seed } => self.tenant()?.cut_power(seed),
            Task::Run(words, patience) => {
                let command = run(words, self.tenant()?.folder.clone(), patience);
                self.commands.push(Box::pin(async move { (number, command.await) }));
                return Ok(());
            }
        };
        self.answer(number, outcome);
        Ok(())
    }

    fn silence(&mut self, others: &[Ipv4Addr]) -> Result<()> {
        self.firewall.iter_mut().try_for_each(|firewall| firewall.silence(others))
    }

    fn answer(&self, number: u64, outcome: Result<Answer>) {
        self.voice.say(Event::Done(number, outcome.map_err(|error| format!("{error:#}"))));
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Alive => {}
            Order::Do(number, task) => self.begin(number, task)?,
            Order::Pause => self.tenant()?.pause(),
            Order::Resume => self.tenant()?.resume(),
            Order::Kill => {
                self.owed.retain(|_, healing| !healing.names_pid);
                self.tenant()?.kill()?;
            }
            Order::Silence => self.silence(&self.callers.clone())?,
            Order::MakeDurable => self.tenant()?.make_durable(),
            Order::StopSyncing => self.tenant()?.drive.iter().for_each(nemesis::Drive::stop_syncing),
            Order::Cut(sources) => self.firewall.as_mut().context("there is no firewall")?.cut(&sources)?,
            Order::Owe { fault, healing: Some(healing) } => drop(self.owed.insert(fault, healing)),
            Order::Owe { fault, healing: None } => drop(self.owed.remove(&fault)),
        }
        Ok(())
    }

    fn report_on_node(&mut self) {
        // The number of a group that has ended may be given to another, which is not ours to kill.
        self.families.extract_if(.., |family| !family.has_members()).for_each(Family::disown);
        let Some(tenant) = &mut self.tenant else { return };
        let news = tenant.news();
        while self.voice.unsent() < BACKLOG
            && let Some(text) = tenant.more_log()
        {
            self.voice.say(Event::Log(text));
        }
        tenant.bound_log();
        news.into_iter().for_each(|event| self.voice.say(event));
        let Some(drive) = &tenant.drive else { return };
        for (texts, event) in [(drive.remarks(), Event::Remark as fn(_) -> _), (drive.doubts(), Event::Doubt)] {
            for text in texts {
                if !self.remarks.contains(&text) {
                    self.remarks.push(text.clone());
                    self.voice.say(event(text));
                }
            }
        }
    }

    fn report_drops(&mut self) -> Result<()> {
        let dropped = self.firewall.as_mut().map_or(Ok(Vec::new()), Firewall::newly_dropped)?;
        if !dropped.is_empty() {
            self.voice.say(Event::Dropped(dropped));
        }
        Ok(())
    }

    async fn serve(&mut self, mut orders: tokio::sync::mpsc::UnboundedReceiver<Order>) -> Result<()> {
        let mut signals = [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()]
            .map(signal)
            .into_iter()
            .collect::<io::Result<Vec<_>>>()?;
        let mut signalled = futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut last_heard = Instant::now();
        let mut drop_checks = interval(3 * TICK);
        drop_checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let outcome = tokio::select! {
                biased;
                order = orders.recv() => {
                    let Some(order) = order else { break };
                    last_heard = Instant::now();
                    self.obey(order)
                }
                _ = &mut signalled => break,
                () = sleep_until(last_heard + PATIENCE) => break,
                Some((number, outcome)) = self.commands.next() => {
                    let outcome = outcome.map(|family| self.families.push(family));
                    self.answer(number, outcome.map(|()| Answer::Nothing));
                    Ok(())
                }
                _ = ticks.tick() => {
                    self.report_on_node();
                    Ok(())
                }
                _ = drop_checks.tick() => self.report_drops(),
            };
            outcome.unwrap_or_else(|error| self.voice.say(Event::Trouble(format!("{error:#}"))));
        }
        Ok(())
    }

    /// The shell that started us then deletes the firewall's table, and our folder.
    async fn wind_up(&mut self) -> Result<()> {
        self.commands.clear();
        if let Some(firewall) = &mut self.firewall {
            // The shell will try again.
            let _ = firewall.cut(&[]).and(firewall.silence(&[]));
        }
        let Some(tenant) = &mut self.tenant else { return Ok(()) };
        tenant.resume();
        let owed = std::mem::take(&mut self.owed).into_values();
        let mut healings =
            join_all(owed.map(|healing| run(healing.words, tenant.folder.clone(), FAULT_TIMEOUT)).collect::<Vec<_>>());
        let quickly = tokio::time::timeout(LAST_PATIENCE, &mut healings).await;
        let killed = tenant.kill();
        let healed = if let Ok(healed) = quickly { healed } else { healings.await };
        let deadline = Instant::now() + LAST_PATIENCE / 2;
        loop {
            self.report_on_node();
            if self.voice.unsent() == 0 || Instant::now() > deadline {
                return healed.into_iter().try_for_each(|outcome| outcome.map(drop)).and(killed);
            }
            sleep(TICK / 10).await;
        }
    }
}

fn append(path: &Path, bytes: &str, is_executable: bool) -> Result<Answer> {
    let write = || {
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        let mut file =
            File::options().create(true).append(true).mode(if is_executable { 0o755 } else { 0o644 }).open(path)?;
        anyhow::Ok(file.write_all(&BASE64_STANDARD.decode(bytes)?)?)
    };
    write().map(|()| Answer::Nothing).with_context(|| format!("cannot write {}", path.display()))
}

pub fn serve_as_agent(folder: &Path) -> Result<()> {
    let (sender, orders) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut lines = io::stdin().lines().map_while(Result::ok);
        lines.try_for_each(|line| sender.send(serde_json::from_str(&line).ok()?).ok())
    });
    let voice = Voice::start();
    let address: Option<Ipv4Addr> = ssh_connection(2).and_then(|address| address.parse().ok());
    voice.say(Event::Hello(Hello { folder: folder.into(), address }));
    let mut agent = Agent {
        folder: folder.into(),
        voice,
        tenant: None,
        firewall: None,
        callers: Vec::new(),
        owed: BTreeMap::new(),
        commands: FuturesUnordered::new(),
        remarks: Vec::new(),
        families: Vec::new(),
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async move {
        let served = agent.serve(orders).await;
        served.and(agent.wind_up().await)
    })
}
