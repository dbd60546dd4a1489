//! `nodes/`: what each node logged.

use super::run::RunFolder;

/// The endings of a node's log files, from the oldest.
const PARTS: [&str; 3] = ["log.anomaly", "log.1", "log"];

pub struct LogLine {
    /// On the history's clock.
    pub time: u64,
    pub node: String,
    pub text: String,
}

impl LogLine {
    /// The nodes that have a log.
    pub fn nodes(run: &RunFolder) -> impl Iterator<Item = String> {
        let files = std::fs::read_dir(run.logs()).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".log")?.to_owned()))
    }

    /// Reads a node's log. A line without an RFC 3339 time, such as one of a panic, goes with the line before it.
    pub fn read(run: &RunFolder, node: &str) -> Option<Vec<LogLine>> {
        let started = humantime::parse_rfc3339(&run.info.started).ok()?;
        // The name comes from the history, so it must not lead out of the folder.
        let parts = (!node.contains('/')).then(|| PARTS.map(|part| run.logs().join(format!("{node}.{part}"))))?;
        let log = parts.iter().filter_map(|path| std::fs::read(path).ok()).collect::<Vec<_>>().concat();
        let stamped = |line: &str| {
            let (stamp, text) = line.split_once(' ')?;
            let time = humantime::parse_rfc3339(stamp).ok()?.duration_since(started).ok()?;
            Some(LogLine { time: time.as_nanos() as u64, node: node.into(), text: text.trim().into() })
        };
        let mut lines: Vec<LogLine> = Vec::new();
        for line in String::from_utf8_lossy(&log).lines() {
            let continued = || Some(LogLine { time: lines.last()?.time, node: node.into(), text: line.into() });
            lines.extend(stamped(line).or_else(continued));
        }
        Some(lines)
    }
}
