//! A temporary file of blocks. Most are known by their places. A register's blocks are linked from the newest back,
//! since there may be millions of registers, and so are those of the annotations.

use super::block;
use crate::history::{Annotation, Builder, Entry, Error, Result, TimeLog};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Mutex;

/// No file is made until this much is waiting.
const BUFFER_BYTES: usize = 128 << 10;
const BLOCK_ENTRIES: usize = 4096;

/// Where a block is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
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

pub(crate) struct Spool {
    folder: PathBuf,
    room: usize,
    storage: Mutex<Storage>,
    newest_annotations: Option<Place>,
    /// The parts of a builder's log of times, in order.
    times: Vec<Place>,
}

#[derive(Default)]
struct Storage {
    file: Option<File>,
    /// The bytes in the file, which `buffer` follows.
    written: u64,
    buffer: Vec<u8>,
}

impl Spool {
    pub fn new(folder: PathBuf, room: usize) -> Spool {
        Spool { folder, room, storage: Mutex::default(), newest_annotations: None, times: Vec::new() }
    }

    /// An empty one in the same folder.
    pub(super) fn another(&self) -> Spool {
        Spool::new(self.folder.clone(), self.room)
    }

    /// The bytes of memory that each list which it backs may take.
    pub fn room(&self) -> usize {
        self.room
    }

    fn failure(&self, error: impl std::fmt::Display) -> Error {
        let folder = self.folder.display();
        Error::Input(format!("a long history needs a temporary file in {folder}, which failed: {error}"))
    }

    fn append(&self, label: &[u8], contents: &[u8]) -> io::Result<Place> {
        let Storage { file, written, buffer } = &mut *self.storage.lock().expect("no holder panics");
        let place = Place { offset: *written + buffer.len() as u64, bytes: (label.len() + contents.len()) as u32 };
        if buffer.len() + contents.len() < BUFFER_BYTES {
            buffer.extend_from_slice(label);
            buffer.extend_from_slice(contents);
            return Ok(place);
        }
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.seek(SeekFrom::Start(*written))?;
        [buffer, label, contents].into_iter().try_for_each(|bytes| file.write_all(bytes))?;
        *written = place.offset + u64::from(place.bytes);
        buffer.clear();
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
        mut visit: impl FnMut(&RangeInclusive<u32>, Vec<u8>) -> io::Result<bool>,
    ) -> Result<()> {
        let mut next = newest;
        while let Some(place) = next {
            let block = self.fetch(place).map_err(|error| self.failure(error))?;
            let (label, contents): (Label, _) =
                postcard::take_from_bytes(&block).map_err(|error| self.failure(error))?;
            let goes_on = visit(&label.positions, contents.to_vec()).map_err(|error| self.failure(error))?;
            next = label.previous.filter(|_| goes_on);
        }
        Ok(())
    }

    pub(super) fn put_unlinked(&self, contents: io::Result<Vec<u8>>) -> Result<Place> {
        self.put_bytes(&contents.map_err(|error| self.failure(error))?)
    }

    pub(super) fn put_bytes(&self, bytes: &[u8]) -> Result<Place> {
        self.append(&[], bytes).map_err(|error| self.failure(error))
    }

    /// This serves the readers that have no way to pass an error on.
    ///
    /// # Panics
    ///
    /// If the disk does not give back what this process has written to it.
    pub(super) fn read_back<T>(&self, place: Place, decode: impl Fn(Vec<u8>) -> io::Result<T>) -> T {
        self.fetch(place).and_then(decode).unwrap_or_else(|error| panic!("{}", self.failure(error)))
    }

    /// Keeps something that is linked to nothing.
    pub fn put_aside(&self, thing: &impl Serialize) -> Result<Place> {
        self.put_unlinked(block::encode(thing))
    }

    /// The same, without the time that compressing it would take.
    pub fn put_plainly(&self, thing: &impl Serialize) -> Result<Place> {
        self.put_unlinked(block::encode_plainly(thing))
    }

    /// Like [`Spool::take_back`], for the same readers as [`Spool::read_back`].
    pub fn get<T: DeserializeOwned>(&self, place: Place) -> T {
        self.read_back(place, block::decode)
    }

    pub fn take_back<T: DeserializeOwned>(&self, place: Place) -> Result<T> {
        self.fetch(place).and_then(block::decode).map_err(|error| self.failure(error))
    }

    /// Adds to one key's entries some that are in order, and moves `newest` on.
    pub fn put_entries(&self, newest: &mut Option<Place>, entries: &[&Entry]) -> Result<()> {
        for part in entries.chunks(BLOCK_ENTRIES) {
            let label = Label { previous: *newest, positions: part[0].call..=part[part.len() - 1].call };
            *newest = Some(self.put(&label, block::encode_entries(part, true))?);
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

    /// Takes the annotations and the times of the events, which no verdict needs as long as the lines are in order.
    /// What it fails to write stays in the builder.
    pub fn take_annotations_and_times(&mut self, builder: &mut Builder) -> Result<()> {
        self.put_annotations(&builder.annotations)?;
        builder.annotations.clear();
        self.times.push(self.put_aside(&builder.times)?);
        builder.times.take();
        Ok(())
    }

    pub fn restore_annotations_and_times(&self, builder: &mut Builder) -> Result<()> {
        builder.annotations.splice(..0, self.annotations(0, |_| true)?);
        let mut times = TimeLog::default();
        for &place in &self.times {
            times.append(self.take_back(place)?);
        }
        times.append(builder.times.take());
        builder.times = times;
        Ok(())
    }

    fn put_annotations(&mut self, annotations: &[Annotation]) -> Result<()> {
        let (Some(first), Some(last)) = (annotations.first(), annotations.last()) else { return Ok(()) };
        let label =
            Label { previous: self.newest_annotations, positions: first.position as u32..=last.position as u32 };
        // Postcard cannot read a JSON value back.
        let packed = rmp_serde::to_vec(annotations).map_err(|error| self.failure(error))?;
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
}
