//! Times the contestants, each in a process of its own.

use super::contestants;
use checker::Builtin;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Turns alternate, and the median counts. A row that takes longer than [`LONG`] gets one.
const TURNS: usize = 7;
const LONG: Duration = Duration::from_secs(10);

pub struct Measurement {
    verdicts: BTreeMap<String, u32>,
    time: Duration,
    megabytes: u64,
}

impl std::fmt::Display for Measurement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} in {:.3?}, {} MB", self.verdicts, self.time, self.megabytes)
    }
}

pub fn measure(command: &mut Command, meanwhile: impl FnOnce(&mut Child)) -> Measurement {
    let started = Instant::now();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    meanwhile(&mut child);
    let output = child.wait_with_output().unwrap();
    let time = started.elapsed();
    assert!(output.status.success(), "{command:?} ended with {}", output.status);
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut verdicts = BTreeMap::new();
    printed
        .lines()
        .take_while(|line| !line.contains(':'))
        .for_each(|line| *verdicts.entry(line.into()).or_default() += 1);
    Measurement { verdicts, time, megabytes: contestants::peak_megabytes(&printed) }
}

pub fn contestant(who: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(who);
    command
}

pub fn compare(title: &str, model: Builtin, files: &[PathBuf], with_peer: bool) {
    println!("{title}");
    let mut rivals = vec![("ours", contestant("ours"), Vec::new())];
    rivals.extend(with_peer.then(|| ("porcupine-rs", contestant("peer"), Vec::new())));
    rivals.push(("read and hash", contestant("limit"), Vec::new()));
    rivals.iter_mut().for_each(|(_, command, _)| _ = command.arg(model.to_string()).args(files));
    for _ in 0..TURNS {
        for (_, command, turns) in &mut rivals {
            if turns.iter().all(|turn: &Measurement| turn.time < LONG && !turn.verdicts.contains_key("unanswered")) {
                turns.push(measure(command, |_| {}));
            }
        }
    }
    let mut ours = None;
    for (name, _, mut turns) in rivals {
        turns.sort_by_key(|turn| turn.time);
        let median = turns.swap_remove(turns.len() / 2);
        let ratio = median.time.div_duration_f64(*ours.get_or_insert(median.time));
        println!("    {name:>13}: {median} ({ratio:.2} times)");
    }
}

/// Holds the time against the `first`, which it sets if there is none.
pub fn median_of_three(model: impl ToString, path: &Path, first: &mut Option<Duration>) -> String {
    let turn = |_| measure(contestant("ours").arg(model.to_string()).arg(path), |_| {});
    let mut turns: Vec<_> = (0..3).map(turn).collect();
    turns.sort_by_key(|turn| turn.time);
    let ratio = turns[1].time.div_duration_f64(*first.get_or_insert(turns[1].time));
    let megabytes = path.metadata().unwrap().len() / 1_000_000;
    format!("{megabytes} MB of text: {} ({ratio:.2} times)", turns[1])
}
