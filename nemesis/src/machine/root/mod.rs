//! A node's folder as the root of its processes, filled from an image. `docs/images.md` says what a program sees of it.
//!
//! `files` copies the image's files into the folder, and a `container` confines a command to it. Whoever touches such
//! a folder from outside goes through `paths`, since the links in it lead to other files there than they do here.

pub(crate) mod container;
#[cfg(target_os = "linux")]
mod enter;
pub(crate) mod files;
pub(crate) mod paths;
