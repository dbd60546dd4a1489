//! `nodes/`: what each node logged.

use super::run::RunFolder;
use std::fs::File;
use std::io::{BufRead, BufReader};

/// The endings of a node's log files, from the oldest.
const PARTS: [&str; 3] = ["log.anomaly", "log.1", "log"];

impl RunFolder {
    /// The names of the logs, in order. Most are those of nodes.
    pub(crate) fn log_names(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.logs()).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".log")?.to_owned())).collect();
        names.sort();
        names
    }

    /// Visits each line of one of [`RunFolder::log_names`], with its time on the history's clock. A line without an
    /// RFC 3339 time, such as one of a panic, has that of the line before it.
    pub(crate) fn each_log_line(&self, name: &str, mut visit: impl FnMut(u64, &str)) {
        let Ok(started) = humantime::parse_rfc3339(&self.info.started) else { return };
        let files = PARTS.iter().filter_map(|part| File::open(self.logs().join(format!("{name}.{part}"))).ok());
        let mut latest = None;
        for line in files.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok)) {
            let line = String::from_utf8_lossy(&line);
            let stamped = line.split_once(' ').and_then(|(stamp, text)| {
                let time = humantime::parse_rfc3339(stamp).ok()?.duration_since(started).ok()?;
                Some((time.as_nanos() as u64, text.trim()))
            });
            if let Some((time, text)) = stamped.or(latest.map(|time| (time, line.trim_end()))) {
                latest = Some(time);
                visit(time, text);
            }
        }
    }
}
