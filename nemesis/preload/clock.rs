//! Loaded into a node through `LD_PRELOAD`, this shifts its wall clock by what `src/clock.rs` keeps in a shared
//! file, and counts the readings that it has shifted. It allocates nothing, since allocators read the clock.

#![no_std]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI64, AtomicPtr, AtomicU64, Ordering::Relaxed};

const BILLION: i64 = 1_000_000_000;
const REALTIME: c_int = 0;
/// With its coarse form, its alarm and TAI.
const WALL_CLOCKS: [c_int; 4] = [REALTIME, 5, 8, 11];
const RTLD_NEXT: *mut c_void = -1isize as _;
const ABSOLUTE: c_int = 1;

/// The layout of the file.
#[repr(C)]
struct Shared {
    nanoseconds: AtomicI64,
    shifted_readings: AtomicU64,
}

/// A `timespec`, or with microseconds a `timeval`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Time {
    seconds: i64,
    fraction: i64,
}

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn mmap(
        at: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        descriptor: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn syscall(number: i64, ...) -> i64;
    safe fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(null_mut());
static CLOCK_GETTIME: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn() = on_load;

unsafe extern "C" fn on_load() {
    const READ_AND_WRITE: c_int = 3;
    const O_RDWR: c_int = 2;
    const MAP_SHARED: c_int = 1;
    // SAFETY: the strings end in zeros, and the file holds a `Shared`.
    unsafe {
        CLOCK_GETTIME.store(dlsym(RTLD_NEXT, c"clock_gettime".as_ptr()), Relaxed);
        let path = getenv(c"SHARDQUAKE_CLOCK".as_ptr());
        let descriptor = if path.is_null() { -1 } else { open(path, O_RDWR) };
        if descriptor >= 0 {
            let mapped = mmap(null_mut(), size_of::<Shared>(), READ_AND_WRITE, MAP_SHARED, descriptor, 0);
            SHARED.store(if mapped as isize == -1 { null_mut() } else { mapped.cast() }, Relaxed);
            close(descriptor);
        }
    }
}

fn shared() -> Option<&'static Shared> {
    // SAFETY: the mapping is never removed.
    unsafe { SHARED.load(Relaxed).as_ref() }
}

fn shift() -> i64 {
    shared().map_or(0, |shared| shared.nanoseconds.load(Relaxed))
}

fn plus(time: Time, nanoseconds: i64) -> Time {
    let fraction = time.fraction.wrapping_add(nanoseconds);
    Time { seconds: time.seconds.saturating_add(fraction.div_euclid(BILLION)), fraction: fraction.rem_euclid(BILLION) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: c_int, time: &mut Time) -> c_int {
    const SYS_CLOCK_GETTIME: i64 = if cfg!(target_arch = "aarch64") { 113 } else { 228 };
    // SAFETY: both take these arguments. Another library may ask before this one has been set up.
    let outcome = unsafe {
        let real: Option<unsafe extern "C" fn(c_int, *mut Time) -> c_int> =
            core::mem::transmute(CLOCK_GETTIME.load(Relaxed));
        match real {
            Some(real) => real(clock, time),
            None => syscall(SYS_CLOCK_GETTIME, i64::from(clock), &raw mut *time) as c_int,
        }
    };
    let shift = shift();
    if let Some(shared) = shared().filter(|_| outcome == 0 && shift != 0 && WALL_CLOCKS.contains(&clock)) {
        *time = plus(*time, shift);
        shared.shifted_readings.fetch_add(1, Relaxed);
    }
    outcome
}

fn now() -> Time {
    let mut time = Time::default();
    // SAFETY: this clock always exists.
    unsafe { clock_gettime(REALTIME, &mut time) };
    time
}

#[unsafe(no_mangle)]
extern "C" fn gettimeofday(time: Option<&mut Time>, zone: Option<&mut [c_int; 2]>) -> c_int {
    let Time { seconds, fraction } = now();
    time.into_iter().for_each(|time| *time = Time { seconds, fraction: fraction / 1000 });
    zone.into_iter().for_each(|zone| *zone = [0, 0]);
    0
}

#[unsafe(no_mangle)]
extern "C" fn time(copy: Option<&mut i64>) -> i64 {
    let seconds = now().seconds;
    copy.into_iter().for_each(|copy| *copy = seconds);
    seconds
}

#[unsafe(no_mangle)]
extern "C" fn timespec_get(time: &mut Time, base: c_int) -> c_int {
    *time = now();
    base
}

/// A deadline on the machine's own clock. A condition variable does not say which clock it uses, but the
/// monotonic one counts from the boot, and so is decades behind.
fn unshifted(deadline: Time) -> Time {
    if deadline.seconds > BILLION { plus(deadline, -shift()) } else { deadline }
}

fn next(cache: &AtomicPtr<c_void>, name: &CStr) -> *mut c_void {
    if cache.load(Relaxed).is_null() {
        // SAFETY: the strings end in zeros. Left to itself, an older glibc gives condition variables from 2002.
        let [newer, any] =
            unsafe { [dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr()), dlsym(RTLD_NEXT, name.as_ptr())] };
        cache.store(if newer.is_null() { any } else { newer }, Relaxed);
    }
    cache.load(Relaxed)
}

/// Passes a call on with its last argument, a deadline, unshifted. Otherwise a jump would lengthen or end
/// every later wait, as no real one does.
macro_rules! with_deadline {
    ($($function:ident $name:literal ($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function($($argument: $type,)* deadline: Option<&Time>) -> c_int {
            static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
            // SAFETY: it is the function of the same name, which the caller was linked against.
            unsafe {
                let real: unsafe extern "C" fn($($type,)* Option<&Time>) -> c_int = core::mem::transmute(next(&REAL, $name));
                real($($argument,)* deadline.copied().map(unshifted).as_ref())
            }
        }
    )*};
}

with_deadline! {
    pthread_cond_timedwait c"pthread_cond_timedwait" (condition: *mut c_void, mutex: *mut c_void);
    pthread_cond_clockwait c"pthread_cond_clockwait" (condition: *mut c_void, mutex: *mut c_void, clock: c_int);
    pthread_mutex_timedlock c"pthread_mutex_timedlock" (mutex: *mut c_void);
    sem_timedwait c"sem_timedwait" (semaphore: *mut c_void);
    sem_clockwait c"sem_clockwait" (semaphore: *mut c_void, clock: c_int);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(clock: c_int, flags: c_int, time: &Time, left: *mut Time) -> c_int {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let time = if flags & ABSOLUTE != 0 { unshifted(*time) } else { *time };
    // SAFETY: as above.
    unsafe {
        let real: unsafe extern "C" fn(c_int, c_int, &Time, *mut Time) -> c_int =
            core::mem::transmute(next(&REAL, c"clock_nanosleep"));
        real(clock, flags, &time, left)
    }
}
