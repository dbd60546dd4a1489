//! What lets a test harness into a node: small limits, failpoints, and a trace of what the node did.
//! All of it is off unless the harness's own binary starts the node. `shardkv` cannot switch it on.

#![allow(missing_docs, reason = "this reaches other crates only through the hidden `harness` module")]

pub(crate) mod failpoints;
pub(crate) mod knobs;
pub(crate) mod marks;
pub(crate) mod mischief;
pub(crate) mod points;
pub(crate) mod promises;
pub(crate) mod rare_paths;
pub(crate) mod trace;

pub use knobs::Knob;
pub use points::Point;
pub use rare_paths::Mark;

/// Declares an enum of plain variants, with a list of them and a name for each.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $type { $($(#[$variant_doc])* #[serde(rename = $name)] $variant,)* }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $($type::$variant => $name,)* }
            }
        }
    };
}
use named;
