use crate::browser::Browser;
use crate::*;
use hdrhistogram::serialization::{Deserializer, interval_log::*};
use serde_json::json;
use std::fs;
use std::io::Write;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>]]>\"'&";

fn latency(op: u64) -> u64 {
    200_000 + (op * 7919 % 1000).pow(2) * 9
}

/// A run folder in format 1, as the runner writes it: writes and reads in turn, 10 ms apart.
pub fn write_run(folder: &Path, ops: u64, stale_at: Option<u64>) {
    fs::create_dir_all(folder).unwrap();
    let settings = json!({"target": "other", "workload": "register", "nemesis": ["kill"], "concurrency": 8});
    let info = json!({"format": 1, "started": "2026-01-01T00:00:00.000000Z", "command": "", "repeat": HOSTILE, "version": "0.1.0", "settings": settings});
    fs::write(folder.join("run.json"), info.to_string()).unwrap();
    let (mut out, mut index) = (std::io::BufWriter::new(fs::File::create(folder.join("history.jsonl")).unwrap()), 0..);
    let mut event = |time: u64, process: Value, kind: &str, f: &str, mut fields: Value| {
        (fields["index"], fields["time"], fields["process"], fields["type"], fields["f"]) =
            (json!(index.next()), json!(time), process, json!(kind), json!(f));
        writeln!(out, "{fields}").unwrap();
    };
    let value = |op: u64| json!(format!("{op}{HOSTILE}"));
    for op in 0..ops {
        let (time, process, key) = (op * 10_000_000, json!(op % 8), format!("{}{HOSTILE}", op / 100));
        let (f, asked, answer) = match op % 4 {
            0 => ("write", value(op), value(op)),
            2 => ("cas", json!([value(op - 2), value(op)]), json!([value(op - 2), value(op)])),
            _ => ("read", Value::Null, value(if stale_at == Some(op) { op - 3 } else { op - 1 })),
        };
        if op == 101 || op == 201 {
            event(
                time,
                json!("nemesis"),
                "info",
                if op == 101 { "start-kill" } else { "stop-kill" },
                json!({"value": {"step": 1, "summary": HOSTILE}}),
            );
        }
        event(time, process.clone(), "invoke", f, json!({"key": key, "value": asked}));
        let (kind, error) = if op == 5 { ("info", json!(HOSTILE)) } else { ("ok", Value::Null) };
        event(
            time + latency(op),
            process,
            kind,
            f,
            json!({"key": key, "value": answer, "node": format!("n{}", op % 3), "error": error}),
        );
    }
    event(ops * 10_000_000, json!("harness"), "info", "finish", json!({}));
}

#[test]
fn percentiles_match_the_history_and_the_interval_log_reads_back() {
    let root = tempfile::tempdir().unwrap();
    write_run(root.path(), 4000, None);
    json(0, root.path(), "report .");
    let mut writes: Vec<u64> = (0..4000).step_by(4).map(latency).collect();
    writes.sort();
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    let row = |name: &str| {
        let cells = page
            .split(&format!("data-row=\"{name}\""))
            .nth(1)
            .unwrap()
            .split("</tr>")
            .next()
            .unwrap()
            .split("<td class=\"number\"")
            .skip(1);
        cells.map(|cell| cell.split(['>', '<']).nth(1).unwrap().replace(',', "").parse().unwrap()).collect::<Vec<f64>>()
    };
    for (shown, rank) in row("write all")[3..].iter().zip([500, 900, 990, 999, 1000, 1000]) {
        assert!((shown - writes[rank - 1] as f64 / 1e6).abs() < 0.02, "{shown} at rank {rank}");
    }
    assert_eq!((row("write faulty")[0], row("write calm")[0], row("read all")[2]), (25.0, 975.0, 1.0));

    let log = fs::read(root.path().join("latency.hlog")).unwrap();
    let mut total = hdrhistogram::Histogram::<u64>::new(3).unwrap();
    for entry in IntervalLogIterator::new(&log) {
        if let LogEntry::Interval(interval) = entry.unwrap()
            && interval.tag().unwrap().as_str() == "write"
        {
            let bytes =
                base64::Engine::decode(&base64::prelude::BASE64_STANDARD, interval.encoded_histogram()).unwrap();
            total.add(Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).unwrap()).unwrap();
        }
    }
    assert!(total.len() == 1000 && total.equivalent(total.value_at_percentile(50.0), writes[499]));
}

#[test]
fn hostile_text_stays_text() {
    let root = tempfile::tempdir().unwrap();
    write_run(root.path(), 300, Some(151));
    let results = serde_json::from_value(json(1, root.path(), "report .")).unwrap();
    let run = |results, error| reports::Entry {
        name: "run".into(),
        repeat: HOSTILE.into(),
        seconds: 1.0,
        results,
        error,
        ..Default::default()
    };
    let runs = vec![run(Some(results), None), run(None, Some(format!("\u{1}{HOSTILE}")))];
    let batch = reports::Batch { runs, ..Default::default() };
    fs::write(root.path().join("index.html"), reports::index_page(&batch, checker::Verdict::Invalid, &[])).unwrap();
    fs::write(root.path().join("junit.xml"), batch.junit()).unwrap();
    for file in ["report.html", "index.html", "junit.xml"] {
        let text = fs::read_to_string(root.path().join(file)).unwrap();
        assert!(
            text.contains("&lt;/script&gt;&lt;img")
                && !text.contains("<img")
                && !(file.ends_with("xml") && text.contains('\u{1}')),
            "{file}"
        );
    }
}

pub fn shown(browser: &mut Browser) -> u32 {
    browser.text("#shown").split(' ').next().unwrap().replace(',', "").parse().unwrap()
}

pub fn choose(browser: &mut Browser, filter: &str, value: &str) {
    browser.eval(&format!("{{ const list = document.getElementById('filter-{filter}'); list.value = {}; list.dispatchEvent(new Event('change')); }}", json!(value)));
}

#[test]
#[ignore = "needs chromium"]
fn chromium_filters_zooms_and_follows_an_anomaly() {
    let root = tempfile::tempdir().unwrap();
    write_run(&root.path().join("good"), 600, None);
    write_run(&root.path().join("bad"), 600, Some(151));
    json(0, root.path(), "report good");
    json(1, root.path(), "report bad");
    json(1, root.path(), "check bad --report checked.html");

    let browser = &mut Browser::start();
    browser.open(&root.path().join("good/report.html"));
    assert!(browser.text("h1").starts_with("✓ valid") && shown(browser) == 600);
    for (filter, value, count) in
        [("node", "n2", 200), ("f", "read", 100), ("key", &format!("0{HOSTILE}"), 16), ("outcome", "unknown", 1)]
    {
        choose(browser, filter, value);
        assert_eq!(shown(browser), count, "{filter}");
    }
    browser.eval("document.getElementById('canvas').focus()");
    browser.press("n");
    assert!(browser.text("#details").ends_with(HOSTILE), "the error is shown as it was");
    browser.press("Home");
    browser.press("+");
    assert!((295..=305).contains(&shown(browser)));

    for page in ["bad/report.html", "checked.html"] {
        let browser = &mut Browser::start();
        browser.open(&root.path().join(page));
        assert!(
            browser.text(".sentence").contains(HOSTILE)
                && browser.text("svg.diagram").contains("ended before the start of")
        );
        browser.eval("document.querySelector('a.jump').click()");
        assert!(
            browser.text("#details").starts_with("#303 read") && shown(browser) < 10,
            "{}",
            browser.text("#details")
        );
        assert_eq!(browser.eval("document.images.length"), 0);
        assert_eq!(browser.complaints, [Value::Null; 0]);
    }
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[test]
#[ignore = "a benchmark, which needs chromium"]
fn benchmark_a_report_of_a_million_operations() {
    let root = tempfile::tempdir().unwrap();
    write_run(root.path(), 1_000_000, Some(777_751));
    json(1, root.path(), "report .");
    let (page, browser) = (root.path().join("report.html"), &mut Browser::start());
    let opening = Instant::now();
    browser.open(&page);
    let drawn = shown(browser);
    println!(
        "{:.1} MB, {drawn} operations, drawn in {:.2?}",
        page.metadata().unwrap().len() as f64 / 1e6,
        opening.elapsed()
    );
    assert!(
        page.metadata().unwrap().len() < 15_000_000
            && browser.text("#timeline .note").contains("of the 1,000,000 operations")
    );
    browser.eval("document.querySelector('a.jump').click()");
    assert!(browser.text("#details").starts_with("#1555504 read"));
}
