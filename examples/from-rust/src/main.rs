//! A toy to test: each connection is given the next ticket. With `--lazy` it saves only every
//! twentieth, so a restart forgets the last few.

use std::io::{self, Write};
use std::net::TcpListener;
use std::{env, fs};

fn main() -> io::Result<()> {
    let save_every = if env::args().any(|arg| arg == "--lazy") { 20 } else { 1 };
    let mut ticket: u64 = fs::read_to_string("counter").map_or(0, |text| text.parse().expect("a number"));
    for mut stream in TcpListener::bind("0.0.0.0:8000")?.incoming().flatten() {
        ticket += 1;
        if ticket.is_multiple_of(save_every) {
            fs::write("draft", ticket.to_string())?;
            fs::rename("draft", "counter")?;
        }
        // If the client has gone, its ticket goes with it.
        let _ = stream.write_all(format!("{ticket}\n").as_bytes());
    }
    Ok(())
}
