//! The whole of a check, with parsing, beside porcupine-rs: `cargo bench -p checker [-- ROW...]`.
//!
//! Each measurement is a process of its own, timed from its start to its end. Set `SHARDQUAKE_CORPUS`
//! for the corpus's rows, and `SHARDQUAKE_SEED` to repeat a run.

#[path = "../../tests/support/broker.rs"]
mod broker;
#[path = "../../tests/support/collections.rs"]
mod collections;
mod contestants;
#[path = "../../tests/support/database.rs"]
mod database;
mod endless;
#[path = "../../tests/support/generate.rs"]
mod generate;
mod measure;
#[path = "../../tests/support/peer.rs"]
mod peer;

use checker::Builtin;
use database::{ELLE, Isolation};
use endless::Endless;
use generate::*;
use measure::{compare, contestant, measure, median_of_three};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::SystemTime;

/// That of the `shardquake` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn through_a_pipe(shape: Endless, seed: u64) {
    let feed = |child: &mut Child| shape.write(child.stdin.take().unwrap(), seed).unwrap();
    let measured = measure(contestant("ours").args(["cas-register", "-"]), feed);
    println!("    {:>11}M: {measured}, with the writer", shape.ops / 1_000_000);
}

/// porcupine-rs has no such models, so each database's time is held against the first one's.
fn transactions(folder: &Path, seed: u64, has_lists: bool) {
    let model = if has_lists { Builtin::ListAppend } else { Builtin::RwRegister };
    println!(
        "{model}: 1 to 5 steps, 100 keys at a time, 100 writes to each, 32 clients, 1% info, at strict-serializable"
    );
    let databases = [
        (1_000_000, Isolation::Strict),
        (100_000, Isolation::Strict),
        (1_000_000, Isolation::ReadCommitted),
        (1_000_000, Isolation::Snapshots),
        (1_000_000, Isolation::StaleReads(1000)),
    ];
    let mut first = None;
    for (transactions, isolation) in databases {
        let path = folder.join("long");
        database::write_history(
            database::Shape { transactions, isolation, has_lists, ..ELLE },
            seed,
            File::create(&path).unwrap(),
        );
        println!("    {transactions} from {isolation:?}, {}", median_of_three(model, &path, &mut first));
    }
}

fn replica(folder: &Path, seed: u64) {
    println!("replica: rw-register at serializable, 20 keys, 100 clients that stall, reads up to 100 commits behind");
    let (path, mut first) = (folder.join("long"), None);
    for transactions in [20_000, 200_000] {
        let isolation = Isolation::StaleReads(100);
        let shape =
            database::Shape { transactions, isolation, keys: 20, clients: 100, stalls: 0.1, has_lists: false, ..ELLE };
        database::write_history(shape, seed, File::create(&path).unwrap());
        println!("    {transactions}, {}", median_of_three("rw-register@serializable", &path, &mut first));
    }
}

fn weaker(folder: &Path, seed: u64) {
    println!("weaker: rw-register on a strictly serializable database, 200,000 transactions, 200 clients, 10% info");
    let (path, mut first) = (folder.join("long"), None);
    let shape = database::Shape { transactions: 200_000, clients: 200, info: 0.1, has_lists: false, ..ELLE };
    database::write_history(shape, seed, File::create(&path).unwrap());
    for level in ["strict-serializable", "serializable", "snapshot-isolation", "causal", "read-committed"] {
        println!("    {level}, {}", median_of_three(format!("rw-register@{level}"), &path, &mut first));
    }
}

/// Each model on a valid history, and on one that is ten times as long.
fn flat(folder: &Path, seed: u64) {
    use Builtin::{Bank, Counter, ListAppend, Log, RwRegister, Set, SetFull, TotalQueue, UniqueIds};
    println!("flat: 20 or 32 clients, 1% info");
    let path = folder.join("long");
    for model in [Set, SetFull, Counter, TotalQueue, UniqueIds, Bank, Log, ListAppend, RwRegister] {
        // A set's final read is one event, and the reads of `set-full` grow with the square of its length.
        let (short, reads) = match model {
            Set => (150_000, 0.0),
            SetFull => (15_000, 0.005),
            _ => (300_000, 0.5),
        };
        let mut first = None;
        for ops in [short, 10 * short] {
            let file = File::create(&path).unwrap();
            let (transactions, has_lists) = (ops as usize, model == ListAppend);
            match model {
                Log => broker::write_history(broker::Shape { ops, ..broker::BUSY }, seed, file).unwrap(),
                ListAppend | RwRegister => {
                    database::write_history(database::Shape { transactions, has_lists, ..ELLE }, seed, file)
                }
                _ => collections::write_history(collections::Shape::one_key(model, ops, reads), seed, file).unwrap(),
            }
            println!("    {model}, {ops}, {}", median_of_three(model, &path, &mut first));
        }
    }
}

fn corpus_files(corpus: &Path, wanted: impl Fn(&str, &str) -> bool) -> Vec<PathBuf> {
    let listing = std::fs::read_to_string(corpus.join("verdicts.tsv")).unwrap();
    let rows = listing.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    rows.filter(|row| wanted(row[0], row[1])).map(|row| corpus.join(row[0])).collect()
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    match &args[..] {
        [who, model, files @ ..] if who == "ours" => return contestants::ours(model, files),
        [who, _, files @ ..] if who == "limit" => return contestants::read_and_hash(files),
        [who, model, files @ ..] if who == "peer" => return contestants::peer(model.parse().unwrap(), files),
        _ => {}
    }
    let fresh_seed = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let base = std::env::var("SHARDQUAKE_SEED").map_or_else(|_| fresh_seed(), |seed| seed.parse().unwrap());
    println!("seed {base}");

    let wanted = |row: &str| args.is_empty() || args.iter().any(|arg| arg == row);
    let folder = tempfile::tempdir().unwrap();
    let long_row = |name: &str, title: &str, with_peer: bool, shape: Endless| {
        if wanted(name) {
            let path = folder.path().join("long");
            shape.write(File::create(&path).unwrap(), base).unwrap();
            compare(&format!("{name}: {title}"), Builtin::CasRegister, &[path], with_peer);
        }
    };
    let row = |name: &str, title: &str, seeds: u64, with_peer: bool, make: &dyn Fn(u64) -> Vec<Op>| {
        if wanted(name) {
            let write = |seed: u64| {
                let path = folder.path().join(seed.to_string());
                std::fs::write(&path, to_json(&make(base + seed))).unwrap();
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
    let five = |ops, clients, info, seed| generate(Shape { ops, clients, info, values: Some(5), ..REGISTER }, seed);
    let jepsen = |ops, last: &dyn Fn(Vec<Op>) -> Vec<Op>| {
        let key = |key: usize| {
            let ops = five(ops, 10, 0.05, base + key as u64);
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

    let keys = Endless { ops: 1_000_000, keys: 1000, clients: 10, info: 0.0, writes_per_key: u64::MAX, is_edn: false };
    let one_key = Endless { keys: 1, clients: 200, info: 0.05, ..keys };
    long_row("keys", "unique values, 1M operations, 1,000 keys, 10 clients", true, keys);
    long_row("edn", "the same as EDN", false, Endless { is_edn: true, ..keys });
    long_row("one-key", "unique values, 1M operations, one key, 200 clients, 5% info", true, one_key);
    long_row("ten-million", "the same with 10M operations", false, Endless { ops: 10_000_000, ..one_key });
    if wanted("pipe") {
        println!("pipe: unique values, 32 clients, 1% info, 10 keys at a time, each retired after 150 writes");
        for ops in [10_000_000, 100_000_000] {
            through_a_pipe(
                Endless { ops, keys: 10, clients: 32, info: 0.01, writes_per_key: 150, is_edn: false },
                base,
            );
        }
    }
    if wanted("list-append") {
        transactions(folder.path(), base, true);
    }
    if wanted("rw-register") {
        transactions(folder.path(), base, false);
    }
    for (name, row) in [("replica", replica as fn(&Path, u64)), ("weaker", weaker), ("flat", flat)] {
        if wanted(name) {
            row(folder.path(), base);
        }
    }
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
        jepsen(2000, &|ops| ops)
    });
    row("jepsen", "the same with a late flip", 1, false, &|_| jepsen(2000, &|ops| planted(plant_flip, ops)));
    row("jepsen", "the first with 10,000 operations a key", 1, true, &|_| jepsen(10_000, &|ops| ops));
    if let Some(corpus) = std::env::var_os("SHARDQUAKE_CORPUS").map(PathBuf::from).filter(|_| wanted("corpus")) {
        compare(
            "corpus: the etcd logs",
            Builtin::CasRegister,
            &corpus_files(&corpus, |path, _| path.ends_with(".log")),
            true,
        );
        let kv_files = corpus_files(&corpus, |_, model| model == "kv");
        compare("corpus: the kv files", Builtin::Kv, &kv_files, true);
        for file in kv_files {
            compare(&format!("corpus: {}", file.file_name().unwrap().display()), Builtin::Kv, &[file], true);
        }
    }
}
