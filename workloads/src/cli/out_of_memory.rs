//! Ends the command as unknown, and not by a signal, when the system has no more memory for it. A search gives
//! up by itself well before that, so this is for a history that does not fit.

use crate::support::exit::Exit;
use checker::MemoryUse;
use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const WATCH_PERIOD: Duration = Duration::from_millis(10);
/// More than a check takes in one period. A process that holds less is not the one that fills its cgroup.
const MARGIN: usize = 32 << 20;
/// Enough for a few threads' stacks.
const STACK_ROOM: usize = 8 << 20;

const MESSAGE: &str = "UNKNOWN: the system has no more memory for this process, so nothing is proved\n";
const JSON: &str = concat!(
    r#"{"verdict":"unknown","anomalies":[],"keys":[],"#,
    r#""notes":["the system has no more memory for this process, so nothing is proved"]}"#,
    "\n"
);

static PRINTS_JSON: AtomicBool = AtomicBool::new(false);

/// It must not allocate, nor take a lock that the failing thread may hold.
fn give_up() -> ! {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    while IS_ENDING.swap(true, Relaxed) {
        std::thread::sleep(WATCH_PERIOD);
    }
    let _ = nix::unistd::write(std::io::stderr(), MESSAGE.as_bytes());
    if PRINTS_JSON.load(Relaxed) {
        let _ = nix::unistd::write(std::io::stdout(), JSON.as_bytes());
    }
    // SAFETY: `_exit` has no preconditions. Unlike `exit` it runs no handlers, which might allocate.
    unsafe { nix::libc::_exit(Exit::Unknown as i32) }
}

/// Covers the ways of running out that the allocator does not see.
pub(crate) fn watch(prints_json: bool) {
    PRINTS_JSON.store(prints_json, Relaxed);
    // Starting a thread panics if there is no room to map its stack.
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if MemoryUse::now().and_then(|memory| memory.unmapped).is_some_and(|unmapped| unmapped < STACK_ROOM) {
            give_up();
        }
        usual_hook(panic);
    }));
    // A cgroup's limit fails no allocation: the kernel kills the process. So a thread watches what is left.
    if MemoryUse::now().is_none_or(|memory| memory.spare_in_cgroup.is_none()) {
        return;
    }
    std::thread::spawn(|| {
        while let Some(memory) = MemoryUse::now() {
            if memory.resident > MARGIN && memory.spare_in_cgroup.is_some_and(|spare| spare < MARGIN) {
                give_up();
            }
            std::thread::sleep(WATCH_PERIOD);
        }
    });
}

/// A global allocator with which running out of memory, as under `ulimit -v`, exits as unknown and does not abort.
pub struct UnknownWhenFull<A>(pub A);

fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { give_up() } else { block }
}

// SAFETY: every call goes unchanged to the inner allocator, whose blocks are returned as they are.
unsafe impl<A: GlobalAlloc> GlobalAlloc for UnknownWhenFull<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { self.0.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) }
    }
}
