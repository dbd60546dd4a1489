//! `story.md`: a failure as Markdown, to be pasted into a bug report.
//!
//! All that comes from a run stands in indented blocks. It is no markup there, and `#12` is no link to an issue.

use super::meaning::{meaning, property};
use super::setup::described;
use crate::analysis::context::Context;
use crate::analysis::passing::Comparison;
use crate::analysis::story::elements::pieces;
use crate::analysis::story::{Story, Told};
use crate::analysis::timeline::Placed;
use crate::analysis::words::{counted, grouped};
use crate::{Results, RunFolder};
use anstream::adapter::strip_str;
use itertools::{Itertools, chain};

/// GitHub takes 65,536 characters in an issue, so only this many kinds of anomaly are told in full.
const MOST_KINDS: usize = 3;
const MOST_LINES: usize = 80;
const LONGEST_LINE: usize = 1000;
const MOST_ELEMENTS: usize = 20;
/// A block does not wrap by itself.
const WIDTH: usize = 110;
/// The top of the file ends where this begins.
const EVENTS: &str = "\n## What happened\n";

/// The top of a `story.md`: the anomaly, what stands out about it, and how to run the test again.
pub fn story_in_brief(story: &str) -> &str {
    story.split_once(EVENTS).map_or(story, |(top, _)| top)
}

/// Lines of text that stay text, after an empty line.
pub fn block(lines: impl IntoIterator<Item = String>) -> String {
    let mut text = String::from("\n");
    for lines in lines {
        for line in lines.split(['\n', '\r']) {
            let plain = strip_str(line).to_string().replace(|letter: char| letter.is_control() && letter != '\t', "");
            text += &format!("    {plain}\n");
        }
    }
    text
}

fn wrapped(text: &str, indent: usize) -> String {
    let (mut lines, mut column) = (String::new(), 0);
    for word in text.split_inclusive(' ') {
        let length = word.chars().count();
        if column > indent && column + length > WIDTH {
            lines = format!("{}\n{:indent$}", lines.trim_end(), "");
            column = indent;
        }
        lines += word;
        column += length;
    }
    lines
}

struct Writer<'a> {
    context: &'a Context<'a>,
    text: String,
}

impl Writer<'_> {
    /// The heading must be our own words. A section without lines is left out.
    fn section(&mut self, heading: &str, indent: usize, lines: impl IntoIterator<Item = String>) {
        let shown = |line: &String| {
            let mut line = self.context.secrets.hide(line);
            if line.len() > LONGEST_LINE {
                line.replace_range(line.floor_char_boundary(LONGEST_LINE).., "…");
            }
            wrapped(&line, indent)
        };
        let lines = lines.into_iter().collect_vec();
        let more = lines.len().checked_sub(MOST_LINES).filter(|&more| more > 0);
        let more = more.map(|more| format!("… and {}, which report.html has", counted(more, "more line")));
        if !lines.is_empty() {
            let block = block(lines.iter().take(MOST_LINES).map(shown).chain(more));
            self.text += &format!("{heading}{block}");
        }
    }

    fn operation(&self, story: &Story, op: &Placed) -> String {
        let is_culprit = story.card.is_culprit(op);
        let pieces = pieces(op, is_culprit && story.card.is_duplicate()).0.into_iter();
        let words: String =
            pieces.map(|piece| if piece.is_repeated { format!("«{}»", piece.text) } else { piece.text }).collect();
        let (mark, outcome) = (if is_culprit { "✗ " } else { "" }, story.outcome(self.context, op));
        format!("{mark}#{} {words} ({outcome})", op.index())
    }

    fn anomaly(&mut self, level: &str, story: &Story) {
        let anomaly = story.card.anomaly;
        let key = anomaly.key.as_ref().map(|key| format!(" on key {key}")).unwrap_or_default();
        let edges = anomaly.cycle.iter().filter(|_| anomaly.has_explained_cycle());
        let edges =
            edges.map(|edge| format!("#{} before #{} ({}): {}", edge.from, edge.to, edge.relation, edge.explanation));
        let explanation = if anomaly.has_explained_cycle() {
            "each transaction had to come before the next."
        } else {
            &anomaly.explanation
        };
        let excerpt = story.card.incident.excerpt.into_iter();
        let excerpt = excerpt.flat_map(|excerpt| chain!(&excerpt.before, [&excerpt.line], &excerpt.after).cloned());
        let lines = chain!([format!("{}{key}: {explanation}", anomaly.kind)], edges, excerpt);
        self.section(&format!("{level} {}\n", meaning(&anomaly.kind)), 2, lines);
        let missing = story.missing.iter().map(|group| {
            let more = if group.elements.len() > MOST_ELEMENTS { " …" } else { "" };
            let elements = group.elements.iter().take(MOST_ELEMENTS).join(" ");
            format!("{} {}: {elements}{more}", counted(group.elements.len(), "element"), group.words)
        });
        let highlights = story.highlights.sentences.iter().cloned().chain(missing).take(MOST_ELEMENTS);
        self.section("\nWhat stands out:\n", 2, highlights.map(|sentence| format!("- {sentence}")));
    }

    fn events(&mut self, heading: &str, story: &Story) {
        let recording = self.context.recording;
        let line = |(time, told): &(u64, Told)| {
            let words = match told {
                Told::Fault(fault) => {
                    format!(
                        "{}: {} ({})",
                        fault.name,
                        fault.summary,
                        recording.span(fault.start, recording.end_of(fault))
                    )
                }
                Told::Operation(op) => self.operation(story, op),
                Told::Seen(words) => words.clone(),
                Told::Logged(line) => format!("{} | {}", line.node, line.text),
            };
            format!("{:>10}  {words}", recording.clock(*time))
        };
        let lines = story.events.iter().map(line).collect_vec();
        self.section(heading, 12, if lines.is_empty() { vec!["Nothing was recorded near it.".into()] } else { lines });
    }
}

/// `stories` are the first of each kind of anomaly, of which there is at least one.
pub fn markdown(
    context: &Context,
    run: &RunFolder,
    results: &Results,
    stories: &[&Story],
    comparison: Option<&Comparison>,
) -> String {
    let (info, settings) = (&run.info, &run.info.settings);
    let system = described(&run.setup(), &context.secrets);
    let mut out = Writer { context, text: String::new() };
    out.anomaly("#", stories[0]);

    let kinds =
        context.kinds().into_iter().map(|places| format!("{} × {}", places.len(), context.anomalies[places[0]].kind));
    let faults = results.faults.iter().map(|(name, count)| format!("{count} × {name}")).join(", ");
    let [ok, failed, unknown] = [results.ops.ok, results.ops.fail, results.ops.info].map(grouped);
    let promise = chain(
        [property(context.report, run.scope().model.as_deref()), "no node crashes".into()],
        run.scope().invariants,
    );
    let facts = chain!(
        [("Test", format!("the {} workload on {}, from {}", settings.workload, settings.target, info.started))],
        system.versions.iter().map(|version| ("Server", version.clone())),
        [
            ("Harness", format!("Shardquake {}", info.version)),
            ("Promise", { promise }.join("; ")),
            ("Found", { kinds }.join(", ")),
            ("Faults", if faults.is_empty() { "none".into() } else { faults }),
            ("Operations", format!("{ok} ok, {failed} failed, {unknown} unknown")),
        ]
    );
    out.section("\n## The test\n", 12, facts.map(|(label, words)| format!("{:12}{words}", format!("{label}:"))));
    // A command must stay on one line, and whole.
    let command = block([context.secrets.hide_in_command(&info.repeat)]);
    let fixed = match results.simulated {
        true => "It is simulated, so the seed fixes the whole run",
        false => "The seed fixes the faults and the operations, but not the timing",
    };
    out.text += &format!("\nThis runs it again. {fixed}.\n{command}");

    out.events(EVENTS, stories[0]);
    out.text += "\nTimes are from the start of the run. ✗ marks the operation that went wrong, and `|` a line of a node's log.\n";
    if let Some(Comparison { against, lines, reached }) = comparison {
        let lines = lines.iter().map(|line| format!("{} | {}", line.node, line.text));
        let all =
            chain!([format!("Compared with {against}.")], lines, reached.iter().map(|name| format!("reached {name}")));
        out.section("\n## What only the failing run has\n", 2, all);
    }
    for story in stories.iter().take(MOST_KINDS).skip(1) {
        out.anomaly("\n## Also:", story);
        out.events("\nWhat happened:\n", story);
    }
    out.section("\n## How the system was started\n", 2, system.details);
    out.text
}
