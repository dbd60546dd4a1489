//! The hashes by which an image names its parts.

use anyhow::{Result, ensure};
use ring::digest::{Algorithm, Context, SHA256, SHA512};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::{self, Read};

/// It has been checked to be a name and hexadecimal digits, so it is safe in a path and in a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Digest> {
        let (name, digits) = text.split_once(':').unwrap_or_default();
        let is_hexadecimal = digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        let is_known = matches!((name, digits.len()), ("sha256", 64) | ("sha512", 128));
        ensure!(is_hexadecimal && is_known, "{text:?} is no digest, which is sha256: and 64 hexadecimal digits");
        Ok(Digest(text))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest::from_hash(ring::digest::digest(&SHA256, bytes))
    }

    fn from_hash(hash: ring::digest::Digest) -> Digest {
        let digits: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Digest(format!("sha{}:{digits}", hash.as_ref().len() * 8))
    }

    /// The algorithm's name, and the digits.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or_default()
    }

    fn algorithm(&self) -> &'static Algorithm {
        if self.parts().0 == "sha512" { &SHA512 } else { &SHA256 }
    }

    pub fn verify(&self, bytes: impl Read) -> Result<()> {
        self.verifier(bytes).finish()
    }

    pub fn verifier<R: Read>(&self, bytes: R) -> Verifier<'_, R> {
        Verifier { expected: self, hash: Context::new(self.algorithm()), bytes }
    }
}

/// Hashes what is read through it.
pub(super) struct Verifier<'a, R> {
    expected: &'a Digest,
    hash: Context,
    bytes: R,
}

impl<R: Read> Read for Verifier<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.hash.update(&buffer[..length]);
        Ok(length)
    }
}

impl<R: Read> Verifier<'_, R> {
    /// Reads what is left, and fails unless all of it has the expected digest.
    pub fn finish(mut self) -> Result<()> {
        io::copy(&mut self, &mut io::sink())?;
        let found = Digest::from_hash(self.hash.finish());
        ensure!(found == *self.expected, "it is damaged: its digest is {found}, and should be {}", self.expected);
        Ok(())
    }
}
