//! Writes `messages.jsonl`.

use crate::api::Site;
use anyhow::{Context, Result};
use reports::Message;
use std::borrow::Cow;
use std::fs::File;
use std::io::Write;

const MOST_BYTES: usize = 256 << 20;
const LONGEST_BODY: usize = 1000;
const BUFFER: usize = 64 << 10;

pub(super) struct Journal {
    site: Site,
    /// `None` once it is full, or has failed. No verdict rests on it.
    file: Option<File>,
    buffer: Vec<u8>,
    written: usize,
}

impl Journal {
    pub fn create(site: &Site) -> Result<Journal> {
        let path = site.logs.with_file_name(Message::FILE);
        let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Journal { site: site.clone(), file: Some(file), buffer: Vec::new(), written: 0 })
    }

    pub fn write(&mut self, mut message: Message) {
        if self.file.is_none() {
            return;
        }
        let body = message.body.get();
        if body.len() > LONGEST_BODY {
            let start = format!("{}…", &body[..body.floor_char_boundary(LONGEST_BODY / 4)]);
            message.body = Cow::Owned(serde_json::value::to_raw_value(&start).expect("a string is JSON"));
        }
        serde_json::to_writer(&mut self.buffer, &message).expect("a message is JSON");
        self.buffer.push(b'\n');
        if self.buffer.len() >= BUFFER {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let Some(file) = &mut self.file else { return };
        self.written += self.buffer.len();
        let obstacle = match file.write_all(&self.buffer) {
            Err(error) => Some(error.to_string()),
            Ok(()) => (self.written >= MOST_BYTES).then(|| format!("it has reached {} MiB", MOST_BYTES >> 20)),
        };
        self.buffer.clear();
        if let Some(obstacle) = obstacle {
            self.file = None;
            self.site.remark(format!("{} ends early: {obstacle}", Message::FILE));
        }
    }
}
