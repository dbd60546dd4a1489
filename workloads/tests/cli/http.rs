//! Clients that a target file describes under `[client.http]`.

#![cfg(target_os = "linux")]

use crate::*;
use serde_json::json;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

const SHORT: &str = "--target http.toml --nemesis none --rate 100 --concurrency 2 --time-limit 2 --seed 1 --out run";

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_server_with_stale_reads_is_caught_and_its_twin_is_not() {
    json(0, copy_of("tests/toys").path(), SHORT);
    let results = json(1, copy_of("tests/toys").path(), &format!("{SHORT} --set mode=stale"));
    assert!(has(&results, "stale-read") || has(&results, "lost-write"), "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_rule_that_cannot_be_followed_makes_the_run_unknown() {
    let root = copy_of("tests/toys");
    edit(&root.path().join("http.toml"), r#"value = "json.value""#, r#"value = "json.valeu""#);
    assert_noted(&json(2, root.path(), SHORT), "in read: cannot take the `value`");
}

/// The client's answer to one request, and all that a server got which gives these replies.
fn exchange(steps: Value, value: Value, replies: &[&str]) -> (Value, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let http = json!({"url": format!("http://{}/", listener.local_addr().unwrap()), "write": steps});
    let description = json!([http, {"variables": {}, "floats": []}]).to_string();
    let mut command = shardquake(Path::new("."), "http-client");
    let mut client = command.arg(description).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let request = json!({"id": 1, "f": "write", "key": "a/b c&é", "value": value, "timeout": 60});
    writeln!(client.stdin.take().unwrap(), "{request}").unwrap();
    let serve = |reply: &&str| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut got = String::new();
        while !got.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut got).unwrap() > 0);
        }
        let length = got.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut got).unwrap();
        stream.get_mut().write_all(reply.as_bytes()).unwrap();
        got
    };
    let requests = replies.iter().map(serve).collect();
    let answer = exits(0, client.wait_with_output().unwrap()).0.parse().unwrap();
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "a request was sent again");
    (answer, requests)
}

fn reply(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nLocation: /\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[test]
fn only_a_rule_makes_a_reply_ok_or_fail_and_nothing_is_sent_twice() {
    let step =
        json!({"request": "PUT /", "ok": "json.done", "fail": "status == 409 or json == false", "info": "json.unsure"});
    let cut_short = reply(200, r#"{"done": true} "#);
    for (reply, outcome) in [
        (&*reply(200, r#"{"done": true}"#), "ok"),
        (&reply(409, "no JSON"), "fail"),
        (&reply(409, r#"{"unsure": true}"#), "info"),
        (&reply(409, r#"{"done": true}"#), "error"),
        (&reply(200, "{}"), "info"),
        (&reply(200, "false"), "fail"),
        (&reply(500, "oops"), "info"),
        (&reply(500, ""), "info"),
        (&reply(307, ""), "info"),
        (cut_short.trim_end(), "info"),
        ("", "info"),
    ] {
        assert_eq!(exchange(step.clone(), json!(1), &[reply]).0["type"], outcome, "{reply}");
    }
}

#[test]
fn a_refused_connection_is_fail_unless_a_request_went_before() {
    // A socket that is bound and does not listen keeps its port from others, and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused = json!({"request": format!("PUT http://{}/", closed.local_addr().unwrap()), "ok": "true"});
    assert_eq!(exchange(refused.clone(), json!(1), &[]).0["type"], "fail");
    let steps = json!([{"request": "PUT /", "ok": "true"}, refused]);
    assert_eq!(exchange(steps, json!(1), &[&reply(200, "")]).0["type"], "info");
}

#[test]
fn filters_keep_text_as_text_and_a_request_can_use_an_earlier_reply() {
    let text = "\"{{ 1 }}\\\n";
    let steps = json!([
        {"request": "GET /{{ key | urlencode }}", "ok": "status == 200"},
        {
            "request": "POST /{{ replies[0].json.next }}",
            "headers": {"x-key": "{{ key | b64encode }}"},
            "body": "{{ value | tojson }}",
            "ok": "headers.connection == 'close'",
            "value": "body | fromjson | map('b64decode') | map('number') | list",
        },
    ]);
    let replies = [reply(200, r#"{"next": 7}"#), reply(200, r#"["NDI=", "NHg=", null]"#)];
    let (answer, requests) = exchange(steps, json!(text), &[&replies[0], &replies[1]]);
    assert_eq!(answer["value"], json!([42, "4x", null]), "{answer}");
    assert!(requests[0].starts_with("GET /a%2Fb%20c%26%C3%A9 "), "{requests:?}");
    assert!(requests[1].starts_with("POST /7 ") && requests[1].contains("x-key: YS9iIGMmw6k="), "{requests:?}");
    assert!(requests[1].ends_with(&json!(text).to_string()), "{requests:?}");
}

#[test]
fn mistakes_are_refused_with_their_key_and_line() {
    let root = tempfile::tempdir().unwrap();
    let good = "nodes = ['a']\ncommands = [['sh']]\nready = ['sh']\n[client.http]\nurl = 'http://{{ address }}'\n\
                [client.http.read]\nrequest = 'GET /{{ key }}'\nok = 'status == 200'\nvalue = 'body'\n";
    for (old, new, reason, line) in [
        ("ok =", "okay =", "unknown field `okay`", 8),
        ("status ==", "staus ==", "there is no variable staus", 8),
        ("status == 200", "{{ status }}", "this is an expression", 8),
        ("status == 200", "status ==", "in client.http.read.ok", 8),
        ("{{ key }}", "{{ body }}", "there is no variable body", 7),
        ("{{ key }}", "{{ key", "client.http.read.request", 7),
        ("value = 'body'", "", "needs a `value`", 6),
        ("url =", "uri =", "expected an operation", 5),
        ("url =", "# url =", "there is no client.http.url", 7),
        ("http://{{ address }}", "{{ address }}:80", "is no URL", 5),
        ("{{ address }}", "localhost:80", "localhost is not the node", 5),
        ("GET /", "GET keys/", "a path or a URL", 7),
        ("GET /", "/", "a path or a URL", 7),
        ("GET /{{ key }}", "GET", "a path or a URL", 7),
        ("{{ key }}", "a|b{{ key | urlencod }}", "there is no filter urlencod", 7),
        ("'body'", r#"'"a|b" if json else body | nubmer'"#, "there is no filter nubmer", 9),
        ("status == 200", r#"body == "a.b()" or json.get("a")"#, "no methods such as get()", 8),
        ("ok =", "headers.'a b' = ''\nok =", "no header can have this name", 8),
        ("http.read", "http.raed", "in client.http.raed: no workload has this operation", 6),
        ("nodes =", "workloads = ['regster']\nnodes =", "in workloads: there is no workload", 1),
        ("[client.http]", "[client]\ncommand = ['sh']\n[client.http]", "either", 4),
        ("ready = ['sh']", "ready.http = { request = 'GET /', ok = 'oops' }", "there is no variable oops", 3),
    ] {
        fs::write(root.path().join("t.toml"), good.replacen(old, new, 1)).unwrap();
        refused(root.path(), "--target t.toml", reason);
        refused(root.path(), "--target t.toml", &format!("line {line}"));
    }
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn etcd_is_tested_through_its_json_gateway() {
    let line = "--target etcd-gateway.toml --nemesis none --rate 100 --concurrency 4 --time-limit 2 --seed 1";
    json(0, copy_of("examples/http").path(), line);
}

#[test]
#[ignore = "needs etcd-server and user namespaces, and takes a minute"]
fn nightly_etcds_gateway_is_valid_under_faults_unless_its_reads_are_serializable() {
    let (root, line) = (copy_of("examples/http"), "--target etcd-gateway.toml --rate 200 --seed 1");
    json(0, root.path(), &format!("{line} --nemesis partition,kill,pause --time-limit 30"));
    let results = json(1, root.path(), &format!("{line} --set serializable=true --time-limit 60 --stop-on-anomaly"));
    assert!(has(&results, "stale-read"), "{results}");
}
