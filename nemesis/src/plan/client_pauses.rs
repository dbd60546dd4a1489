//! How a step stops a client. The clients are the caller's, so a step only asks, and a client stops itself.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use tokio::sync::oneshot;

/// The pauses that wait for a client to take them. Clones share them.
#[derive(Clone, Default)]
pub struct ClientPauses(Rc<RefCell<VecDeque<oneshot::Sender<PausedClient>>>>);

/// A client that stands still until this is dropped.
pub(crate) struct PausedClient {
    pub words: String,
    _resume: oneshot::Sender<()>,
}

impl ClientPauses {
    /// A client calls this between two operations, with words that name it. If a step wants a client stopped, the
    /// client must do nothing until the result is ready.
    pub fn take(&self, words: impl Fn() -> String) -> Option<impl Future<Output = ()> + 'static> {
        while let Some(step) = self.0.borrow_mut().pop_front() {
            let (_resume, resumed) = oneshot::channel();
            if step.send(PausedClient { words: words(), _resume }).is_ok() {
                return Some(async move { _ = resumed.await });
            }
        }
        None
    }

    /// Asks for the next client that offers itself. Dropping the result withdraws the request.
    pub(crate) fn ask(&self) -> oneshot::Receiver<PausedClient> {
        let (step, client) = oneshot::channel();
        self.0.borrow_mut().push_back(step);
        client
    }
}
