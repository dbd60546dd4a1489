//! Container images: finds one, verifies it, and unpacks it into a cache. `docs/images.md` has the rules.
//!
//! A `reference` names an image in a `registry`, for which the user may have `credentials`, or in an `archive`. Either
//! is a source of the documents in `manifest`, and of blobs, each of which is checked against its `digest`. `layer`
//! unpacks them into the `cache`. `fetch` joins these steps, and `handle` is their result, which a node is run from.

mod archive;
mod cache;
mod credentials;
mod digest;
mod fetch;
mod handle;
mod layer;
mod manifest;
mod reference;
mod registry;
mod user;

pub use handle::Image;
pub use reference::Reference;
