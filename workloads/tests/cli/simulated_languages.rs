//! Each runtime under `--simulate`. A node puts all that could differ between runs into its ids: random numbers, the
//! clock, addresses, and the order of its threads. So the histories agree only if all of those are pinned.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use super::*;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

struct Language {
    file: &'static str,
    source: &'static str,
    /// A shell command that leaves a program named `node`.
    build: &'static str,
}

const PYTHON: Language = Language {
    file: "ids.py",
    source: r#"#!/usr/bin/env python3
import json, os, random, sys, threading, time, uuid
lock = threading.Lock()
def answer(request):
    body = request["body"]
    mark = f"{uuid.uuid4()} {time.time_ns()} {id(object())} {hash(request['src'])} {threading.get_native_id()}"
    reply = {"type": body["type"] + "_ok", "in_reply_to": body["msg_id"], "id": mark}
    with lock:
        print(json.dumps({"src": request["dest"], "dest": request["src"], "body": reply}), flush=True)
for line in sys.stdin:
    threading.Timer(random.random() / 200, answer, [json.loads(line)]).start()
"#,
    build: "install ids.py node",
};

const JAVASCRIPT: Language = Language {
    file: "ids.js",
    source: r#"#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { src, dest, body } = JSON.parse(line);
  const answer = (_, bytes) => {
    const id = [bytes.toString("hex"), Math.random(), process.hrtime.bigint(), Date.now(), process.pid].join();
    console.log(JSON.stringify({ src: dest, dest: src, body: { type: body.type + "_ok", in_reply_to: body.msg_id, id } }));
  };
  setTimeout(() => require("crypto").randomBytes(8, answer), Math.random() * 5);
});
"#,
    build: "install ids.js node",
};

const GO: Language = Language {
    file: "ids.go",
    source: r#"package main
import ("bufio"; "crypto/rand"; "encoding/json"; "fmt"; "os"; "runtime"; "time")
type message struct { Src, Dest string; Body map[string]any }
func answer(request *message) {
    random := make([]byte, 8)
    rand.Read(random)
    time.Sleep(time.Duration(random[0]) * 20 * time.Microsecond)
    if random[1] < 16 { runtime.GC() }
    id := fmt.Sprintf("%x %d %p", random, time.Now().UnixNano(), request)
    for key := range request.Body { id += key }
    body := map[string]any{"type": request.Body["type"].(string) + "_ok", "in_reply_to": request.Body["msg_id"], "id": id}
    reply, _ := json.Marshal(map[string]any{"src": request.Dest, "dest": request.Src, "body": body})
    fmt.Println(string(reply))
}
func main() {
    for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
        request := new(message)
        json.Unmarshal(lines.Bytes(), request)
        go answer(request)
    }
}
"#,
    build: "CGO_ENABLED=0 go build -o node ids.go",
};

const RUST: Language = Language {
    file: "ids.rs",
    source: r##"use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};
fn main() {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        std::thread::spawn(move || {
            let after = |key: &str| line.split_once(&format!("\"{key}\":")).unwrap().1;
            let field = |key| after(key).split([',', '}']).next().unwrap().trim_matches([' ', '"']);
            let random = RandomState::new().hash_one(1);
            std::thread::sleep(Duration::from_micros(random % 5000));
            let id = format!("{random} {:?} {:p}", SystemTime::UNIX_EPOCH.elapsed(), line.as_ptr());
            let body = format!(r#"{{"type":"{}_ok","in_reply_to":{},"id":"{id}"}}"#, field("type"), field("msg_id"));
            println!(r#"{{"src":"{}","dest":"{}","body":{body}}}"#, field("dest"), field("src"));
        });
    }
}
"##,
    build: "rustc --edition 2021 -o node ids.rs",
};

const JAVA: Language = Language {
    file: "Ids.java",
    source: r#"import java.util.*;
import java.util.concurrent.*;
public class Ids {
    static String field(String line, String key) {
        return line.split("\"" + key + "\": ?\"?")[1].split("[,\"}]")[0];
    }
    static void answer(String line) {
        if (Math.random() < 0.02) System.gc();
        String id = UUID.randomUUID() + " " + System.nanoTime() + new Object() + Thread.currentThread().getName();
        System.out.println(String.format(
            "{\"src\":\"%s\",\"dest\":\"%s\",\"body\":{\"type\":\"%s_ok\",\"in_reply_to\":%s,\"id\":\"%s\"}}",
            field(line, "dest"), field(line, "src"), field(line, "type"), field(line, "msg_id"), id));
    }
    public static void main(String[] args) {
        ScheduledExecutorService pool = Executors.newScheduledThreadPool(3);
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine();) {
            String line = lines.nextLine();
            pool.schedule(() -> answer(line), new Random().nextInt(5000), TimeUnit.MICROSECONDS);
        }
    }
}
"#,
    build: r#"javac Ids.java && printf '#!/bin/sh\nexec java -cp "%s" Ids\n' "$PWD" > node && chmod +x node"#,
};

/// Runs each seed twice, the second time beside threads that spin. A single seed gets only one, to spare other tests.
fn assert_repeats(folder: &Path, line: &str, seeds: &[u64]) {
    let history = |seed: u64, out: &str| {
        let results = json(0, folder, &format!("{line} --simulate --seed {seed} --out {out}"));
        let text = fs::read(folder.join(out).join("history.jsonl")).unwrap();
        fs::remove_dir_all(folder.join(out)).unwrap();
        assert!(results["ops"]["ok"].as_u64() > Some(10), "{results}");
        text
    };
    for &seed in seeds {
        let (first, is_over) = (history(seed, "first"), AtomicBool::new(false));
        let second = std::thread::scope(|threads| {
            for _ in 0..std::thread::available_parallelism().unwrap().get().min(seeds.len()) {
                threads.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        std::hint::spin_loop();
                    }
                });
            }
            let second = threads.spawn(|| history(seed, "second")).join();
            is_over.store(true, Ordering::Relaxed);
            second.unwrap()
        });
        assert!(first == second, "{line}: seed {seed} gave two histories");
    }
}

fn assert_language_repeats(language: &Language, seeds: &[u64]) {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join(language.file), language.source).unwrap();
    exits(0, as_printed(root.path(), language.build));
    let line = "maelstrom test -w unique-ids --bin ./node --node-count 2 --rate 20 --time-limit 3";
    assert_repeats(root.path(), line, seeds);
}

fn fresh_seeds() -> Vec<u64> {
    let first = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() * 100;
    (first..first + 20).collect()
}

#[test]
#[ignore = "needs python3, node, go, a JDK and user namespaces"]
fn a_seed_gives_one_history_in_each_language() {
    [PYTHON, JAVASCRIPT, GO, RUST, JAVA].iter().for_each(|language| assert_language_repeats(language, &[1]));
}

#[test]
#[ignore = "needs python3, node, go, a JDK and user namespaces, and takes minutes"]
fn nightly_twenty_seeds_give_one_history_each_in_each_language() {
    let seeds = fresh_seeds();
    [PYTHON, JAVASCRIPT, GO, RUST, JAVA].iter().for_each(|language| assert_language_repeats(language, &seeds));
}

#[test]
#[ignore = "needs user namespaces, and takes minutes"]
fn nightly_twenty_seeds_give_one_history_each_on_the_store() {
    let line = "--groups 2 --rate 100 --concurrency 8 --nemesis partition,kill --time-limit 12";
    assert_repeats(tempfile::tempdir().unwrap().path(), line, &fresh_seeds());
}
