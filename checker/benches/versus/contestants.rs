//! What runs in each measured process. It prints a verdict for each file, and then the kernel's account of itself.

use super::peer;
use checker::{Builtin, History, Options, Reader, Stream};
use std::hash::{BuildHasher, Hasher};
use std::io::Read;
use std::time::{Duration, Instant};

const PEER_PATIENCE: Duration = Duration::from_secs(20);
const PEER_MEGABYTES: u64 = 4000;

fn own_status() -> String {
    std::fs::read_to_string("/proc/self/status").unwrap_or_default()
}

pub fn peak_megabytes(status: &str) -> u64 {
    let kilobytes = |line: &str| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok();
    status.lines().find_map(kilobytes).unwrap_or(0) * 1024 / 1_000_000
}

/// The least that any checker must do.
pub fn read_and_hash(files: &[String]) {
    let (mut buffer, mut hasher) = (vec![0; 256 << 10], foldhash::fast::FixedState::default().build_hasher());
    for mut file in files.iter().map(|path| std::fs::File::open(path).unwrap()) {
        while let length @ 1.. = file.read(&mut buffer).unwrap() {
            hasher.write(&buffer[..length]);
        }
    }
    std::hint::black_box(hasher.finish());
    print!("{}", own_status());
}

/// As `shardquake check` does it. The model may be followed by `@` and a level.
pub fn ours(model: &str, files: &[String]) {
    let (mut parts, mut options) = (model.split('@'), Options::default());
    let model: Builtin = parts.next().unwrap().parse().unwrap();
    options.try_weaker_levels = true;
    options.consistency = parts.next().map(|level| level.parse().unwrap());
    for file in files {
        let mut stream = Stream::new(&model, Reader::default(), &options);
        match &**file {
            "-" => stream.follow(std::io::stdin(), |_| {}),
            path => stream.read(checker::open_history(path.as_ref()).unwrap(), |_| {}),
        }
        .unwrap();
        let judged = stream.finish().unwrap();
        println!("{}", judged.report.verdict);
        if files.len() == 1 {
            std::mem::forget(judged);
        }
    }
    print!("{}", own_status());
}

/// porcupine-rs, behind our parser.
pub fn peer(model: Builtin, files: &[String]) {
    let started = Instant::now();
    let allowed = PEER_PATIENCE * files.len().min(5) as u32;
    std::thread::spawn(move || {
        while started.elapsed() < allowed && peak_megabytes(&own_status()) < PEER_MEGABYTES {
            std::thread::sleep(Duration::from_millis(50));
        }
        print!("unanswered\n{}", own_status());
        std::process::exit(0);
    });
    for file in files {
        let history = History::read(file, None).unwrap();
        let is_valid = match model {
            Builtin::Kv => porcupine_rs::check_operations(&peer::kv_ops(&history)),
            _ => porcupine_rs::check_operations(&peer::register_ops(&history)),
        };
        println!("{}", if is_valid { "valid" } else { "invalid" });
    }
    print!("{}", own_status());
}
