//! Pipes, compressed files and long runs.

use crate::report::write_run;
use crate::*;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

#[test]
fn an_anomaly_on_a_pipe_is_told_while_the_pipe_is_open() {
    let root = tempfile::tempdir().unwrap();
    let mut command = shardquake(root.path(), "check - --model register --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"0 :invoke :write 1\n0 :ok :write 1\n1 :invoke :read nil\n1 :ok :read nil\n").unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    let errors = BufReader::new(child.stderr.take().unwrap());
    std::thread::spawn(move || errors.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    assert!(lines.recv_timeout(Duration::from_secs(60)).unwrap().starts_with("found: stale-read: #2"));

    input.write_all(b"1 :invoke :read nil\n1 :ok :read 1\n").unwrap();
    drop(input);
    let result: Value = exits(1, child.wait_with_output().unwrap()).0.parse().unwrap();
    assert_eq!((&result["ops"]["ok"], has(&result, "stale-read")), (&3.into(), true));
}

#[test]
fn a_run_whose_history_is_compressed_is_checked_and_reported_alike() {
    for ending in ["gz", "zst"] {
        let root = tempfile::tempdir().unwrap();
        write_run(root.path(), 600, Some(151));
        let plain = json(1, root.path(), "report .");
        let text = fs::read(root.path().join("history.jsonl")).unwrap();
        let file = File::create(root.path().join(format!("history.jsonl.{ending}"))).unwrap();
        match ending {
            "gz" => flate2::write::GzEncoder::new(file, flate2::Compression::fast()).write_all(&text).unwrap(),
            _ => zstd::stream::copy_encode(&text[..], file, 1).unwrap(),
        }
        fs::remove_file(root.path().join("history.jsonl")).unwrap();
        for line in ["report .", "check .", &format!("check history.jsonl.{ending} --model cas-register")] {
            let results = json(1, root.path(), line);
            assert_eq!((&results["ops"], &results["anomalies"]), (&plain["ops"], &plain["anomalies"]), "{line}");
        }
        refused(root.path(), &format!("check . --witness history.jsonl.{ending}"), "will not be overwritten");
    }
}

#[test]
fn a_long_runs_page_keeps_the_anomalys_surroundings_and_counts_the_rest() {
    let root = tempfile::tempdir().unwrap();
    // These take over 40 MB in memory, which is well past the size up to which a history is kept whole.
    write_run(root.path(), 200_000, Some(77_751));
    let results = json(1, root.path(), "report .");
    assert!((777.5..777.6).contains(&results["anomaly_seconds"][0].as_f64().unwrap()), "{results}");
    let checked = json(1, root.path(), "check history.jsonl --model cas-register --witness w.jsonl --report c.html");
    assert_eq!(json(1, root.path(), "check w.jsonl --model cas-register")["anomalies"], checked["anomalies"]);
    for name in ["report.html", "c.html"] {
        let page = fs::read_to_string(root.path().join(name)).unwrap();
        assert!(page.len() < 2_000_000, "{name} has {} bytes", page.len());
        assert!(page.contains("of the 200,000 operations: it keeps full detail only near"), "{name}");
        assert!(page.contains("✗ #155504 read") && page.contains("[155604,"), "{name}");
    }
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    assert!(page.contains(r#"write, all</td><td class="number" data-label="ok">50,000<"#));
}

/// In kilobytes, or `None` once it has ended.
fn resident(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok())
}

#[test]
#[ignore = "a benchmark of 20 minutes"]
fn benchmark_a_soak() {
    let root = tempfile::tempdir().unwrap();
    let line = "--nemesis all --time-limit 20m --out run";
    let child = shardquake(root.path(), line).stdout(Stdio::piped()).spawn().unwrap();
    let began = Instant::now();
    let mut minutes = Vec::<Vec<u64>>::new();
    while let Some(kilobytes) = resident(child.id()) {
        minutes.resize(began.elapsed().as_secs() as usize / 60 + 1, Vec::new());
        minutes.last_mut().unwrap().push(kilobytes);
        std::thread::sleep(Duration::from_millis(100));
    }
    let ended = std::time::SystemTime::now();
    println!("{}", exits(0, child.wait_with_output().unwrap()).0);
    for (minute, mut samples) in (1..).zip(minutes) {
        samples.sort_unstable();
        println!(
            "minute {minute}: {} MB, at most {} MB",
            samples[samples.len() / 2] / 1000,
            samples[samples.len() - 1] / 1000
        );
    }
    let file = |name: &str| root.path().join("run").join(name).metadata().unwrap();
    let delay = ended.duration_since(file("history.jsonl").modified().unwrap()).unwrap();
    println!(
        "verdict {delay:.1?} after the final reads; the report has {:.1} MB",
        file("report.html").len() as f64 / 1e6
    );
}
