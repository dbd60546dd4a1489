//! Check time beside porcupine-rs on the same histories: `cargo bench -p checker [-- ROW...]`.
//!
//! Each measurement is a process of its own, so that its peak memory is its own and a peer that
//! runs away can be stopped. Set `SHARDQUAKE_CORPUS` for the last two rows.

#[path = "../tests/support/generate.rs"]
mod generate;
#[path = "../tests/support/peer.rs"]
mod peer;

use checker::{Builtin, History, Options};
use generate::*;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

const PEER_PATIENCE: Duration = Duration::from_secs(20);
const PEER_MEGABYTES: u64 = 4000;

fn peak_megabytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
        .unwrap_or(0)
        / 1000
}

/// Prints the verdicts, the check time, the time with parsing, and the peak memory.
fn measure(who: &str, model: Builtin, files: &[String]) {
    if who == "peer" {
        let (started, allowed) = (Instant::now(), PEER_PATIENCE * files.len().min(5) as u32);
        std::thread::spawn(move || {
            while started.elapsed() < allowed && peak_megabytes() < PEER_MEGABYTES {
                std::thread::sleep(Duration::from_millis(50));
            }
            println!("no answer after {:.0?} and {} MB", started.elapsed(), peak_megabytes());
            std::process::exit(0);
        });
    }
    let (mut checking, mut parsing, mut verdicts) =
        (Duration::ZERO, Duration::ZERO, std::collections::BTreeMap::<String, u32>::new());
    let name = |valid| if valid { "valid" } else { "invalid" }.to_string();
    for file in files {
        let started = Instant::now();
        let history = History::read(file, None).unwrap();
        parsing += started.elapsed();
        let mut timed = |check: &dyn Fn() -> String| {
            let started = Instant::now();
            *verdicts.entry(check()).or_default() += 1;
            checking += started.elapsed();
        };
        if who == "ours" {
            timed(&|| checker::check(&history, model, &Options::default()).unwrap().verdict.to_string());
        } else if model == Builtin::Kv {
            let ops = peer::kv_ops(&history);
            timed(&|| name(porcupine_rs::check_operations(&ops)));
        } else {
            let ops = peer::register_ops(&history);
            timed(&|| name(porcupine_rs::check_operations(&ops)));
        }
    }
    println!("{verdicts:?} in {checking:.3?}, {:.3?} with parsing, {} MB", checking + parsing, peak_megabytes());
}

fn compare(title: &str, model: Builtin, files: &[PathBuf], with_peer: bool) {
    println!("{title}");
    for who in ["ours", "peer"].into_iter().take(1 + usize::from(with_peer)) {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["measure", who, &model.to_string()])
            .args(files)
            .output()
            .unwrap();
        print!("    {who}: {}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    }
}

fn corpus_files(corpus: &Path, wanted: impl Fn(&str, &str) -> bool) -> Vec<PathBuf> {
    let listing = std::fs::read_to_string(corpus.join("verdicts.tsv")).unwrap();
    let rows = listing.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    rows.filter(|row| wanted(row[0], row[1])).map(|row| corpus.join(row[0])).collect()
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let [command, who, model, files @ ..] = &args[..]
        && command == "measure"
    {
        return measure(who, model.parse().unwrap(), files);
    }
    let wanted = |row: &str| args.is_empty() || args.iter().any(|arg| arg == row);
    let folder = tempfile::tempdir().unwrap();
    let row = |name: &str, title: &str, seeds: u64, with_peer: bool, make: &dyn Fn(u64) -> Vec<Op>| {
        if wanted(name) {
            let write = |seed: u64| {
                let path = folder.path().join(seed.to_string());
                std::fs::write(&path, to_json(&make(seed))).unwrap();
                path
            };
            compare(
                &format!("{name}: {title}"),
                Builtin::CasRegister,
                &(1..=seeds).map(write).collect::<Vec<_>>(),
                with_peer,
            );
        }
    };
    let planted = |plant: fn(&mut Vec<Op>), mut ops: Vec<Op>| {
        plant(&mut ops);
        ops
    };
    let unique = |ops, keys, clients, info, seed| generate(Shape { ops, keys, clients, info, ..REGISTER }, seed);
    let five = |ops, clients, info, seed| generate(Shape { ops, clients, info, values: Some(5), ..REGISTER }, seed);
    let jepsen = |last: &dyn Fn(Vec<Op>) -> Vec<Op>| {
        let key = |key: usize| {
            let ops = five(2000, 10, 0.05, key as u64);
            let offset = key as u64 * 100_000_000;
            (if key == 99 { last(ops) } else { ops }).into_iter().map(move |op| Op {
                key,
                call: op.call + offset,
                ret: op.ret + offset,
                ..op
            })
        };
        (0..100).flat_map(key).collect()
    };

    row("keys", "unique values, 1M operations, 1,000 keys, 10 clients", 1, true, &|seed| {
        unique(1_000_000, 1000, 10, 0.0, seed)
    });
    row("one-key", "unique values, 1M operations, one key, 200 clients, 5% info", 1, true, &|seed| {
        unique(1_000_000, 1, 200, 0.05, seed)
    });
    row("ten-million", "the same with 10M operations", 1, false, &|seed| unique(10_000_000, 1, 200, 0.05, seed));
    row("twenty", "values 0-4, 20 clients, 1,000 operations, 5 seeds", 5, true, &|seed| five(1000, 20, 0.0, seed));
    row("hard", "values 0-4, 5 clients, 10,000 operations, 5% info, a late flip", 1, true, &|seed| {
        planted(plant_flip, five(10_000, 5, 0.05, seed))
    });
    row("hard", "the same with a drained pool", 1, true, &|seed| {
        planted(plant_drained_pool, five(10_000, 5, 0.05, seed))
    });
    row("fifty", "values 0-4, 50 clients, 10,000 operations, 5% info", 1, true, &|seed| five(10_000, 50, 0.05, seed));
    row("fifty", "the same with a late flip", 1, false, &|seed| planted(plant_flip, five(10_000, 50, 0.05, seed)));
    row("jepsen", "values 0-4, 100 keys of 2,000 operations, 10 clients a key, 5% info", 1, true, &|_| {
        jepsen(&|ops| ops)
    });
    row("jepsen", "the same with a late flip", 1, false, &|_| jepsen(&|ops| planted(plant_flip, ops)));
    if let Some(corpus) = std::env::var_os("SHARDQUAKE_CORPUS").map(PathBuf::from).filter(|_| wanted("corpus")) {
        compare(
            "corpus: the etcd logs",
            Builtin::CasRegister,
            &corpus_files(&corpus, |path, _| path.ends_with(".log")),
            true,
        );
        compare("corpus: the kv files", Builtin::Kv, &corpus_files(&corpus, |_, model| model == "kv"), true);
    }
}
