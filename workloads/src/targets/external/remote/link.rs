//! The controller's end of the connection to one agent.

use super::protocol::{Answer, Event, HEARTBEAT, Hello, Order, PATIENCE, Task};
use super::ssh;
use crate::hosts::Hosts;
use crate::targets::external::command::last_words;
use anyhow::{Context, Result, anyhow, bail};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const GLANCE: Duration = Duration::from_millis(2);
const LONGEST_FAREWELL: Duration = Duration::from_secs(10);

/// What the agent has said, and nobody has taken yet.
#[derive(Default)]
pub struct Heard {
    hello: Option<Hello>,
    last: Option<Instant>,
    has_ended: bool,
    answers: HashMap<u64, Result<Answer, String>>,
    pub exits: Vec<String>,
    pub dropped: Vec<Ipv4Addr>,
    pub troubles: Vec<String>,
    pub remarks: Vec<String>,
    pub doubts: Vec<String>,
}

pub struct Link {
    pub host: String,
    ssh: RefCell<Child>,
    errors: File,
    /// `None` once it has been told to wind up.
    orders: RefCell<Option<Sender<Order>>>,
    heard: Arc<Mutex<Heard>>,
    tasks: Cell<u64>,
    is_lost: Cell<bool>,
}

impl Link {
    /// The node's log goes to `log`.
    pub fn open(hosts: &Hosts, host: &str, log: &Path) -> Result<Link> {
        let program = File::open(nemesis::own_program()?)?;
        let errors = tempfile::tempfile()?;
        let mut command = ssh::command(hosts, host, program.metadata()?.len());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
        let mut ssh = command.spawn().context("cannot run ssh; install the package openssh-client")?;
        let (input, output) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;

        let heard = Arc::<Mutex<Heard>>::default();
        let (orders, waiting) = mpsc::channel();
        let log = File::options().create(true).append(true).open(log)?;
        let for_speaker = heard.clone();
        let for_listener = heard.clone();
        std::thread::spawn(move || speak(program, input, &waiting, &for_speaker));
        std::thread::spawn(move || listen(output, log, &for_listener));
        Ok(Link {
            host: host.into(),
            ssh: RefCell::new(ssh),
            errors,
            orders: RefCell::new(Some(orders)),
            heard,
            tasks: Cell::new(0),
            is_lost: Cell::new(false),
        })
    }

    pub fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().expect("no holder panics")
    }

    pub async fn hello(&self) -> Result<Hello> {
        let began = Instant::now();
        while began.elapsed() < ssh::LONGEST_COPY {
            if let Some(hello) = self.heard().hello.clone() {
                return Ok(hello);
            }
            if let Some(status) = self.ssh.borrow_mut().try_wait()? {
                self.is_lost.set(true);
                bail!(
                    "cannot start on {}. {}{}",
                    self.host,
                    ssh::advice(&self.host, status.code()),
                    last_words(&self.errors)
                );
            }
            tokio::time::sleep(10 * GLANCE).await;
        }
        bail!("{} did not answer within {} s", self.host, ssh::LONGEST_COPY.as_secs())
    }

    /// Once it is, it stays so: the agent has then stopped its node, or soon will.
    pub fn is_lost(&self) -> bool {
        let heard = self.heard();
        if heard.has_ended || heard.last.is_some_and(|last| last.elapsed() > PATIENCE) {
            self.is_lost.set(true);
            self.hang_up();
        }
        self.is_lost.get()
    }

    /// Holds up the run for that long, unless it is.
    pub fn is_lost_within(&self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        while !self.is_lost() && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
        self.is_lost()
    }

    pub fn tell(&self, order: Order) {
        if let Some(orders) = &*self.orders.borrow() {
            // If the speaker has gone, the host will show as lost.
            let _ = orders.send(order);
        }
    }

    fn begin(&self, task: Task) -> u64 {
        self.tasks.update(|count| count + 1);
        self.tell(Order::Do(self.tasks.get(), task));
        self.tasks.get()
    }

    fn outcome(&self, number: u64) -> Option<Result<Answer>> {
        let answer = self.heard().answers.remove(&number);
        match answer {
            Some(answer) => Some(answer.map_err(|error| anyhow!("on {}, {error}", self.host))),
            None => self.is_lost().then(|| Err(anyhow!("the host {} is lost", self.host))),
        }
    }

    pub async fn ask(&self, task: Task) -> Result<Answer> {
        let number = self.begin(task);
        loop {
            if let Some(outcome) = self.outcome(number) {
                return outcome;
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    /// Holds up the run for a round trip, which only makes the operations under way look longer.
    pub fn ask_and_wait(&self, task: Task) -> Result<Answer> {
        let number = self.begin(task);
        loop {
            if let Some(outcome) = self.outcome(number) {
                return outcome;
            }
            std::thread::sleep(GLANCE);
        }
    }

    /// Has the agent wind up.
    pub fn hang_up(&self) {
        self.orders.take();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.hang_up();
        let is_worth_waiting = !self.is_lost.get() && self.heard().hello.is_some();
        let deadline = Instant::now() + if is_worth_waiting { LONGEST_FAREWELL } else { Duration::ZERO };
        while !self.heard().has_ended && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
        let ssh = self.ssh.get_mut();
        while matches!(ssh.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
        let _ = ssh.kill();
        if is_worth_waiting && !ssh.wait().is_ok_and(|status| status.success()) {
            let warning =
                format!("warning: {} did not confirm that it has cleaned up{}", self.host, last_words(&self.errors));
            crate::terminal::tell(warning);
        }
        let _ = self.ssh.get_mut().wait();
    }
}

/// On a thread of its own, so that the agent hears from us however busy we are.
fn speak(mut program: File, mut input: ChildStdin, orders: &Receiver<Order>, heard: &Mutex<Heard>) -> io::Result<()> {
    io::copy(&mut program, &mut input)?;
    loop {
        let order = match orders.recv_timeout(HEARTBEAT) {
            Ok(order) => order,
            // Until then the host's `head` may still be reading.
            Err(RecvTimeoutError::Timeout) if heard.lock().expect("no holder panics").hello.is_none() => continue,
            Err(RecvTimeoutError::Timeout) => Order::Alive,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        input.write_all((serde_json::to_string(&order)? + "\n").as_bytes())?;
    }
}

/// A line that is no event comes from the host's login scripts.
fn listen(output: ChildStdout, mut log: File, heard: &Mutex<Heard>) {
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    for event in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
        let mut heard = heard.lock().expect("no holder panics");
        heard.last = Some(Instant::now());
        match event {
            Event::Hello(hello) => heard.hello = Some(hello),
            Event::Alive => {}
            Event::Done(number, answer) => drop(heard.answers.insert(number, answer)),
            Event::Log(text) => drop(log.write_all(text.as_bytes())),
            Event::Exited(status) => heard.exits.push(status),
            Event::Dropped(sources) => heard.dropped.extend(sources),
            Event::Trouble(words) => heard.troubles.push(words),
            Event::Remark(words) => heard.remarks.push(words),
            Event::Doubt(words) => heard.doubts.push(words),
        }
    }
    heard.lock().expect("no holder panics").has_ended = true;
}
