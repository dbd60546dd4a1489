//! Rare paths count themselves, so that a run can say which it reached.

use super::rare_paths::Mark;
use super::trace::{self, TraceEvent};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

static UNREPORTED: Mutex<BTreeMap<Mark, u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// What a thread does to a copy of the node's data is no path that the node has taken.
    pub(crate) static IS_REHEARSING: Cell<bool> = const { Cell::new(false) };
}

impl Mark {
    pub(crate) fn reach(self) {
        if trace::is_on() && !IS_REHEARSING.get() {
            *UNREPORTED.lock().unwrap().entry(self).or_default() += 1;
        }
    }

    /// Counts it if `condition` holds, and returns that.
    pub(crate) fn reach_if(self, condition: bool) -> bool {
        if condition {
            self.reach();
        }
        condition
    }
}

/// What is counted just before a kill is lost, so the counts err low.
pub(crate) async fn keep_reporting() -> Infallible {
    loop {
        let counts = std::mem::take(&mut *UNREPORTED.lock().unwrap());
        counts.into_iter().for_each(|(mark, count)| trace::emit(|| TraceEvent::Reached { mark, count }));
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
