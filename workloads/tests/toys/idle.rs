//! Servers that do as little as they can, so that `overhead.rs` measures the harness. They look into a request only
//! for the fields that their answer must repeat.

use std::io::{self, BufRead, BufReader, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

const IN_FLIGHT: usize = 2000;

/// A number that no other call gives, in this process or another.
fn ids() -> impl Fn() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let first = u64::from(std::process::id()) << 32;
    move || first + NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The text of a number or a string in compact JSON. The key comes with its quotes and its colon.
fn field<'a>(line: &'a str, key: &str) -> &'a str {
    let rest = line.split_once(key).unwrap().1;
    &rest[..rest.find([',', '}']).unwrap()]
}

/// Answers each line of standard input, and writes whenever it would otherwise wait.
fn each_line(mut answer: impl FnMut(&str, &mut Vec<u8>) -> Result<()>) -> Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, io::stdin());
    let (mut line, mut answers) = (String::new(), Vec::new());
    while input.read_line(&mut line)? > 0 {
        answer(&line, &mut answers)?;
        line.clear();
        if !input.buffer().contains(&b'\n') {
            io::stdout().write_all(&answers)?;
            answers.clear();
        }
    }
    Ok(())
}

fn line_client() -> Result<()> {
    let id = ids();
    each_line(|line, out| writeln!(out, r#"{{"id":{},"type":"ok","value":{}}}"#, field(line, r#""id":"#), id()))
}

/// Prints its address once it listens. Requests must have no body.
fn http_server(address: &str) -> Result<()> {
    fn serve(mut stream: TcpStream) -> Result<()> {
        let (id, mut buffer) = (ids(), [0; 4096]);
        while let length @ 1.. = stream.read(&mut buffer)? {
            if buffer[..length].ends_with(b"\r\n\r\n") {
                let body = format!(r#"{{"id":{}}}"#, id());
                let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length";
                stream.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes())?;
            }
        }
        Ok(())
    }
    let listener = TcpListener::bind(address)?;
    println!("{}", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept()?;
        std::thread::spawn(|| serve(stream));
    }
}

/// A Maelstrom node that serves `generate`. In `flood` it also sends another node a message for each that it gets.
/// In `stopwatch` it tells the others the time at each request, and logs how many microseconds theirs took to come.
fn maelstrom_node(mode: &str) -> Result<()> {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros();
    let (id, mut name, mut peers, mut gossip) = (ids(), String::new(), Vec::new(), String::new());
    each_line(|line, out| {
        // Only gossip ends with a list of numbers.
        if line.ends_with("4]}}\n") {
            return out.write_all(gossip.as_bytes());
        }
        let kind = field(line, r#""type":"#);
        if kind == r#""time""# {
            let sent: u128 = field(line, r#""sent":"#).parse().unwrap();
            return io::stderr().write_all(format!("{}\n", now() - sent).as_bytes());
        }
        let (client, request) = (field(line, r#""src":"#), field(line, r#""msg_id":"#));
        if kind == r#""init""# {
            name = field(line, r#""dest":"#).into();
            let nodes = line.split(['[', ']']).nth(1).unwrap().split(',');
            peers = nodes.filter(|node| *node != name).map(String::from).collect();
            writeln!(out, r#"{{"src":{name},"dest":{client},"body":{{"type":"init_ok","in_reply_to":{request}}}}}"#)?;
            if mode == "flood" {
                let body = r#"{"type":"gossip","msg_id":123456,"elements":[1,2,3,4]}"#;
                gossip = format!("{{\"src\":{name},\"dest\":{},\"body\":{body}}}\n", peers[0]);
            }
            return out.write_all(gossip.repeat(IN_FLIGHT).as_bytes());
        }
        for peer in peers.iter().filter(|_| mode == "stopwatch") {
            writeln!(out, r#"{{"src":{name},"dest":{peer},"body":{{"type":"time","sent":{}}}}}"#, now())?;
        }
        write!(out, r#"{{"src":{name},"dest":{client},"#)?;
        writeln!(out, r#""body":{{"type":"generate_ok","in_reply_to":{request},"id":{}}}}}"#, id())
    })
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    match &*args[1] {
        "lines" => line_client(),
        "http" => http_server(&args[2]),
        mode => maelstrom_node(mode),
    }
}
