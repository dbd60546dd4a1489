//! A machine on a real host. `login` copies this program there and runs it as an `agent`, which obeys while it hears
//! from us, and then undoes all that it did. `remote` is our side, and speaks the `protocol` over a `connection`.
//! The agent gives links their effects with a `firewall` and a `shaper`.

#[cfg(target_os = "linux")]
mod agent;
mod connection;
#[cfg(target_os = "linux")]
mod firewall;
mod login;
mod pipes;
mod protocol;
mod remote;
#[cfg(target_os = "linux")]
mod shaper;

pub use login::SshHost;
pub use protocol::NetworkFaults;
pub use remote::Remote;
