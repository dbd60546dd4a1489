//! The searches keep to the memory limit. This is a program of its own, since it counts every allocation.

#[path = "support/database.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod database;

use checker::{Builtin, Consistency, History, Options, Verdict};
use database::{ELLE, Isolation, Shape, write_history};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(block, layout) }
    }
}

/// The most that a check holds before it gives up at this limit.
fn peak(history: &History, model: Builtin, level: Option<Consistency>, limit: usize) -> usize {
    let mut options = Options::default();
    options.consistency = level.map(Into::into);
    (options.limits.memory, options.limits.timeout) = (limit, Duration::from_secs(600));
    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    let report = checker::check(history, model, &options).unwrap();
    assert!(report.verdict == Verdict::Unknown && report.notes[0].contains("memory limit"), "{model}: {report}");
    PEAK.load(Relaxed) - before
}

/// Thirty operations at once, and then one more. Each is given as its function and its value.
fn crowded(of_process: impl Fn(usize) -> String, last: &str) -> Vec<u8> {
    let events =
        |kind| (0..30).map(|process| format!("{process} :{kind} {}\n", of_process(process))).collect::<String>();
    (events("invoke") + &events("ok") + &format!("0 :invoke {last}\n0 :ok {last}\n")).into()
}

#[test]
fn no_search_holds_more_than_the_limit() {
    const LIMIT: usize = 8 << 20;
    let mut transactions = Vec::new();
    let isolation = Isolation::StaleReads(1000);
    write_history(
        Shape { transactions: 10_000, clients: 500, has_lists: false, isolation, ..ELLE },
        1,
        &mut transactions,
    );
    let steps = |process| format!(":txn [[:write :shared {}] [:write {process} 1]]", process % 15);
    let cases = [
        (Builtin::RwRegister, Some(Consistency::Serializable), transactions),
        (Builtin::MultiRegister, None, crowded(steps, ":txn [[:read :shared 0] [:read 0 1] [:read :shared 1]]")),
    ];
    for (model, level, text) in cases {
        let history = History::parse(&text, None).unwrap();
        let searched = peak(&history, model, level, LIMIT).saturating_sub(peak(&history, model, level, 0));
        assert!(searched <= LIMIT, "{model} held {searched} bytes");
    }
}
