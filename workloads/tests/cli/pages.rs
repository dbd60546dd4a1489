//! What the pages say about a failure, and how they behave in a browser.

use crate::browser::Browser;
use crate::report::{choose, shown};
use crate::*;
use serde_json::json;
use std::fs;

pub const WIDTHS: [u32; 2] = [1280, 390];

/// A history that is written in any order, with times in milliseconds.
#[derive(Default)]
pub struct Script(pub Vec<(u64, Value)>);

impl Script {
    pub fn note(&mut self, time: u64, process: &str, f: &str, value: Value) {
        self.0.push((time, json!({"process": process, "type": "info", "f": f, "value": value})));
    }

    pub fn fault(&mut self, times: [u64; 2], name: &str, node: &str) {
        let step = self.0.len();
        let start = json!({"step": step, "summary": format!("{name} of {node}"), "nodes": [node]});
        self.note(times[0], "nemesis", &format!("start-{name}"), start);
        self.note(times[1], "nemesis", &format!("stop-{name}"), json!({"step": step}));
    }

    pub fn op(&mut self, times: [u64; 2], process: u64, f: &str, key: &str, value: &str) {
        let asked = if f == "get" { Value::Null } else { value.into() };
        self.0.push((times[0], json!({"process": process, "type": "invoke", "f": f, "key": key, "value": asked})));
        let answer =
            json!({"process": process, "type": "ok", "f": f, "key": key, "value": value, "node": "a1", "shard": 3});
        self.0.push((times[1], answer));
    }

    pub fn write(mut self, folder: &Path) {
        fs::create_dir_all(folder.join("nodes")).unwrap();
        let settings = json!({"target": "other", "workload": "append", "concurrency": 4, "time_limit_seconds": 30});
        let scope = json!({"model": "kv", "paced": true, "faults": ["kill", "pause", "packet"], "impossible_faults": ["power"]});
        let repeat = "shardquake --nemesis-interval 1 --stop-on-anomaly --no-reconfig --time-limit 30 --concurrency 4";
        let info = json!({"format": 1, "started": "2026-01-01T00:00:00Z", "command": "", "repeat": repeat, "version": "0.1.0", "settings": settings, "scope": scope});
        fs::write(folder.join("run.json"), info.to_string()).unwrap();
        self.0.sort_by_key(|&(time, _)| time);
        let line = |(index, (time, mut event)): (usize, (u64, Value))| {
            (event["index"], event["time"]) = (index.into(), (time * 1_000_000).into());
            format!("{event}\n")
        };
        fs::write(folder.join("history.jsonl"), self.0.into_iter().enumerate().map(line).collect::<String>()).unwrap();
        let log: String = (0..250).map(|line| format!("2026-01-01T00:00:09.{line:03}Z line {line}\n")).collect();
        fs::write(folder.join("nodes/a1.log"), log).unwrap();
    }
}

fn long_value() -> String {
    (1000..1040).map(|number| format!("{number};")).collect()
}

/// A slow start, an outage after a kill, and then seven stale reads, a crash and a standstill.
fn failing_run() -> tempfile::TempDir {
    let mut script = Script::default();
    script.note(0, "monitor", "group", json!({"group": 1, "nodes": ["a1", "a2"]}));
    script.note(0, "monitor", "group", json!({"group": 0, "nodes": ["b1"], "name": "the routers"}));
    script.note(0, "monitor", "leader", json!({"group": 1, "node": "a1"}));
    script.note(0, "monitor", "owner", json!({"shard": 3, "group": 1, "config": 1}));
    script.note(0, "harness", "load-start", json!({}));
    script.op([1, 1500], 3, "put", "calm", "0");
    script.op([3000, 5000], 3, "put", "calm", "1");
    for time in (1600..3000).chain(5100..9000).step_by(50) {
        script.op([time, time + 6], 3, "put", "calm", &time.to_string());
    }
    script.fault([3000, 4000], "kill", "a1");
    script.fault([9001, 9900], "pause", "b1");
    for number in 0..7 {
        let (key, time) = (&format!("k{number}"), 10_000 + 2000 * number);
        script.op([time, time + 5], 0, "put", key, &long_value());
        script.op([time + 10, time + 15], 5, "put", key, "new");
        script.op([time + 20, time + 25], 2, "get", key, &long_value());
    }
    script.fault([10_001, 10_030], "pause", "b1");
    script.note(24_000, "harness", "crash", json!({"explanation": "a2 ended unasked", "node": "a2"}));
    script.note(25_000, "harness", "no-progress", json!({"explanation": "Nothing was served.", "nodes": ["a1"]}));
    script.note(30_000, "harness", "healed", json!({}));
    script.note(30_000, "harness", "rotation", json!({}));
    script.note(30_001, "monitor", "leader", json!({"group": 1, "node": "a2", "was": "a1"}));
    script.note(30_001, "harness", "finish", json!({}));
    let root = tempfile::tempdir().unwrap();
    script.write(root.path());
    let message =
        json!({"sent": 10_021_000_000u64, "arrived": null, "src": "b1", "dest": "a1", "body": {"type": "gossip"}});
    fs::write(root.path().join("messages.jsonl"), message.to_string()).unwrap();
    json(1, root.path(), "report .");
    root
}

/// The text of the part of a page from one mark to the next, without its tags.
pub fn text_between(page: &str, from: &str, to: &str) -> String {
    let part = page.split_once(from).unwrap().1.split_once(to).unwrap().0;
    part.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect()
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "{phrase:?} is not in: {text}"));
}

#[test]
fn a_fault_behind_a_proxy_is_told_as_a_cause() {
    let mut script = Script::default();
    script.note(0, "monitor", "group", json!({"group": 1, "nodes": ["db1"], "name": "db"}));
    script.note(0, "monitor", "group", json!({"group": 2, "nodes": ["a1"], "name": "proxy"}));
    script.fault([1000, 2000], "kill", "a1");
    script.fault([9000, 9500], "pause", "db1");
    script.op([9000, 9005], 0, "put", "k", "old");
    script.op([9010, 9015], 1, "put", "k", "new");
    script.op([9020, 9025], 2, "get", "k", "old");
    let root = tempfile::tempdir().unwrap();
    script.write(root.path());
    json(1, root.path(), "report .");
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    assert_says(&text_between(&page, "id=\"lead\"", "id=\"summary\""), &["Nearest faultspause"]);
    assert!(!page.contains("on other nodes"));
}

#[test]
fn a_page_names_the_cause_what_it_leaves_out_and_what_was_not_tested() {
    let root = failing_run();
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    let lead = text_between(&page, "id=\"lead\"", "id=\"summary\"");
    assert!(lead.contains("kill of a1") && lead.contains("showed on a1") && !lead.contains("b1"), "{lead}");
    assert_says(
        &text_between(&page, "id=\"summary\"", "</header>"),
        &[
            "Linearizability of each of 8 keys",
            "0 × packet",
            "never acted: packet",
            "cannot take: power",
            "1 node in the routers (b1), 2 nodes in group 1 (a1 a2)",
            "0 leader changes. The timeline shows 1 more leader change, made on request",
            "0.1.0",
        ],
    );
    assert_says(
        &text_between(&page, "id=\"anomaly-1\"", "more of this kind"),
        &[
            "kill of a1",
            "a1 leads group 1",
            "group 1 serves shard 3",
            &long_value(),
            "client 1, ok",
            "1 fault on other nodes",
            "50 lines left out",
        ],
    );
    assert_says(
        &text_between(&page, "id=\"anomaly-7\"", "</li>"),
        &["At 22.0250 s, on a1", "Show this in the timeline"],
    );
    assert_says(
        &text_between(&page, "id=\"outages\"", "</section>"),
        &["Shard 3 had 2 outages", "2.00 s (3.00–5.00 s), with kill"],
    );
    assert_says(&page, &["<title>invalid: stale-read · append on other"]);
    let calm = text_between(&page, "data-row=\"put calm\"", "</tr>");
    assert!(calm.ends_with("6.00"), "start-up and recovery are not calm: {calm}");
}

/// Writes a run that began its load at 0, and gives its page.
fn page_of(mut script: Script) -> String {
    script.0.insert(0, (0, json!({"process": "harness", "type": "info", "f": "load-start", "value": {}})));
    let root = tempfile::tempdir().unwrap();
    script.write(root.path());
    shardquake(root.path(), "report .").output().unwrap();
    fs::read_to_string(root.path().join("report.html")).unwrap()
}

/// A client that is served without a break for some time.
fn served(times: std::ops::Range<u64>) -> Script {
    let mut script = Script::default();
    times.step_by(50).for_each(|time| script.op([time + 1, time + 6], 0, "put", "k", &time.to_string()));
    script
}

#[test]
fn an_outage_is_listed_though_a_quick_operation_ends_it_and_is_marked_if_nothing_does() {
    let outages = |script| text_between(&page_of(script), "id=\"outages\"", "</section>");
    let mut paused = served(0..1000);
    paused.op([1000, 3020], 1, "put", "k", "slow");
    paused.0.extend(served(3000..4000).0);
    assert_says(&outages(paused), &["for 2.01 s (1.00–3.01 s)"]);

    let mut killed = served(0..1000);
    killed.op([1000, 9000], 1, "put", "k", "never");
    killed.0.pop();
    killed.fault([4000, 4001], "pause", "a1");
    assert_says(&outages(killed), &["Shard 3 had 1 outage", "at least 3.00 s", "with no fault near it"]);
}

#[test]
fn a_client_that_still_waits_when_the_others_have_stopped_shows_no_outage() {
    let mut script = served(0..2000);
    script.op([1500, 5000], 1, "put", "k", "slow");
    script.note(2000, "harness", "healed", json!({}));
    assert_says(&page_of(script), &["none of half a second or more"]);
}

#[test]
fn the_page_of_a_slow_system_says_how_long_a_wait_it_takes_for_ordinary() {
    let mut script = Script::default();
    (1..10).for_each(|second| script.op([1000 * second, 1000 * second + 600], 0, "put", "k", &second.to_string()));
    assert_says(&page_of(script), &["none of 3.00 s or more"]);
}

#[test]
fn a_page_leads_with_a_loss_however_many_other_anomalies_there_are() {
    let mut script = Script::default();
    for (time, key) in [(10, "a"), (20, "b"), (30, "lost")] {
        script.op([time, time + 1], 0, "put", key, "old");
        script.op([time + 2, time + 3], 0, "put", key, "new");
        script.op([time + 4, time + 5], 0, "get", key, "old");
    }
    script.0.last_mut().unwrap().1["final"] = true.into();
    assert_says(
        &text_between(&page_of(script), "<h1", "id=\"summary\""),
        &["1 × lost-write, 2 × stale-read", "key lost"],
    );
}

#[test]
fn one_off_operations_of_jepsens_nemesis_leave_the_partition_in_the_story() {
    let nemesis = |f: &str| format!(":nemesis :info :{f} nil\n").repeat(2);
    let client = |f: &str, value: u32| format!("0 :invoke :{f} {value}\n0 :ok :{f} {value}\n");
    let one_offs = ["grow", "compact", "check-clock-offsets", "defrag", "shrink"].map(nemesis).concat();
    let calm: String = (10..400).map(|value| client("write", value)).collect();
    let stale = [client("write", 1), client("write", 2), client("read", 1)].concat();
    let history = [&*one_offs, &calm, &nemesis("start-partition"), &nemesis("stop-partition"), &one_offs, &stale];
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("history.txt"), history.concat()).unwrap();
    json(1, root.path(), "check history.txt --model register --report report.html");
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    assert_says(&text_between(&page, "id=\"lead\"", "id=\"summary\""), &["Nearest faultspartition"]);
    let story = text_between(&page, "class=\"story\"", "</dl>");
    assert!(story.contains("partition") && !story.contains("grow") && !story.contains("compact"), "{story}");
}

#[test]
fn the_story_of_an_output_file_is_its_tasks_attempts() {
    let mut script = Script::default();
    let file = "data/jobs/0/output/part-00003";
    script.note(0, "monitor", "output", json!({"key": "out/3", "job": "job0", "task": "reduce-3", "file": file}));
    script.op([1, 2], 0, "put", "out/3", "whole");
    for (time, worker, task) in [(3, "w1", "reduce-2"), (4, "w2", "reduce-3")] {
        script.note(time, "monitor", "attempt", json!({"worker": worker, "job": "job0", "task": task, "attempt": 2}));
    }
    script.note(5, "monitor", "owner", json!({"shard": 3, "group": 2, "config": 2, "was": 1}));
    script.op([6, 7], 0, "get", "out/3", "half");
    let root = tempfile::tempdir().unwrap();
    script.write(root.path());
    json(1, root.path(), "report .");
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    let card = text_between(&page, "id=\"anomaly-1\"", "</section>");
    assert_says(&card, &[file, "w2 is given attempt 2 at reduce-3 of job0"]);
    assert!(!card.contains("w1") && !card.contains("shard"), "{card}");
}

#[test]
#[ignore = "needs chromium"]
fn chromium_keeps_the_view_in_the_address_and_goes_between_cards_and_timeline() {
    let root = failing_run();
    for width in WIDTHS {
        let browser = &mut Browser::start().with_width(width);
        browser.open(&root.path().join("report.html"));
        assert!(browser.sees("#lead dd:last-child"));
        let all = shown(browser);
        choose(browser, "client", "1");
        browser.reload();
        assert_eq!(shown(browser), 7);
        browser.back();
        assert_eq!(shown(browser), all);

        browser.eval("document.querySelector('#anomaly-7 a.jump').click()");
        browser.reload();
        assert!(shown(browser) == 3 && browser.text("#details").contains(&long_value()) && browser.sees("#details"));
        // The marked read is the last of three, and its ✗ is in the first lane.
        browser.eval("document.getElementById('timeline').scrollIntoView()");
        let canvas = browser.eval("document.getElementById('canvas').getBoundingClientRect().toJSON()");
        let side = |name: &str| canvas[name].as_f64().unwrap();
        let gutter = if width < 500 { 92.0 } else { 130.0 };
        browser.click(side("left") + gutter + (side("width") - gutter) * 27.5 / 35.0, side("top") + 28.0);
        assert!(browser.eval("location.hash") == "#anomaly-7" && browser.sees("#anomaly-7"));
        browser.back();
        assert_eq!(shown(browser), 3);

        for card in ["#anomaly-8", "#anomaly-9"] {
            browser.eval(&format!("document.querySelector('{card} a.jump').click()"));
            assert!(browser.text(card).contains("a1 leads") && (1..all).contains(&shown(browser)));
        }
        assert_eq!(browser.complaints, [Value::Null; 0]);
    }
}

pub fn assert_fits(browser: &mut Browser) {
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    let is_whole = "word => word.getClientRects().length == 1 && word.offsetHeight < 25";
    assert_eq!(browser.eval(&format!("[...document.querySelectorAll('.command .word')].every({is_whole})")), true);
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[test]
#[ignore = "needs chromium"]
fn chromium_shows_diagrams_messages_percentiles_and_whole_flags_on_a_phone() {
    let root = failing_run();
    let browser = &mut Browser::start().with_width(390);
    browser.open(&root.path().join("report.html"));
    assert_fits(browser);
    browser.eval("document.querySelector('.drawing').scrollIntoView()");
    assert!(browser.sees("rect.culprit") && browser.sees(".caption .culprit") && browser.sees(".arrows"));
    browser.eval("document.querySelector(`[data-row='put calm']`).scrollIntoView()");
    assert!(browser.sees("[data-row='put calm'] .name") && browser.sees("[data-row='put calm'] [data-label=max]"));
    browser.eval("document.querySelector('.messages').scrollIntoView()");
    assert!(browser.sees(".messages dd") && browser.text(".messages").contains("b1 → a1 gossip"));
}

#[test]
#[ignore = "needs chromium"]
fn chromium_filters_transactions_by_key_and_keeps_the_selection_on_the_screen() {
    let txn = |process: u32| {
        let steps = format!(
            ":process {process} :f :txn :value [[:append 0 {process}] [:append {} {process}]]",
            1 + process % 2
        );
        format!("{{:type :invoke {steps}}} {{:type :ok {steps}}}\n")
    };
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("history.edn"), (0..100).map(txn).collect::<String>()).unwrap();
    shardquake(root.path(), "check history.edn --model list-append --report report.html").output().unwrap();
    let browser = &mut Browser::start().with_width(WIDTHS[0]);
    browser.open(&root.path().join("report.html"));
    for (key, count) in [("1", 50), ("0", 100)] {
        choose(browser, "key", key);
        assert_eq!(shown(browser), count);
    }
    // Each client has a row of 14 pixels, below a margin of 20.
    let row_is_seen = |browser: &mut Browser, client: u32| {
        let top = format!("document.getElementById('canvas').getBoundingClientRect().top + {}", 20 + 14 * client);
        browser.eval(&format!("{top} >= 0 && {top} + 14 <= innerHeight")) == true
    };
    assert!(!row_is_seen(browser, 99));
    browser.eval("location.hash = '#timeline?op=198'");
    eventually("the pasted link has been followed", || browser.text("#details").starts_with("#198"));
    assert!(row_is_seen(browser, 99));
    browser.eval("document.getElementById('canvas').focus({preventScroll: true})");
    (0..90).for_each(|_| browser.press("p"));
    assert!(browser.text("#details").starts_with("#18 ") && row_is_seen(browser, 9));
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[test]
#[ignore = "needs chromium, python3 and user namespaces"]
fn chromium_shows_an_index_and_each_printed_command_runs() {
    let root = copy_of("tests/fake");
    let flags = "--target target.toml --set mode=quoted --nemesis none --rate 100 --concurrency 2 --time-limit 1";
    json(2, root.path(), &format!("matrix {flags} --seeds 2 --budget 1s --out batch"));
    let index = root.path().join("batch/index.html");
    let browser = &mut Browser::start();
    let mut commands = Vec::new();
    for width in WIDTHS {
        let browser = &mut Browser::start().with_width(width);
        browser.open(&index);
        assert_says(&browser.text("table"), &["? unknown", "– not started"]);
        assert_says(&browser.text("#summary"), &["UTC", "target.toml", "shardquake matrix"]);
        assert_fits(browser);
        commands =
            ["header", "tr:nth-child(2)", "tr:nth-child(3)"].map(|at| browser.text(&format!("{at} .command"))).into();
    }
    browser.open(&index);
    let run = root.path().join("batch").join(browser.text("table a"));
    browser.open(&run.join("report.html"));
    assert_eq!(browser.eval("document.querySelector('nav a').pathname"), index.to_str().unwrap());
    commands.push(browser.text(".command"));

    fs::copy(run.join("history.jsonl"), root.path().join("it's here.jsonl")).unwrap();
    let mut check = shardquake(root.path(), "check --model cas-register --report checked.html");
    let verdict = check.arg("it's here.jsonl").output().unwrap().status.code().unwrap();
    browser.open(&root.path().join("checked.html"));
    exits(verdict, as_printed(root.path(), &browser.text(".command")));
    fs::remove_dir_all(root.path().join("batch")).unwrap();
    commands.iter().for_each(|command| _ = exits(2, as_printed(root.path(), command)));
}

#[test]
#[ignore = "needs chromium, etcd and user namespaces"]
fn chromium_shows_a_presets_report() {
    let root = tempfile::tempdir().unwrap();
    json(1, root.path(), "--target etcd-serializable --time-limit 60 --stop-on-anomaly --out run");
    for width in WIDTHS {
        let browser = &mut Browser::start().with_width(width);
        browser.open(&root.path().join("run/report.html"));
        assert!(browser.text("#lead").contains("It showed on n") && browser.text("#summary").contains(" nodes (n1 n2"));
        browser.eval("document.querySelector('a.jump').click()");
        assert!(browser.text("#details").contains("node n"));
        assert_fits(browser);
    }
}
