//! Word count over 200 MB, beside a sequential count: `cargo bench -p system --bench word_count`.

use nix::sys::resource::{UsageWho, getrusage};
use rand::{RngExt, SeedableRng};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::Command;
use std::time::Instant;
use unicode_segmentation::UnicodeSegmentation;

fn main() -> anyhow::Result<()> {
    let (folder, mut rng) = (tempfile::tempdir()?, rand_chacha::ChaCha8Rng::seed_from_u64(1));
    let (input, output) = (folder.path().join("input"), folder.path().join("output"));
    let (mut text, mut written) = (BufWriter::new(File::create(&input)?), 0);
    while written < 200_000_000 {
        // Ranks that are even on a log scale give word frequencies like a language's.
        let line: Vec<String> = (0..12).map(|_| format!("w{:x}", 500_000f64.powf(rng.random()) as u32)).collect();
        written += line.join(" ").len() + 1;
        writeln!(text, "{}", line.join(" "))?;
    }
    text.flush()?;

    let started = Instant::now();
    anyhow::ensure!(
        Command::new(env!("CARGO_BIN_EXE_shardkv"))
            .args(["mapreduce", "local", "-o"])
            .args([&output, &input])
            .status()?
            .success()
    );
    let largest = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() / 1000;
    println!(
        "MapReduce:  {:.1?} on {} cores; the largest process took {largest} MB",
        started.elapsed(),
        std::thread::available_parallelism()?
    );

    let (started, mut counts) = (Instant::now(), HashMap::<String, u64>::new());
    for line in BufReader::new(File::open(&input)?).lines() {
        line?.unicode_words().for_each(|word| *counts.entry(word.into()).or_default() += 1);
    }
    println!("sequential: {:.1?} for {} distinct words", started.elapsed(), counts.len());
    for part in fs::read_dir(output)? {
        for (word, count) in fs::read_to_string(part?.path())?.lines().filter_map(|line| line.split_once('\t')) {
            anyhow::ensure!(counts.remove(word) == count.parse().ok(), "the counts of {word} differ");
        }
    }
    anyhow::ensure!(counts.is_empty(), "words are missing from the output");
    Ok(())
}
