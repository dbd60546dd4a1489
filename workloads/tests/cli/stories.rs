//! What leads from a failure to its cause: stories in pages and in Markdown, comparisons, and a batch's causes.

use crate::browser::Browser;
use crate::pages::{Script, WIDTHS, assert_fits, assert_says, text_between};
use crate::*;
use serde_json::json;
use std::fs;
use tempfile::TempDir;

const PASSWORD: &str = "correct-horse";

/// An operation on a node. The completion's fields are laid over those of the invocation.
fn op(script: &mut Script, times: [u64; 2], node: &str, call: Value, answer: Value) {
    let mut event = json!({"process": script.0.len(), "type": "invoke", "key": "k1"});
    event.as_object_mut().unwrap().extend(call.as_object().unwrap().clone());
    script.0.push((times[0], event.clone()));
    (event["type"], event["node"]) = ("ok".into(), node.into());
    event.as_object_mut().unwrap().extend(answer.as_object().unwrap().clone());
    script.0.push((times[1], event));
}

fn write(mut script: Script, folder: &Path, model: &str) {
    script.0.insert(0, (0, json!({"process": "harness", "type": "info", "f": "load-start", "value": {}})));
    script.note(20_000, "harness", "healed", json!({}));
    script.note(30_000, "harness", "finish", json!({}));
    script.write(folder);
    edit(&folder.join("run.json"), r#""kv""#, &format!("{model:?}"));
}

fn log(folder: &Path, node: &str, lines: impl IntoIterator<Item = (u64, String)>) {
    let line =
        |(time, text): (u64, String)| format!("2026-01-01T00:00:{:02}.{:03}Z {text}\n", time / 1000, time % 1000);
    fs::write(folder.join(format!("nodes/{node}.log")), lines.into_iter().map(line).collect::<String>()).unwrap();
}

/// The text of the first card, without what is folded away at its end.
fn card(folder: &Path) -> String {
    let page = fs::read_to_string(folder.join("report.html")).unwrap();
    let card = text_between(&page, "id=\"anomaly-1\"", "</section>").replace("&quot;", "\"");
    card.split("More of what was logged").next().unwrap().into()
}

#[track_caller]
fn assert_in_order(text: &str, phrases: &[&str]) {
    phrases.iter().fold(text, |rest, phrase| {
        rest.split_once(phrase).unwrap_or_else(|| panic!("{phrase:?} is late or missing in: {text}")).1
    });
}

/// An append is sent to two groups as its shard moves, and again later. With `times` 2, a read has it twice.
fn moving_run(folder: &Path, times: usize) {
    let mut script = Script::default();
    for (group, nodes) in [(1, ["a1", "a2"]), (2, ["b1", "b2"])] {
        script.note(0, "monitor", "group", json!({"group": group, "nodes": nodes}));
        script.note(0, "monitor", "leader", json!({"group": group, "node": nodes[0]}));
    }
    for (time, shard, group) in [(0, 3, 1), (0, 7, 1), (5100, 3, 2), (5200, 7, 2)] {
        script.note(time, "monitor", "owner", json!({"shard": shard, "group": group, "config": time}));
    }
    script.note(5150, "nemesis", "start-reconfig", json!({"step": 99, "summary": "moved shard 7 to group 2"}));
    script.fault([4900, 5300], "pause", "a2");
    op(&mut script, [4000, 4005], "a1", json!({"f": "append", "value": "40;"}), json!({"shard": 3, "groups": [1]}));
    op(&mut script, [5000, 5400], "b1", json!({"f": "append", "value": "41;"}), json!({"shard": 3, "groups": [1, 2]}));
    op(
        &mut script,
        [5700, 5705],
        "b1",
        json!({"f": "get"}),
        json!({"shard": 3, "value": format!("40;{}", "41;".repeat(times))}),
    );
    let of = 1 + script.0.iter().filter(|(time, _)| *time < 5000).count();
    script.note(5500, "monitor", "resend", json!({"of": of}));
    let sites = ["write wal", "unlink table"].map(|site| (site, json!({"reached": 1, "struck": 0})));
    script.note(
        5600,
        "monitor",
        "sites",
        json!({"node": "b1", "sites": Value::from_iter(sites.into_iter().take(times))}),
    );
    script.note(6700, "monitor", "leader", json!({"group": 2, "node": "b2", "was": "b1"}));
    write(script, folder, "kv");

    let routine = (0..20_000).map(|number| (4000 + number / 10, format!("heartbeat {number} sent")));
    let own = [
        (5350, "applied k1 += 41;".into()),
        (5360, format!("\x1b[31mWARN\x1b[0m <b>```\r# @someone lost the table of {PASSWORD}")),
    ];
    log(folder, "b1", routine.chain(own.into_iter().take(times)));
    let node = json!({"name": "b1", "commands": [format!("server --login {PASSWORD} --fast")], "env": {"REALM": "private-realm"}});
    let variables = json!({"db_password": PASSWORD, "sync": "always"});
    let role = json!({"name": "main", "version": "Server 1.2.3", "variables": variables, "nodes": [node]});
    fs::write(folder.join("setup.json"), json!({"roles": [role]}).to_string()).unwrap();
    edit(&folder.join("run.json"), "--no-reconfig", &format!("--set db_password={PASSWORD}"));
}

fn reported(code: i32, write: impl FnOnce(&Path)) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    write(root.path());
    json(code, root.path(), "report .");
    root
}

#[test]
fn the_story_of_a_key_has_its_own_move_its_attempts_its_log_lines_and_a_late_failover() {
    let root = reported(1, |folder| moving_run(folder, 2));
    let card = card(root.path());
    assert_says(
        &card,
        &["to group 1, then to group 2. The last attempt was answered as a new write", "A late copy of #"],
    );
    assert_in_order(
        card.split_once("What happened to the key").unwrap().1,
        &[
            "pause of a2",
            "append \"41;\"",
            "group 2 serves shard 3, which has moved from group 1",
            "b1 logs: applied k1 += 41;",
            "b1 logs: WARN &lt;b&gt;",
            "is sent again, as a late copy",
            "✗",
            "b2 leads group 2, in place of b1 (seen only now",
        ],
    );
    assert!(card.matches("heartbeat").count() <= 1, "{card}");
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    assert!(!text_between(&page, "id=\"lead\"", "id=\"timeline\"").contains("shard 7"));
    assert!(page.matches("41;</mark>").count() == 2 && page.matches("</mark>").count() == 2 && page.len() < 200_000);
}

#[test]
fn the_markdown_has_what_a_bug_report_needs_as_text_and_no_secret() {
    let root = reported(1, |folder| moving_run(folder, 2));
    let story = fs::read_to_string(root.path().join("story.md")).unwrap();
    assert_in_order(
        &story,
        &[
            "# One append took effect more than once",
            "Server 1.2.3",
            "Shardquake 0.1.0",
            "Linearizability",
            "\n    shardquake --nemesis-interval 1 --stop-on-anomaly --set db_password=[hidden] --time-limit 30",
            "pause of a2",
            "b1 | applied k1 += 41;",
            "«41;»«41;»",
            "db_password=[hidden] sync=always",
            "server --login [hidden] --fast",
            "REALM=[hidden]",
        ],
    );
    assert!(
        !story.contains(PASSWORD) && !story.contains("private-realm") && !story.contains(['\x1b', '\r']),
        "{story}"
    );
    for line in
        story.lines().filter(|line| ["<b>", "@someone", "```", "k1"].iter().any(|foreign| line.contains(foreign)))
    {
        assert!(line.starts_with("    "), "{line}");
    }
    assert!(!fs::read_to_string(root.path().join("story.json")).unwrap().contains(PASSWORD));
}

#[test]
fn a_read_that_lacks_a_replaced_value_is_not_taken_for_the_moment_of_the_loss() {
    for is_replaced in [false, true] {
        let root = reported(1, |folder| {
            let mut script = Script::default();
            script.op([100, 105], 0, "append", "k", "1;");
            script.op([200, 205], 0, "get", "k", "1;");
            if is_replaced {
                script.op([300, 305], 0, "put", "k", "2;");
                script.op([400, 405], 0, "get", "k", "2;");
            }
            script.fault([1000, 2000], "power", "a1");
            script.op([3000, 3005], 0, "get", "k", "");
            script.op([21_000, 21_005], 0, "get", "k", "");
            script.0.last_mut().unwrap().1["final"] = true.into();
            write(script, folder, "kv");
        });
        let card = card(root.path());
        assert_says(&card, &["there came the power fault"]);
        assert_eq!(card.contains("The first without it is #7 on a1, at 3.0050 s"), !is_replaced, "{card}");
    }
}

/// Three nodes, of which `n1` forgets 7 in a restart, and `n2` is sent 8 only once and 9 never.
fn broadcast_run(folder: &Path) {
    let mut script = Script::default();
    for element in [7, 8, 9] {
        op(&mut script, [element * 1000, element * 1000 + 2], "n0", json!({"f": "add", "value": element}), json!({}));
    }
    script.fault([7500, 7600], "kill", "n1");
    script.fault([7900, 8500], "partition", "n2");
    for (time, node, value) in
        [(21_000, "n0", json!([7, 8, 9])), (21_010, "n1", json!([8, 9])), (21_020, "n2", json!([7]))]
    {
        op(&mut script, [time, time + 2], node, json!({"f": "read", "final": true}), json!({"value": value}));
    }
    write(script, folder, "set");
    let gossip = |element| json!({"type": "gossip", "news": [element]});
    let messages = [
        (7000, true, "c12", "n0", json!({"type": "add", "element": 7})),
        (7001, true, "n0", "n1", gossip(7)),
        (7001, true, "n0", "n2", gossip(7)),
        (7600, true, "c13", "n1", json!({"type": "init"})),
        (8001, true, "n0", "n1", gossip(8)),
        (8001, false, "n0", "n2", gossip(8)),
        (9001, true, "n0", "n1", gossip(9)),
        (9500, true, "n0", "n2", json!({"type": "ping", "msg_id": 9})),
    ];
    let line = |(time, arrives, src, dest, body): (u64, bool, &str, &str, Value)| {
        let (sent, op) = (time * 1_000_000, (src == "c12").then_some(1));
        format!(
            "{}\n",
            json!({"sent": sent, "arrived": arrives.then_some(sent + 10), "src": src, "dest": dest, "op": op, "body": body})
        )
    };
    fs::write(folder.join("messages.jsonl"), messages.map(line).concat()).unwrap();
}

#[test]
fn a_lost_element_is_followed_through_the_messages() {
    let root = reported(1, broadcast_run);
    let told = card(root.path());
    assert_says(
        &told,
        &[
            "n1 got 7 from n0 at 7.0010 s, and sent it to no other node. It was restarted at 7.6000 s, after the kill fault",
            "1 element missing on n1, which had them until its restart at 7.6000 s: 7",
            "1 element missing on n2, since each message that carried them there was lost: 8",
            "1 element missing on n2, to which no node sent them: 9",
            "client 0 → n0 #1 add element=7",
            "harness → n1 init",
        ],
    );

    fs::remove_file(root.path().join("messages.jsonl")).unwrap();
    json(1, root.path(), "report .");
    assert_says(
        &card(root.path()),
        &["3 elements acknowledged by n0 (7.00–9.00 s), with no fault on it from then on: 7 8 9"],
    );
}

#[test]
fn a_bank_names_the_transfer_that_a_read_split() {
    let root = reported(1, |folder| {
        let mut script = Script::default();
        let read = |script: &mut Script, time, [a, b, c]: [u64; 3]| {
            op(script, [time, time + 10], "n1", json!({"f": "read"}), json!({"value": {"a": a, "b": b, "c": c}}))
        };
        read(&mut script, 100, [50, 30, 20]);
        for (from, to) in [("b", "a"), ("a", "c")] {
            op(
                &mut script,
                [201, 205],
                "n1",
                json!({"f": "transfer", "value": {"from": from, "to": to, "amount": 4}}),
                json!({}),
            );
        }
        read(&mut script, 200, [54, 26, 24]);
        read(&mut script, 300, [50, 26, 24]);
        write(script, folder, "bank");
    });
    assert_says(
        &card(root.path()),
        &[
            "The total should be 100, and #3 has 4 too much",
            "half of the transfer #5",
            "4 arrive in account c, but not leave account a",
            "has the right total again",
        ],
    );
}

#[test]
fn the_operations_that_an_explanation_only_counts_are_listed() {
    let call = |f: &str, value: Value| {
        format!("{{:process 0 :type :invoke :f :{f} :value {value}}} {{:process 0 :type :ok :f :{f} :value {value}}}\n")
    };
    // Ten writes of unknown outcome cannot change the value eleven times.
    let open =
        (1..=10).map(|process| format!("{{:process {process} :type :invoke :f :write :value {}}}\n", 1 + process % 2));
    let reads = (0..11).map(|turn| call("read", json!(1 + turn % 2)));
    let history: String = [call("write", json!(0))].into_iter().chain(open).chain(reads).collect();
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("history.edn"), history).unwrap();
    let results = json(1, root.path(), "check history.edn --model cas-register --report report.html");
    let explanation = results["anomalies"][0]["explanation"].as_str().unwrap();
    let more = explanation.split_once(" more, which the report lists").unwrap().0.rsplit(' ').next().unwrap();
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    let listed = page.split_once("class=\"proof\"").unwrap().1.split_once("</details>").unwrap().0;
    assert_eq!(listed.matches("class=\"value").count().to_string(), more, "{explanation}");
}

/// A matrix of two runs with a duplicate, one that lost an element, and a valid one.
fn matrix() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let mut runs = Vec::new();
    for (name, times, batch_size) in [("twice-1", 2, 64), ("twice-2", 2, 64), ("once", 1, 8), ("lost", 0, 8)] {
        let folder = &root.path().join(name);
        if times == 0 {
            broadcast_run(folder)
        } else {
            moving_run(folder, times)
        }
        edit(&folder.join("run.json"), r#""format":1"#, &format!(r#""format":1,"knobs":{{"batch":{batch_size}}}"#));
        let output = shardquake(folder, "report . --json").output().unwrap();
        let mut results: Value = serde_json::from_slice(&output.stdout).unwrap();
        // So short a script serves too little for a verdict.
        if times == 1 {
            assert_eq!(results["anomalies"], json!([]));
            results["verdict"] = "valid".into();
        }
        fs::write(folder.join("results.json"), results.to_string()).unwrap();
        runs.push(json!({"name": name, "case": name, "repeat": "shardquake", "seconds": 1.0, "results": results}));
    }
    // Without its history, the valid run keeps the results that it has.
    fs::remove_file(root.path().join("once/history.jsonl")).unwrap();
    let list = json!({"version": "0.1.0", "test": {}, "cases": [], "breadth": 1, "bugs": [], "must_reach_all": false});
    let batch = serde_json::to_value(reports::Batch {
        runs: serde_json::from_value(runs.into()).unwrap(),
        ..Default::default()
    });
    let manifest = json!({"format": 1, "list": list, "part": "1/1", "is_finished": true, "batch": batch.unwrap()});
    fs::write(root.path().join("batch.json"), manifest.to_string()).unwrap();
    root
}

#[test]
fn a_failure_is_compared_with_a_valid_run_and_a_matrix_is_grouped_by_cause() {
    let root = matrix();
    assert!(!card(&root.path().join("twice-1")).contains("Compared with"));
    json(1, root.path(), "report twice-1 --against once");
    let compared =
        card(&root.path().join("twice-1")).split_once("Compared with the valid run once").unwrap().1.to_owned();
    assert_says(&compared, &["lost the table", "unlink table"]);
    assert!(!["applied", "heartbeat", "write wal"].iter().any(|shared| compared.contains(shared)), "{compared}");
    refused(root.path(), "report twice-1 --against lost", "lost is invalid");
    refused(root.path(), "report . --against once", "--against is for one run");

    assert_eq!(json(1, root.path(), "report .")["runs"].as_array().unwrap().len(), 4);
    assert_says(&card(&root.path().join("twice-2")), &["Compared with the valid run once"]);
    let index = fs::read_to_string(root.path().join("index.html")).unwrap();
    assert_in_order(
        &text_between(&index, "id=\"causes\"", "</section>"),
        &[
            "2 runs: duplicate-append, of a write that was sent again across a shard's move",
            "twice-1 twice-2",
            "Near it in eachpause",
            "the knob batch=64 (so did 0 of 1 valid run)",
            "lost the table",
            "unlink table",
            "1 run: lost-element, at a node that forgot it in a restart",
        ],
    );
    let summary = fs::read_to_string(root.path().join("summary.md")).unwrap();
    assert_says(&summary, &["Each had the knob batch=64", "# One append took effect more than once"]);
    assert!(!summary.contains(PASSWORD) && !index.contains(PASSWORD));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_run_keeps_how_its_system_was_started_and_adds_its_story_to_the_jobs_summary() {
    let root = copy_of("tests/fake");
    let additions =
        "version = [\"echo\", \"Sleeper 2.0\"]\nenv.GREETING = \"{{ name }} {{ token }}\"\n[variables]\ntoken = \"\"";
    edit(&root.path().join("target.toml"), "[variables]", additions);
    let flags = "--target target.toml --set mode=diverged --nemesis none --rate 100 --concurrency 3 --time-limit 2m";
    let mut run = shardquake(root.path(), &format!("{flags} --set token={PASSWORD} --stop-on-anomaly --out run"));
    exits(1, run.env("GITHUB_STEP_SUMMARY", "job.md").output().unwrap());
    let read = |name: &str| fs::read_to_string(root.path().join(name)).unwrap();
    let setup: Value = read("run/setup.json").parse().unwrap();
    let role = &setup["roles"][0];
    assert_eq!(role["variables"], json!({"mode": "diverged", "token": PASSWORD}));
    assert!(
        role["nodes"][1]["env"]["GREETING"] == format!("b {PASSWORD}")
            && role["nodes"][1]["commands"][0] == "sleep 600"
    );
    assert!(setup["target_file"].as_str().unwrap().contains("{{ here }}/client.py"));
    let (story, summary) = (read("run/story.md"), read("job.md"));
    assert_says(&summary, &["Sleeper 2.0", "token=[hidden]"]);
    assert!(
        story.starts_with(summary.trim_end()) && story.len() > summary.len() && !story.contains(PASSWORD),
        "{story}"
    );
}

/// The folder of a benchmark of two targets, with only its measurements.
fn benchmark() -> TempDir {
    let second = json!({"secs": 1, "nanos": 0});
    let measured = |target: &str, ok: u64| {
        let total = json!({"ok": ok, "errors": 0, "unsent": 0, "latency": [[2_000_000, ok]], "unanswered": [], "calm": [], "moving": []});
        json!({
            "target": target, "concurrency": 2, "processes": 1, "nodes": 6, "groups": [["the controller", 3], ["group 1", 3]],
            "rounds": [{"number": 1, "ok": ok, "length": second}], "intervals": [{"start": second, "length": second}],
            "total": total, "outages": [],
        })
    };
    let bench = json!({
        "started": {"secs_since_epoch": 86_400, "nanos_since_epoch": 0}, "command": "shardquake bench", "load": "puts",
        "cores": 2, "machine": "Abacus", "conditions": [["ours", null]], "notes": [], "changes": [],
        "measurements": [measured("ours", 3000), measured("theirs", 1200)],
    });
    reported(0, |folder| fs::write(folder.join("measurements.json"), bench.to_string()).unwrap())
}

#[test]
fn the_page_of_a_speed_test_gives_its_result_date_machine_and_terms() {
    let root = benchmark();
    assert_says(
        &text_between(&fs::read_to_string(root.path().join("report.html")).unwrap(), "<h1", "Throughput against"),
        &[
            "ours served 3,000 operations a second, to 2 clients, half of them within 2.00 ms",
            "With 2 clients, ours served 2.50 times as many as theirs",
            "1970-01-02 00:00:00 UTC",
            "Abacus, with 2 cores",
            "6 nodes (3 in the controller, 3 in group 1)",
            "“Cut off” are",
        ],
    );
    edit(&root.path().join("measurements.json"), r#""secs":1"#, r#""secs":0"#);
    refused(root.path(), "report .", "measurements.json has an impossible date or speed");
}

/// Whether the element can be brought on the screen whole, and says this.
fn shows(browser: &mut Browser, selector: &str, words: &str) -> bool {
    browser.eval(&format!("document.querySelector({}).scrollIntoView()", json!(selector)));
    browser.sees(selector) && browser.text(selector).contains(words)
}

#[test]
#[ignore = "needs chromium"]
fn chromium_shows_stories_causes_and_speeds_at_both_widths() {
    let (root, bench) = (matrix(), benchmark());
    json(1, root.path(), "report .");
    for width in WIDTHS {
        let browser = &mut Browser::start().with_width(width);
        browser.open(&root.path().join("index.html"));
        assert!(shows(browser, ".cause h3", "2 runs") && shows(browser, ".cause .compared", "unlink table"));
        assert_fits(browser);

        browser.open(&root.path().join("twice-1/report.html"));
        for (selector, words) in [
            (".highlights li", "then to group 2"),
            (".story .logged.naming", "applied k1"),
            (".story mark", "41;"),
            (".story .tag", "not in a passing run"),
            ("#setup div", "Server 1.2.3"),
        ] {
            assert!(shows(browser, selector, words), "{selector} at {width}");
        }
        browser.eval("document.querySelectorAll('details').forEach(fold => fold.open = true)");
        assert!(shows(browser, "#setup p", "db_password=[hidden]"));
        assert_fits(browser);

        browser.open(&root.path().join("lost/report.html"));
        let messages = if width < 500 { ".messages" } else { ".exchange" };
        assert!(shows(browser, ".missing", "no node sent them") && shows(browser, messages, "client 0"));
        assert_fits(browser);

        browser.open(&bench.path().join("report.html"));
        assert!(shows(browser, "#result", "operations a second") && shows(browser, "#terms", "Cut off"));
        assert_fits(browser);
    }
}

#[test]
#[ignore = "needs chromium"]
fn chromium_prints_no_label_of_a_diagram_over_another() {
    let root = reported(1, |folder| {
        let mut script = Script::default();
        script.op([100, 900], 0, "append", "k", "1;");
        script.op([110, 120], 1, "append", "k", "2;");
        script.op([130, 140], 1, "append", "k", "3;");
        script.op([200, 210], 2, "get", "k", "2;1;3;");
        script.op([300, 310], 2, "get", "k", "2;3;1;");
        write(script, folder, "kv");
    });
    for width in WIDTHS {
        let browser = &mut Browser::start().with_width(width);
        browser.open(&root.path().join("report.html"));
        let boxes = "[...document.querySelectorAll('.diagram .label, .diagram .ordinal')].map(text => text.getBoundingClientRect()).filter(box => box.width)";
        let overlap =
            "(a, b) => a != b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom";
        let counts = browser
            .eval(&format!("(all => [all.length, all.filter(a => all.some(b => ({overlap})(a, b))).length])({boxes})"));
        assert!(counts[0].as_u64() >= Some(3) && counts[1] == 0, "{counts} at {width}");
        assert!(shows(browser, ".arrows", "was seen by"));
    }
}
