//! Carries a node's standard input and output over the connection. Each end of a pipe has a thread, so that a node
//! which does not read holds nothing else up.

use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{self, SyncSender};

const CHUNK_BYTES: usize = 64 << 10;
/// So many chunks may wait for a pipe, which is at most a gibibyte and as a rule a few mebibytes.
const WAITING_CHUNKS: usize = 1 << 14;

/// Gives `send` each chunk in base 64, and an empty one at the end.
pub fn read_from(mut pipe: PipeReader, mut send: impl FnMut(String) + Send + 'static) {
    std::thread::spawn(move || {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = pipe.read(&mut chunk) {
            send(BASE64_STANDARD.encode(&chunk[..length]));
        }
        send(String::new());
    });
}

/// Takes such chunks, and closes the pipe at the empty one or when the sender is dropped.
pub fn write_to(mut pipe: PipeWriter) -> SyncSender<String> {
    let (sender, chunks) = mpsc::sync_channel::<String>(WAITING_CHUNKS);
    std::thread::spawn(move || {
        let mut chunks = chunks.iter().take_while(|chunk| !chunk.is_empty());
        chunks.try_for_each(|chunk| pipe.write_all(&BASE64_STANDARD.decode(chunk).ok()?).ok())
    });
    sender
}
