//! The reports that are not pages.

mod batch;
mod bench;
