//! A benchmark's results as JSON, and as tables for a terminal or a page.

use crate::analysis::ratio::{Ratio, ratios};
use crate::analysis::words::{counted, rounded};
use crate::{Bench, Change, Measurement, Percentiles, median};
use itertools::Itertools;
use serde_json::{Value, json};

/// A heading row, and then the others. The first column is text and the rest are figures.
type Table = Vec<Vec<String>>;

impl Bench {
    /// `results.json`. With one number of clients, the first target's figures are at the top level too.
    pub fn json(&self) -> Value {
        let first = self.measurements.first();
        let single = first.filter(|first| self.measurements.iter().all(|other| other.concurrency == first.concurrency));
        let mut all = single.map_or(json!({}), Measurement::json);
        all["format"] = 1.into();
        all["command"] = self.command.clone().into();
        all["cores"] = self.cores.into();
        all["machine"] = self.machine.clone().into();
        all["started"] = humantime::format_rfc3339_seconds(self.started).to_string().into();
        all["load"] = self.load.clone().into();
        let conditions = self.conditions_in_words();
        let as_notes = conditions.iter().map(|(target, words)| format!("{target}: {words}"));
        all["notes"] = as_notes.chain(self.notes.clone()).collect();
        all["conditions"] = conditions.into_iter().collect();
        all["results"] = self.measurements.iter().map(Measurement::json).collect();
        let ratio = |Ratio { target, against, figures: [median, min, max], rounds }| {
            json!({
                "target": target.target, "against": against.target, "concurrency": target.concurrency,
                "client_processes": target.processes, "median": median, "min": min, "max": max, "rounds": rounds,
            })
        };
        all["ratios"] = ratios(&self.measurements).map(ratio).collect();
        if !self.changes.is_empty() {
            all["baseline"] = json!({"regression": self.has_regression(), "changes": self.changes});
        }
        all
    }

    /// Each target that was measured, with its number of nodes and what it says of how it syncs and reads.
    pub(crate) fn conditions_in_words(&self) -> Vec<(&str, String)> {
        let in_words = |target: &str, note: &Option<String>| {
            let Measurement { nodes, groups, .. } =
                self.measurements.iter().find(|measured| measured.target == target)?;
            let mut nodes = counted(*nodes, "node");
            if groups.len() > 1 {
                nodes += &format!(" ({})", groups.iter().map(|(name, count)| format!("{count} in {name}")).join(", "));
            }
            Some(note.as_ref().map_or(nodes.clone(), |note| format!("{nodes}; {note}")))
        };
        self.conditions.iter().filter_map(|(target, note)| Some((&**target, in_words(target, note)?))).collect()
    }

    /// The result in a sentence for each target, for each comparison at the first target's best, and for a baseline.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let targets = self.measurements.iter().map(|measured| &measured.target).unique();
        let best_of = |target: &String| {
            let own = self.measurements.iter().filter(|measured| measured.target == *target);
            own.max_by(|one, other| one.ops_per_second().total_cmp(&other.ops_per_second()))
        };
        let best = targets.filter_map(best_of).collect_vec();
        let at_best = if self.measurements.len() > best.len() { "at best " } else { "" };
        let speeds = best.iter().map(|measured| {
            let Percentiles { p50, p99, .. } = measured.total.latency.percentiles();
            let [speed, p50, p99] = [measured.ops_per_second(), p50, p99].map(rounded);
            let (name, clients) = (measured.series(), counted(measured.concurrency, "client"));
            match measured.total.ok {
                0 => format!("{name} served no operation."),
                _ => format!("{name} served {at_best}{speed} operations a second, to {clients}, half of them within {p50} ms and 99% within {p99} ms."),
            }
        });
        let comparisons = ratios(&self.measurements).filter(|ratio| std::ptr::eq(ratio.target, best[0])).map(|ratio| {
            let ([median, least, most], clients) = (ratio.figures, counted(ratio.target.concurrency, "client"));
            let (target, against, rounds) = (&ratio.target.target, &ratio.against.target, counted(ratio.rounds, "round"));
            format!("With {clients}, {target} served {median:.2} times as many as {against} ({least:.2} to {most:.2} over {rounds}).")
        });
        let worse = self.changes.iter().filter(|change| change.regression).count();
        let baseline = (!self.changes.is_empty()).then(|| {
            format!(
                "Of {} compared with the baseline, {worse} got worse by more than the tolerance.",
                counted(self.changes.len(), "figure")
            )
        });
        speeds.chain(comparisons).chain(baseline).collect()
    }

    /// The tables that have rows.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let all = [self.speeds(), self.ratios(), self.outages(), self.moves(), self.since_baseline()];
        all.into_iter().filter(|table| table.len() > 1).collect()
    }

    fn speeds(&self) -> Table {
        let or_dash = |figure: Option<String>| figure.unwrap_or("-".into());
        let speed = |measured: &Measurement| {
            let Percentiles { p50, p99, p999, max } = measured.total.latency.percentiles();
            let mut figures = vec![format!("{:.0}", measured.ops_per_second())];
            figures.extend([measured.total.errors, measured.total.unanswered.0.len()].map(|count| count.to_string()));
            figures.extend([p50, p99, p999, max].map(|time| or_dash((max > 0.0).then(|| format!("{time:.2}")))));
            figures.push(or_dash(measured.cpu_microseconds_per_op().map(|[nodes, _]| format!("{nodes:.1}"))));
            figures.push(or_dash(measured.node_megabytes().iter().max().map(u64::to_string)));
            row(&measured.target, measured.concurrency, measured.processes, figures)
        };
        let heading = "Target|Clients|Ops/s|Errors|Cut off|p50 ms|p99 ms|p99.9 ms|Max ms|Node CPU µs/op|Node MB";
        table(heading, self.measurements.iter().map(speed))
    }

    fn ratios(&self) -> Table {
        let rows = ratios(&self.measurements).map(|Ratio { target, against, figures, rounds }| {
            let figures = figures.iter().map(|figure| format!("{figure:.2}")).chain([rounds.to_string()]);
            row(&format!("{} / {}", target.target, against.target), target.concurrency, target.processes, figures)
        });
        table("Ratio of ops/s|Clients|Median|Least|Most|Rounds", rows)
    }

    fn outages(&self) -> Table {
        let rows = self.measurements.iter().flat_map(|measured| {
            measured.outages_by_kind().into_iter().map(|(kind, times)| {
                let figures =
                    [times.len() as f64, median(&times), times[times.len() - 1]].map(|figure| format!("{figure:.0}"));
                let name = format!("{}, {}", measured.target, kind.replace('_', " "));
                row(&name, measured.concurrency, measured.processes, figures)
            })
        });
        table("Time without service|Clients|Times|Median ms|Max ms", rows)
    }

    fn moves(&self) -> Table {
        let rows = self.measurements.iter().filter(|measured| !measured.total.moving.0.is_empty()).map(|measured| {
            let [calm, moving] = [&measured.total.calm, &measured.total.moving].map(|times| times.percentiles().p99);
            let figures = [calm, moving, moving / calm].map(|figure| format!("{figure:.2}"));
            row(&measured.target, measured.concurrency, measured.processes, figures)
        });
        table("Other shards during a move|Clients|Calm p99 ms|Moving p99 ms|Ratio", rows)
    }

    fn since_baseline(&self) -> Table {
        let rows = self.changes.iter().map(|change @ Change { before, now, .. }| {
            let verdict = if change.regression { "REGRESSION" } else { "ok" };
            let difference = format!("{:+.0}%", (now / before - 1.0) * 100.0);
            let figures = [format!("{before:.2}"), format!("{now:.2}"), difference, verdict.into()];
            row(&format!("{}, {}", change.target, change.figure), change.concurrency, change.client_processes, figures)
        });
        table("Against the baseline|Clients|Before|Now|Change|Verdict", rows)
    }

    /// The tables and the notes, for a terminal.
    pub fn text(&self) -> String {
        let mut lines = vec![format!("{}; {} cores", self.load, self.cores)];
        for table in self.tables() {
            let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let cell = |(column, text): (usize, &String)| match column {
                0 => format!("{text:<0$}", width(column)),
                _ => format!("  {text:>0$}", width(column)),
            };
            lines.push(String::new());
            lines.extend(table.iter().map(|row| row.iter().enumerate().map(cell).collect()));
        }
        lines.push(String::new());
        lines.extend(self.conditions_in_words().iter().map(|(target, words)| format!("setup:  {target}: {words}")));
        lines.extend(self.notes.iter().map(|note| format!("note:   {note}")));
        lines.join("\n")
    }
}

fn table(heading: &str, rows: impl Iterator<Item = Vec<String>>) -> Table {
    [heading.split('|').map(String::from).collect()].into_iter().chain(rows).collect()
}

fn row(name: &str, clients: usize, processes: usize, figures: impl IntoIterator<Item = String>) -> Vec<String> {
    let clients = if processes > 1 { format!("{clients} in {processes} processes") } else { clients.to_string() };
    [name.into(), clients].into_iter().chain(figures).collect()
}
