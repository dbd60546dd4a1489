//! `shardquake maelstrom`, on the example nodes and on copies with one mistake each.

use super::*;

const QUICK: &str = "--node-count 3 --time-limit 1.5 --rate 300 --recovery-time 1";
const CUT: &str = "--nemesis partition --nemesis-interval 0.6";

fn test(code: i32, folder: &Path, flags: &str) -> Value {
    json(code, folder, &format!("maelstrom test {QUICK} {flags}"))
}

/// The node is valid as it stands, and has this anomaly after the edit.
#[track_caller]
fn assert_caught(workload: &str, file: &str, flags: &str, [old, new]: [&str; 2], kind: &str) {
    let right = copy_of("examples/maelstrom");
    let wrong = copy_of("examples/maelstrom");
    edit(&wrong.path().join(file), old, new);
    let flags = &format!("-w {workload} --bin {file} {flags}");
    std::thread::scope(|threads| {
        threads.spawn(|| test(0, right.path(), flags));
        let results = test(1, wrong.path(), flags);
        assert!(has(&results, kind), "{results}");
    });
}

#[test]
#[ignore = "needs python3"]
fn echo_and_ids() {
    assert_caught("echo", "echo.py", "", ["= body[\"echo\"]", "= body[\"echo\"][:14]"], "wrong-echo");
    let flags = format!("{CUT} --availability total");
    assert_caught("unique-ids", "unique_ids.py", &flags, ["{node.name}-{life}-", ""], "duplicate-id");
    let forgets = ["life = time.time_ns()", "life = 0"];
    assert_caught(
        "unique-ids",
        "unique_ids.py",
        "--nemesis kill --nemesis-interval 0.2 --time-limit 5.5",
        forgets,
        "duplicate-id",
    );
}

/// The first power cut loses all that is not synced.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs python3"]
fn ids_from_a_file_outlive_a_power_cut_only_if_it_is_synced() {
    const NODE: &str = r#"#!/usr/bin/env python3
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    reply = {"type": request["body"]["type"] + "_ok", "in_reply_to": request["body"]["msg_id"]}
    if reply["type"] == "generate_ok":
        file = os.open("count", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(file, b".")
        reply["id"] = os.fstat(file).st_size
        for written in [file, os.open(".", os.O_RDONLY)]:
            if "sync" in sys.argv:
                os.fsync(written)
            os.close(written)
    print(json.dumps({"src": "n0", "dest": request["src"], "body": reply}), flush=True)
"#;
    let run = |code, argument| {
        let folder = copy_of("examples/maelstrom");
        std::fs::write(folder.path().join("unique_ids.py"), NODE).unwrap();
        let flags = "--node-count 1 --rate 30 --time-limit 10 --nemesis power --nemesis-interval 3 --seed 1";
        test(code, folder.path(), &format!("-w unique-ids --bin unique_ids.py {flags} {argument}"))
    };
    std::thread::scope(|threads| {
        threads.spawn(|| run(0, "sync"));
        let results = run(1, "lazy");
        assert!(has(&results, "duplicate-id"), "{results}");
    });
}

#[test]
#[ignore = "needs python3"]
fn sets_and_counters() {
    let never_retries = ["RETRY_SECONDS = 0.5", "RETRY_SECONDS = 500"];
    assert_caught("broadcast", "broadcast.py", CUT, never_retries, "lost-element");
    assert_caught("g-set", "broadcast.py", "", ["set(news) - elements", "set(news) - elements - {40}"], "lost-element");
    assert_caught(
        "g-counter",
        "g_counter.py",
        "",
        ["            break", "            pass\n        break"],
        "wrong-sum",
    );
    let keeps_highest = ["count > shares.get(name, (0, 0))[0]", "total > shares.get(name, (0, 0))[1]"];
    assert_caught("pn-counter", "pn_counter.py", CUT, keeps_highest, "wrong-sum");
}

#[test]
#[ignore = "needs python3"]
fn registers_and_logs() {
    let wrong_reason = [
        "async def cas(body: Body) -> Body:\n",
        "async def cas(body: Body) -> Body:\n    body[\"from\"] = body[\"from\"] or 9\n",
    ];
    assert_caught(
        "lin-kv",
        "lin_kv.py",
        "--concurrency 2n --nemesis pause --time-limit 5",
        wrong_reason,
        "wrong-refusal",
    );
    let forgets_commits = [r#"["committed", key], "value""#, r#"["forgotten", key], "value""#];
    assert_caught("kafka", "kafka.py", "--concurrency 2n", forgets_commits, "lost-commit");
    assert_caught("kafka", "kafka.py", "", ["[offset:]", "[offset:][-3:]"], "lost-write");
}

/// The node has this verdict after the edit.
#[track_caller]
fn test_edited(code: i32, file: &str, [old, new]: [&str; 2], flags: &str) -> Value {
    let folder = copy_of("examples/maelstrom");
    edit(&folder.path().join(file), old, new);
    test(code, folder.path(), flags)
}

#[test]
#[ignore = "needs python3"]
fn a_log_may_list_the_next_offset_or_any_lower_one() {
    let flags = "-w kafka --bin kafka.py";
    std::thread::scope(|threads| {
        for listed in ["{key: offset + 1 for", "{key: offset // 2 for"] {
            threads.spawn(move || test_edited(0, "kafka.py", ["{key: offset for", listed], flags));
        }
        let results = test_edited(1, "kafka.py", ["{key: offset for", "{key: offset + 2 for"], flags);
        assert!(has(&results, "uncommitted-offset"), "{results}");
    });
}

#[test]
#[ignore = "needs python3"]
fn a_node_is_never_sent_a_repeated_key() {
    let folder = copy_of("examples/maelstrom");
    let library = &folder.path().join("node.py");
    let repeats = r#".replace('"type"', '"type": "x", "type"').replace('"src"', '"src": "x", "src"'), flush=True)"#;
    edit(library, ", flush=True)", repeats);
    edit(library, "message = json.loads(line)", r#"message = json.loads(line); assert line.count(b'"type"') == 1"#);
    test(0, folder.path(), "-w broadcast --bin broadcast.py");
}

#[test]
#[ignore = "needs python3"]
fn what_is_still_on_its_way_does_not_stop_a_run() {
    let line = "--target maelstrom --workload broadcast --set bin=broadcast.py --set node-count=3 --set latency=300 \
        --set recovery-time=2 --nemesis none --time-limit 2 --rate 100 --stop-on-anomaly";
    json(0, copy_of("examples/maelstrom").path(), line);
}

#[test]
#[ignore = "needs python3"]
fn nodes_that_share_a_service_need_not_talk_and_those_that_broadcast_must() {
    let results = test(0, copy_of("examples/maelstrom").path(), &format!("-w g-counter --bin g_counter.py {CUT}"));
    assert_noted(&results, "the nodes sent each other nothing");
    let folder = copy_of("examples/maelstrom");
    let node = &folder.path().join("broadcast.py");
    let add = r#"while not await node.swap("lin-kv", 0, old := await node.read("lin-kv", 0, []), [*old, body["message"]]): pass"#;
    edit(node, r#"learn([body["message"]])"#, add);
    edit(node, "sorted(elements)", r#"await node.read("lin-kv", 0, [])"#);
    let results = test(2, folder.path(), &format!("-w broadcast --bin broadcast.py {CUT}"));
    assert_noted(&results, "the partition fault tested nothing");
}

#[test]
#[ignore = "needs python3"]
fn transactions() {
    let overwrites = [
        "swap(\"lin-kv\", \"database\", before, after)",
        "call(\"lin-kv\", {\"type\": \"write\", \"key\": \"database\", \"value\": after})",
    ];
    assert_caught("txn-list-append", "txn_strict.py", "--latency 3", overwrites, "incompatible-order");
    let flags = format!("{CUT} --consistency-models read-committed --availability total");
    let shares_first_write = ["writes.append([key, value])", "writes.insert(0, [key, value])"];
    assert_caught("txn-rw-register", "txn_available.py", &flags, shares_first_write, "G1b");
}

#[test]
#[ignore = "needs python3"]
fn a_failure_is_drawn_with_its_messages_and_can_be_repeated() {
    let folder = copy_of("examples/maelstrom");
    let folder = folder.path();
    edit(&folder.join("lin_kv.py"), "SERVICE = \"lin-kv\"", "SERVICE = \"seq-kv\"");
    let results = test(1, folder, "--bin lin_kv.py --concurrency 2n --out first");
    let net = &results["net"];
    let ops: u64 = ["ok", "fail", "info"].iter().map(|kind| results["ops"][kind].as_u64().unwrap()).sum();
    assert_eq!(net["servers"]["msgs-per-op"], 2.0);
    assert_eq!(net["clients"]["msg-count"], 2 * (ops + 3));
    let page = std::fs::read_to_string(folder.join("first/report.html")).unwrap();
    assert!(page.contains("The messages around it") && page.contains(">seq-kv</text>"));

    assert_eq!(json(1, folder, "report first")["net"], *net);
    let run: Value = std::fs::read_to_string(folder.join("first/run.json")).unwrap().parse().unwrap();
    exits(1, as_printed(folder, run["repeat"].as_str().unwrap()));
    let matrix =
        json(1, folder, &format!("maelstrom matrix --bin lin_kv.py {QUICK} --nemesis none,partition --jobs 2"));
    assert_eq!(matrix["failure_rate"], 1.0);
}

#[test]
#[ignore = "needs python3"]
fn a_node_that_breaks_the_protocol_is_told_how() {
    let mistaken = |old: &str, new: &str| {
        let folder = copy_of("examples/maelstrom");
        edit(&folder.path().join("echo.py"), old, new);
        folder
    };
    let line = "maelstrom test -w echo --bin echo.py --node-count 1 --time-limit 0.5 --rate 50 --out run";
    let at_start = [
        ("for line", "print('hello', flush=True)\nfor line", "n0 printed `hello`, which is not a message"),
        ("\"_ok\"", "\"-ok\"", "its `type` must be \"init_ok\""),
        ("\"dest\": request[\"src\"]", "\"dest\": \"nobody\"", "whose dest must be the name of a node"),
        ("import json", "import jason", "No module named 'jason'"),
    ];
    for (old, new, words) in at_start {
        let (_, stderr) = exits(254, shardquake(mistaken(old, new).path(), line).output().unwrap());
        assert!(stderr.contains(words) && stderr.contains("run/nodes/n0.log"), "{stderr}");
    }
    let (stdout, _) =
        exits(1, shardquake(mistaken("reply[\"echo\"]", "reply[\"echoed\"]").path(), line).output().unwrap());
    assert!(stdout.contains("echo_ok needs the field `echo`") && stdout.contains("echoed"), "{stdout}");
}

#[test]
#[ignore = "needs python3, and waits for 10 s"]
fn nightly_a_node_that_never_answers_init_is_told_how_to() {
    let folder = copy_of("examples/maelstrom");
    edit(&folder.path().join("echo.py"), "\"in_reply_to\"", "\"reply_to\"");
    refused(folder.path(), "maelstrom test -w echo --bin echo.py", "a reply needs `in_reply_to`");
}

#[test]
#[ignore = "needs python3, and takes seven minutes"]
fn nightly_each_command_of_the_challenges_runs_as_published() {
    let available = "txn_available.py -w txn-rw-register --time-limit 20 --rate 1000 --concurrency 2n";
    let commands = [
        "echo.py -w echo --node-count 1 --time-limit 10",
        "unique_ids.py -w unique-ids --time-limit 30 --rate 1000 --node-count 3 --availability total --nemesis partition",
        "broadcast.py -w broadcast --node-count 1 --time-limit 20 --rate 10",
        "broadcast.py -w broadcast --node-count 5 --time-limit 20 --rate 10",
        "broadcast.py -w broadcast --node-count 5 --time-limit 20 --rate 10 --nemesis partition",
        "broadcast.py -w broadcast --node-count 25 --time-limit 20 --rate 100 --latency 100",
        "g_counter.py -w g-counter --node-count 3 --rate 100 --time-limit 20 --nemesis partition",
        "kafka.py -w kafka --node-count 1 --concurrency 2n --time-limit 20 --rate 1000",
        "kafka.py -w kafka --node-count 2 --concurrency 2n --time-limit 20 --rate 1000",
        &format!("{available} --node-count 1 --consistency-models read-uncommitted --availability total"),
        &format!("{available} --node-count 2 --consistency-models read-uncommitted"),
        &format!(
            "{available} --node-count 2 --consistency-models read-uncommitted --availability total --nemesis partition"
        ),
        &format!(
            "{available} --node-count 2 --consistency-models read-committed --availability total --nemesis partition"
        ),
    ];
    for command in commands {
        json(0, copy_of("examples/maelstrom").path(), &format!("maelstrom test --bin {command}"));
    }
}

#[test]
fn what_cannot_run_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("node.py"), "#!/usr/bin/env python3\r\n").unwrap();
    refused(folder, "maelstrom test --bin missing", "has it been built?");
    refused(folder, "maelstrom test --bin node.py", "chmod +x node.py");
    std::fs::set_permissions(folder.join("node.py"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    refused(folder, "maelstrom test --bin node.py", "Windows line endings");
    refused(folder, "maelstrom test --bin /bin/cat -w ecko", "there is no workload \"ecko\"");
    refused(folder, "maelstrom test --bin /bin/cat --nodes a,cat", "starts with c");
    refused(folder, "maelstrom test --bin /bin/cat --nemesis member", "cannot take the member fault");
    refused(folder, "--target maelstrom --set bin=/bin/cat --set latncy=3", "--latncy");
}

#[test]
fn the_help_lists_every_workload_and_fault() {
    let help = |line| exits(0, shardquake(Path::new("."), line).output().unwrap()).0;
    for (line, names) in [
        ("maelstrom test --help", ["txn-rw-register", "one-way", "corrupt"]),
        ("--help", ["mapreduce", "failpoint", "shardkv, "]),
        ("check --help", ["multi-register", "kafka", "config"]),
    ] {
        let help = help(line);
        assert!(names.iter().all(|name| help.contains(name)) && !help.contains('{'), "{help}");
    }
}
