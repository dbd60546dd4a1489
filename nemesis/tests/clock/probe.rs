//! The program under the clock. With `CLOCK_PROBE` set, this test binary does what that says in place of its tests.

use nix::errno::Errno;
use nix::libc::{self, CLOCK_MONOTONIC, CLOCK_REALTIME, ETIMEDOUT, c_int, c_void, clockid_t, itimerspec, timespec};
use std::io::{BufRead, stdin};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::Barrier;
use std::thread;

pub const BILLION: i64 = 1_000_000_000;

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_probe() {
        let Ok(order) = std::env::var("CLOCK_PROBE") else { return };
        match order.split(' ').collect::<Vec<_>>()[..] {
            ["read"] => print_readings(),
            ["watch"] => watch_monotonic(),
            ["daemon"] => wait_in_daemon(),
            ["wake"] => wake_and_interrupt(),
            ["wait", clock, milliseconds] => wait_in_every_way(clock.parse().unwrap(), milliseconds.parse().unwrap()),
            _ => panic!("{order}"),
        }
        std::process::exit(0);
    }
}

unsafe extern "C" {
    fn pthread_rwlock_timedwrlock(lock: *mut libc::pthread_rwlock_t, deadline: *const timespec) -> c_int;
    fn pthread_mutex_clocklock(mutex: *mut libc::pthread_mutex_t, clock: clockid_t, deadline: *const timespec)
    -> c_int;
    fn cnd_timedwait(condition: *mut c_void, mutex: *mut c_void, deadline: *const timespec) -> c_int;
}

fn nanoseconds(time: timespec) -> i64 {
    time.tv_sec * BILLION + time.tv_nsec
}

fn to_timespec(time: i64) -> timespec {
    timespec { tv_sec: time / BILLION, tv_nsec: time % BILLION }
}

pub fn now(clock: clockid_t) -> i64 {
    let mut time = to_timespec(0);
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    nanoseconds(time)
}

fn now_by_call(clock: clockid_t) -> i64 {
    let mut time = to_timespec(0);
    assert_eq!(unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &mut time) }, 0);
    nanoseconds(time)
}

/// The time of day in seconds, as each way of asking gives it.
fn print_readings() {
    for clock in [CLOCK_REALTIME, libc::CLOCK_REALTIME_COARSE, libc::CLOCK_TAI] {
        println!("{}\n{}", now(clock) / BILLION, now_by_call(clock) / BILLION);
    }
    unsafe {
        let (mut by_library, mut by_call, mut status): (libc::timeval, libc::timeval, libc::timex) = zeroed();
        libc::gettimeofday(&mut by_library, null_mut());
        libc::syscall(libc::SYS_gettimeofday, &mut by_call, 0usize);
        libc::adjtimex(&mut status);
        assert!(by_library.tv_usec < 1_000_000);
        let times = [libc::time(null_mut()), libc::syscall(libc::SYS_time, 0usize), status.time.tv_sec];
        [by_library.tv_sec, by_call.tv_sec].iter().chain(&times).for_each(|seconds| println!("{seconds}"));
        assert_eq!((libc::syscall(libc::SYS_clock_gettime, 0, 8usize), Errno::last()), (-1, Errno::EFAULT));
    }
}

/// Prints the monotonic time for each line of input, and meanwhile checks that it never goes back.
fn watch_monotonic() {
    thread::spawn(|| {
        let mut last = 0;
        for turn in 0u64.. {
            let clock = if turn % 2 == 0 { CLOCK_MONOTONIC } else { libc::CLOCK_MONOTONIC_COARSE };
            let time = if turn % 1000 == 0 { now_by_call(clock) } else { now(clock) };
            if time < std::mem::replace(&mut last, time) {
                std::process::abort();
            }
        }
    });
    stdin().lock().lines().for_each(|_| println!("{}", now(CLOCK_MONOTONIC)));
}

fn leaked<T>() -> *mut T {
    Box::into_raw(Box::new(unsafe { zeroed() }))
}

/// So that the caller has to wait for it.
fn taken_elsewhere<T: 'static>(lock: *mut T, take: unsafe extern "C" fn(*mut T) -> c_int) -> *mut T {
    let (address, (taken, is_taken)) = (lock as usize, std::sync::mpsc::channel());
    thread::spawn(move || {
        taken.send(unsafe { take(address as _) }).unwrap();
        loop {
            thread::park();
        }
    });
    assert_eq!(is_taken.recv(), Ok(0));
    lock
}

fn once(deadline: &timespec) -> itimerspec {
    itimerspec { it_value: *deadline, it_interval: to_timespec(0) }
}

fn timerfd(clock: clockid_t, setting: itimerspec) -> c_int {
    let timer = unsafe { libc::timerfd_create(clock, 0) };
    assert_eq!(unsafe { libc::timerfd_settime(timer, libc::TFD_TIMER_ABSTIME, &setting, null_mut()) }, 0);
    timer
}

fn expirations(timer: c_int) -> u64 {
    let mut count = 0u64;
    assert_eq!(unsafe { libc::read(timer, (&raw mut count).cast(), 8) }, 8);
    count
}

fn fails_with(result: impl Into<i64>, errno: Errno) -> bool {
    result.into() == -1 && Errno::last() == errno
}

/// Each waits for a deadline on a clock, and says whether it then returned what it should.
type Way = fn(clockid_t, &timespec) -> bool;

pub const ON_ANY_CLOCK: [(&str, Way); 6] = [
    ("clock_nanosleep", |clock, deadline| unsafe {
        libc::clock_nanosleep(clock, libc::TIMER_ABSTIME, deadline, null_mut()) == 0
    }),
    ("pthread_cond_timedwait", |clock, deadline| unsafe {
        let (attributes, condition, mutex) = (leaked(), leaked(), leaked());
        libc::pthread_condattr_setclock(attributes, clock);
        libc::pthread_cond_init(condition, attributes);
        libc::pthread_mutex_lock(mutex);
        libc::pthread_cond_timedwait(condition, mutex, deadline) == ETIMEDOUT
    }),
    ("pthread_mutex_clocklock", |clock, deadline| unsafe {
        pthread_mutex_clocklock(taken_elsewhere(leaked(), libc::pthread_mutex_lock), clock, deadline) == ETIMEDOUT
    }),
    ("timerfd", |clock, deadline| expirations(timerfd(clock, once(deadline))) == 1),
    ("periodic timerfd with a duplicate", |clock, deadline| {
        let timer = timerfd(clock, itimerspec { it_interval: to_timespec(BILLION), ..once(deadline) });
        expirations(unsafe { libc::dup(timer) }) >= 1
    }),
    ("timer_settime", |clock, deadline| unsafe {
        let (mut event, signals, timer): (libc::sigevent, _, _) = (zeroed(), leaked(), leaked());
        libc::sigaddset(signals, libc::SIGUSR1);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals, null_mut());
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGUSR1);
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(clock, &mut event, timer), 0);
        assert_eq!(libc::timer_settime(*timer, libc::TIMER_ABSTIME, &once(deadline), null_mut()), 0);
        // Linux ends this wait when the process is paused. Nothing that the clock does may end it.
        let was_paused = |&result: &c_int| fails_with(result, Errno::EINTR) && std::env::var("CLOCK_PAUSES").is_ok();
        std::iter::repeat_with(|| libc::sigwaitinfo(signals, null_mut())).find(|result| !was_paused(result))
            == Some(libc::SIGUSR1)
    }),
];

pub const ON_WALL_CLOCK: [(&str, Way); 6] = [
    ("pthread_mutex_timedlock", |_, deadline| unsafe {
        libc::pthread_mutex_timedlock(taken_elsewhere(leaked(), libc::pthread_mutex_lock), deadline) == ETIMEDOUT
    }),
    ("mutex that inherits priority", |_, deadline| unsafe {
        let (attributes, mutex) = (leaked(), leaked());
        libc::pthread_mutexattr_setprotocol(attributes, libc::PTHREAD_PRIO_INHERIT);
        libc::pthread_mutex_init(mutex, attributes);
        libc::pthread_mutex_timedlock(taken_elsewhere(mutex, libc::pthread_mutex_lock), deadline) == ETIMEDOUT
    }),
    ("pthread_rwlock_timedwrlock", |_, deadline| unsafe {
        pthread_rwlock_timedwrlock(taken_elsewhere(leaked(), libc::pthread_rwlock_rdlock), deadline) == ETIMEDOUT
    }),
    ("sem_timedwait", |_, deadline| unsafe { fails_with(libc::sem_timedwait(leaked(), deadline), Errno::ETIMEDOUT) }),
    ("cnd_timedwait", |_, deadline| unsafe {
        const THRD_TIMEDOUT: c_int = 4;
        let mutex = leaked();
        libc::pthread_mutex_lock(mutex);
        cnd_timedwait(leaked::<libc::pthread_cond_t>().cast(), mutex.cast(), deadline) == THRD_TIMEDOUT
    }),
    ("mq_timedreceive", |_, deadline| unsafe {
        let name = std::ffi::CString::new(format!("/clock-probe-{}", std::process::id())).unwrap();
        let mut limits: libc::mq_attr = zeroed();
        (limits.mq_maxmsg, limits.mq_msgsize) = (1, 8);
        let queue = libc::mq_open(name.as_ptr(), libc::O_CREAT | libc::O_RDWR, 0o600, &limits);
        libc::mq_unlink(name.as_ptr());
        fails_with(
            libc::mq_timedreceive(queue, leaked::<u64>().cast(), 8, null_mut(), deadline) as i64,
            Errno::ETIMEDOUT,
        )
    }),
];

/// Returns once each of the process's other threads is blocked.
fn until_others_sleep() {
    let is_awake = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("stat")).is_ok_and(|stat| !stat.contains(") S "))
    };
    while std::fs::read_dir("/proc/self/task").unwrap().flatten().map(is_awake).filter(|&awake| awake).count() > 1 {
        thread::yield_now();
    }
}

/// The deadline is in read-only memory of its own, which all the threads share, as a `static const` would be.
fn constant(time: i64) -> &'static timespec {
    unsafe {
        let page = libc::mmap(null_mut(), 4096, libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        page.cast::<timespec>().write(to_timespec(time));
        libc::mprotect(page, 4096, libc::PROT_READ);
        &*page.cast()
    }
}

/// Prints `waiting`, and at the end a line for each way: `ok`, or what went wrong.
fn wait_in_every_way(clock: clockid_t, milliseconds: i64) {
    let time = now(clock) + milliseconds * 1_000_000;
    let deadline = constant(time);
    let ways: Vec<_> = ON_ANY_CLOCK.iter().chain(ON_WALL_CLOCK.iter().filter(|_| clock == CLOCK_REALTIME)).collect();
    let start = &Barrier::new(ways.len() + 1);
    thread::scope(|scope| {
        let wait = |&(name, way): &(&str, Way)| {
            start.wait();
            match (way(clock, deadline), time - now(clock)) {
                (false, _) => format!("{name} returned something else"),
                (_, early @ 1..) => format!("{name} returned {early} ns early"),
                _ if nanoseconds(unsafe { std::ptr::read_volatile(deadline) }) != time => format!("{name} changed it"),
                _ => "ok".into(),
            }
        };
        let threads: Vec<_> = ways.iter().map(|way| scope.spawn(move || wait(way))).collect();
        start.wait();
        until_others_sleep();
        println!("waiting");
        threads.into_iter().for_each(|thread| println!("{}", thread.join().unwrap()));
    });
}

/// Arms a timer for an hour from now, and leaves it to an orphan that has it under another number.
fn wait_in_daemon() {
    let timer = timerfd(CLOCK_REALTIME, once(&to_timespec(now(CLOCK_REALTIME) + 3600 * BILLION)));
    let parent = std::process::id();
    if unsafe { libc::fork() } == 0 {
        let copy = unsafe { libc::dup(timer) };
        unsafe { libc::close(timer) };
        while std::os::unix::process::parent_id() == parent {
            thread::yield_now();
        }
        println!("waiting");
        println!("{}", expirations(copy));
    }
}

/// Ends waits that have an hour to go, by a post and by a signal, and tries one with a bad deadline.
fn wake_and_interrupt() {
    extern "C" fn handle(_: c_int) {}
    let deadline = constant(now(CLOCK_REALTIME) + 3600 * BILLION);
    let semaphore = leaked::<libc::sem_t>() as usize;
    let posted = thread::spawn(move || unsafe { libc::sem_timedwait(semaphore as _, deadline) });
    let sleep = |deadline| unsafe { libc::clock_nanosleep(CLOCK_REALTIME, libc::TIMER_ABSTIME, deadline, null_mut()) };
    let signalled = thread::spawn(move || sleep(deadline));
    until_others_sleep();
    unsafe {
        libc::signal(libc::SIGUSR2, handle as *const () as usize);
        libc::sem_post(semaphore as _);
        while !signalled.is_finished() {
            libc::pthread_kill(std::os::unix::thread::JoinHandleExt::as_pthread_t(&signalled), libc::SIGUSR2);
            thread::sleep(std::time::Duration::from_millis(5));
        }
    }
    println!("{} {} {}", posted.join().unwrap(), signalled.join().unwrap(), sleep(null()));
}
