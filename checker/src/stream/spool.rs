//! A temporary file of blocks. Each key's blocks are linked from the newest back, and so are
//! those of the annotations.

use super::block;
use crate::history::{Annotation, Entry, Error, Result};
use crate::linearizability::RESEND;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Mutex;

/// No file is made until this much is waiting.
const BUFFER_BYTES: usize = 256 << 10;
const BLOCK_ENTRIES: usize = 4096;

/// Where a block is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place {
    offset: u64,
    bytes: u32,
}

/// What stands before a block's contents.
#[derive(Serialize, Deserialize)]
struct Label {
    previous: Option<Place>,
    /// The positions of its first and last invocations or annotations.
    positions: RangeInclusive<u32>,
}

pub(super) struct Spool {
    folder: PathBuf,
    storage: Mutex<Storage>,
    newest_annotations: Option<Place>,
}

#[derive(Default)]
struct Storage {
    file: Option<File>,
    /// The bytes in the file, which `buffer` follows.
    written: u64,
    buffer: Vec<u8>,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Spool {
        Spool { folder, storage: Mutex::default(), newest_annotations: None }
    }

    fn failure(&self, error: impl std::fmt::Display) -> Error {
        let folder = self.folder.display();
        Error::Input(format!("a long history needs a temporary file in {folder}, which failed: {error}"))
    }

    fn append(&self, label: &[u8], contents: &[u8]) -> io::Result<Place> {
        let Storage { file, written, buffer } = &mut *self.storage.lock().expect("no holder panics");
        let place = Place { offset: *written + buffer.len() as u64, bytes: (label.len() + contents.len()) as u32 };
        buffer.extend_from_slice(label);
        buffer.extend_from_slice(contents);
        if buffer.len() >= BUFFER_BYTES {
            let file = match file {
                Some(file) => file,
                None => file.insert(tempfile::tempfile_in(&self.folder)?),
            };
            file.seek(SeekFrom::Start(*written))?;
            file.write_all(buffer)?;
            *written += buffer.len() as u64;
            buffer.clear();
        }
        Ok(place)
    }

    fn fetch(&self, place: Place) -> io::Result<Vec<u8>> {
        let Storage { file, written, buffer } = &mut *self.storage.lock().expect("no holder panics");
        let mut block = vec![0; place.bytes as usize];
        match file {
            Some(file) if place.offset < *written => {
                file.seek(SeekFrom::Start(place.offset))?;
                file.read_exact(&mut block)?;
            }
            _ => (&buffer[(place.offset - *written) as usize..]).read_exact(&mut block)?,
        }
        Ok(block)
    }

    fn put(&self, label: &Label, contents: io::Result<Vec<u8>>) -> Result<Place> {
        let label = postcard::to_stdvec(label).map_err(|error| self.failure(error))?;
        contents.and_then(|contents| self.append(&label, &contents)).map_err(|error| self.failure(error))
    }

    /// Follows the links from `newest`, for as long as `visit` says so.
    fn walk(
        &self,
        newest: Option<Place>,
        mut visit: impl FnMut(&RangeInclusive<u32>, &[u8]) -> io::Result<bool>,
    ) -> Result<()> {
        let mut next = newest;
        while let Some(place) = next {
            let block = self.fetch(place).map_err(|error| self.failure(error))?;
            let (label, contents): (Label, _) =
                postcard::take_from_bytes(&block).map_err(|error| self.failure(error))?;
            let goes_on = visit(&label.positions, contents).map_err(|error| self.failure(error))?;
            next = label.previous.filter(|_| goes_on);
        }
        Ok(())
    }

    /// Keeps something that is linked to nothing.
    pub fn put_aside(&self, thing: &impl Serialize) -> Result<Place> {
        block::encode(thing).and_then(|contents| self.append(&[], &contents)).map_err(|error| self.failure(error))
    }

    pub fn take_back<T: DeserializeOwned>(&self, place: Place) -> Result<T> {
        self.fetch(place).and_then(|contents| block::decode(&contents)).map_err(|error| self.failure(error))
    }

    /// Adds to one key's entries some that are in order, and moves `newest` on.
    pub fn put_entries(&self, newest: &mut Option<Place>, entries: &[&Entry]) -> Result<()> {
        for part in entries.chunks(BLOCK_ENTRIES) {
            let label = Label { previous: *newest, positions: part[0].call..=part[part.len() - 1].call };
            *newest = Some(self.put(&label, block::encode_entries(part))?);
        }
        Ok(())
    }

    /// Gives one key's entries block by block, the newest first, leaving out blocks whose calls are not `wanted`.
    pub fn each_block(
        &self,
        newest: Option<Place>,
        wanted: impl Fn(&RangeInclusive<u32>) -> bool,
        mut visit: impl FnMut(Vec<Entry>),
    ) -> Result<()> {
        self.walk(newest, |calls, contents| {
            if wanted(calls) {
                visit(block::decode_entries(contents)?);
            }
            Ok(true)
        })
    }

    /// Adds all of one key's entries to `entries`, in no order.
    pub fn load(&self, newest: Option<Place>, entries: &mut Vec<Entry>) -> Result<()> {
        self.each_block(newest, |_| true, |block| entries.extend(block))
    }

    pub fn put_annotations(&mut self, annotations: Vec<Annotation>) -> Result<()> {
        let (Some(first), Some(last)) = (annotations.first(), annotations.last()) else { return Ok(()) };
        let label =
            Label { previous: self.newest_annotations, positions: first.position as u32..=last.position as u32 };
        // Postcard cannot read a JSON value back.
        let packed = rmp_serde::to_vec(&annotations).map_err(|error| self.failure(error))?;
        self.newest_annotations = Some(self.put(&label, block::encode(&packed))?);
        Ok(())
    }

    /// The annotations from about `since` on whose `f` is `wanted`, in order.
    pub fn annotations(&self, since: u32, wanted: impl Fn(&str) -> bool) -> Result<Vec<Annotation>> {
        let mut annotations = Vec::new();
        self.walk(self.newest_annotations, |positions, contents| {
            let packed: Vec<u8> = block::decode(contents)?;
            let all: Vec<Annotation> = rmp_serde::from_slice(&packed).map_err(io::Error::other)?;
            annotations.extend(all.into_iter().rev().filter(|note| wanted(&note.f)));
            Ok(*positions.start() > since)
        })?;
        annotations.reverse();
        Ok(annotations)
    }

    /// The only annotations that an explanation draws on.
    pub fn resends_since(&self, position: u32) -> Result<Vec<Annotation>> {
        self.annotations(position, |f| f == RESEND)
    }
}
