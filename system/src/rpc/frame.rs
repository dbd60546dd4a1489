//! A frame is a version byte and one MessagePack value, and ends with its stream.

use crate::limits;
use bytes::Bytes;
use quinn::{ReadError, ReadToEndError, RecvStream, VarInt};
use serde::{Serialize, de::DeserializeOwned};

/// rmp-serde is positional, so any change to a message's shape needs a new version.
pub(super) const VERSION: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub(super) enum FrameError {
    #[error("a frame was malformed")]
    Malformed,
    #[error("a frame was over the limit of {} bytes", limits::FRAME_BYTES)]
    TooLarge,
    #[error("the two sides speak different protocol versions")]
    Version,
    #[error("{0}")]
    Broken(ReadError),
}

impl FrameError {
    /// The code with which the receiver resets the stream.
    pub fn code(&self) -> VarInt {
        VarInt::from_u32(match self {
            Self::Broken(_) => 0,
            Self::Malformed => 1,
            Self::TooLarge => 2,
            Self::Version => 3,
        })
    }
}

/// Whether a call failed because one side could not decode what the other sent.
pub(crate) fn is_malformed(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(FrameError::Malformed))
}

pub(super) fn encode(message: &impl Serialize) -> Bytes {
    let mut frame = Vec::with_capacity(256);
    frame.push(VERSION);
    rmp_serde::encode::write(&mut frame, message).expect("messages are plain data");
    frame.into()
}

pub(super) async fn read<T: DeserializeOwned>(stream: &mut RecvStream) -> Result<T, FrameError> {
    let frame = stream.read_to_end(limits::FRAME_BYTES).await.map_err(|error| match error {
        ReadToEndError::TooLong => FrameError::TooLarge,
        ReadToEndError::Read(error @ ReadError::Reset(code)) => {
            let refusals = [FrameError::Malformed, FrameError::TooLarge, FrameError::Version];
            refusals.into_iter().find(|refusal| refusal.code() == code).unwrap_or(FrameError::Broken(error))
        }
        ReadToEndError::Read(error) => FrameError::Broken(error),
    })?;
    match frame.split_first() {
        Some((&VERSION, body)) => rmp_serde::from_slice(body).map_err(|_| FrameError::Malformed),
        Some(_) => Err(FrameError::Version),
        None => Err(FrameError::Malformed),
    }
}
