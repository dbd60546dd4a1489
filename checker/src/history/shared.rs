//! Bytes that lie in one buffer with those of many other values.
//!
//! A history of transactions has millions of lists, which one thread parses and another reads and frees. An
//! allocation for each would take much of the time of a check.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

/// A buffer whose parts can be given out before it has its bytes. They must not be read until then.
#[derive(Clone, Default)]
pub(crate) struct Buffer(Arc<OnceLock<Vec<u8>>>);

impl Buffer {
    /// Returns `None` for a part of 16 MiB or more, or one that starts past 4 GiB.
    pub fn part(&self, range: Range<usize>) -> Option<SharedBytes> {
        let [low, middle, high, 0] = u32::try_from(range.len()).ok()?.to_le_bytes() else { return None };
        let (start, length) = (range.start.try_into().ok()?, [low, middle, high]);
        Some(SharedBytes { buffer: self.clone(), start, length, is_whole: false })
    }

    /// The bytes of the first call stay.
    pub fn fill(&self, bytes: Vec<u8>) -> &[u8] {
        self.0.get_or_init(|| bytes)
    }
}

/// Its fields leave room for the variants of a [`Datum`](super::Datum) within 16 bytes.
#[derive(Clone)]
pub(crate) struct SharedBytes {
    buffer: Buffer,
    start: u32,
    length: [u8; 3],
    is_whole: bool,
}

impl SharedBytes {
    /// Lets go of the rest of the buffer.
    pub fn unshare(&mut self) {
        if !self.is_whole {
            *self = self.to_vec().into();
        }
    }
}

impl From<Vec<u8>> for SharedBytes {
    fn from(mut bytes: Vec<u8>) -> SharedBytes {
        bytes.shrink_to_fit();
        SharedBytes { buffer: Buffer(Arc::new(bytes.into())), start: 0, length: [0; 3], is_whole: true }
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let (all, [low, middle, high]) = (self.buffer.0.get().expect("the buffer has been filled"), self.length);
        if self.is_whole {
            all
        } else {
            &all[self.start as usize..][..u32::from_le_bytes([low, middle, high, 0]) as usize]
        }
    }
}

impl PartialEq for SharedBytes {
    fn eq(&self, other: &SharedBytes) -> bool {
        **self == **other
    }
}

impl Eq for SharedBytes {}

impl Hash for SharedBytes {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl std::fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        (**self).fmt(f)
    }
}

impl Serialize for SharedBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SharedBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<SharedBytes, D::Error> {
        Vec::deserialize(deserializer).map(SharedBytes::from)
    }
}
