//! Makes a generator's calls, and records them.

use crate::api::{Answer, Generator, Run, Seat, Session};
use crate::support::terminal::quoted_start;
use checker::events::{ClientError, Outcome, Request};
use checker::{Builtin, Convergence};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// What all the workers of one run share.
pub(super) struct Workers {
    pub generator: Mutex<Box<dyn Generator>>,
    /// For each client, the next process number that is free.
    processes: Vec<Cell<usize>>,
    /// Each kind of operation that has succeeded, with the nodes that were asked it then.
    served: RefCell<BTreeMap<String, BTreeSet<String>>>,
    /// The time that sessions have taken to get ready again.
    pub starting: Cell<Duration>,
    /// What the final reads should come to show, under a model that lets them be behind for a while.
    pub convergence: Option<RefCell<Convergence>>,
}

/// One session, and the process number that it goes by.
pub(super) struct Worker {
    shared: Rc<Workers>,
    seat: Seat,
    session: Box<dyn Session>,
    process: usize,
}

impl Workers {
    pub fn new(generator: Box<dyn Generator>, clients: usize, model: Option<Builtin>) -> Workers {
        Workers {
            generator: Mutex::new(generator),
            processes: (0..clients).map(Cell::new).collect(),
            served: RefCell::default(),
            starting: Cell::default(),
            convergence: model.and_then(Convergence::under).map(RefCell::new),
        }
    }

    /// Whether this kind of operation has ever succeeded, at this node or at any.
    pub fn has_served(&self, f: &str, node: Option<&String>) -> bool {
        self.served.borrow().get(f).is_some_and(|nodes| node.is_none_or(|node| nodes.contains(node)))
    }

    fn fresh_process(&self, client: usize) -> usize {
        let next = &self.processes[client % self.processes.len()];
        next.replace(next.get() + self.processes.len())
    }

    pub fn worker(self: &Rc<Self>, run: &Run, seat: Seat) -> Worker {
        Worker {
            shared: self.clone(),
            session: run.cluster.open(&seat),
            process: self.fresh_process(seat.number),
            seat,
        }
    }
}

impl Worker {
    pub async fn get_ready(&mut self) {
        let began = Instant::now();
        self.session.get_ready().await;
        self.shared.starting.set(self.shared.starting.get() + began.elapsed());
    }

    /// Stops the session until `resumed` is ready.
    pub async fn pause(&mut self, resumed: impl Future<Output = ()>) {
        self.session.set_paused(true);
        resumed.await;
        self.session.set_paused(false);
    }

    /// Goes on as a new process, with a new session.
    pub fn start_afresh(&mut self, run: &Run) {
        *self = self.shared.worker(run, self.seat.clone());
    }

    pub async fn call(&mut self, run: &Run<'_>, request: &Request) -> Answer {
        run.invoke(self.process, request);
        let invoked = Instant::now();
        let timeout = self.session.timeout();
        let mut answer = match tokio::time::timeout(timeout, self.session.call(request)).await {
            Ok(answer) => self.validated(request, answer).await,
            Err(_) => {
                self.session = run.cluster.open(&self.seat);
                Answer::info(format!("no answer within {timeout:?}")).from_node(&self.seat.node)
            }
        };
        if self.seat.is_final {
            // The checker takes each node's last final read for its state, so each must name one.
            answer.source.node.get_or_insert_with(|| self.seat.node.clone());
        }
        run.complete(self.process, request, answer.clone());
        if let Some(convergence) = &self.shared.convergence {
            convergence.borrow_mut().record(request, invoked, &answer.outcome);
        }
        if matches!(answer.outcome, Outcome::Ok(_)) && !request.is_read() {
            run.site.failovers.note_write(answer.source.node.as_ref().unwrap_or(&self.seat.node), invoked);
        }
        if matches!(answer.outcome, Outcome::Ok(_)) && !self.shared.has_served(&request.f, Some(&self.seat.node)) {
            self.shared.served.borrow_mut().entry(request.f.clone()).or_default().insert(self.seat.node.clone());
        }
        if let Outcome::Info(_) = answer.outcome {
            // The operation may be running still.
            self.process = self.shared.fresh_process(self.seat.number);
        }
        answer
    }

    async fn validated(&self, request: &Request, mut answer: Answer) -> Answer {
        let Outcome::Ok(result) = answer.outcome else { return answer };
        let printed = answer.printed.take();
        answer.outcome = match self.shared.generator.lock().await.accept(request, result) {
            Ok(result) => Outcome::Ok(result),
            Err(mistake) => {
                answer.source.client_error = Some(ClientError::Malformed);
                let what = printed
                    .map_or("answered wrongly".into(), |line| format!("printed {}", quoted_start(line.as_bytes())));
                Outcome::Info(format!("the client {what}: {mistake}"))
            }
        };
        answer
    }
}
