//! Second looks at a key that is known to be invalid, which only make its anomaly's name truer.

mod case;
mod loss;
mod rename;
mod repeat;
mod twice;

pub(crate) use case::{Case, RESEND};
pub(crate) use loss::lost_for_good;
