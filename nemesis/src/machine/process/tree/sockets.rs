//! Finds the sockets on which processes wait for clients.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

/// Linux gives ports from here on to clients.
const EPHEMERAL_PORTS: u16 = 32768;

/// What a descriptor's link in `/proc` says, such as `socket:[1234]`.
pub(super) type Endpoint = PathBuf;

/// The sockets of this machine that were listening at some moment.
pub struct Listeners(HashSet<Endpoint>);

impl Listeners {
    /// Those that are listening now.
    pub fn now() -> Listeners {
        Listeners(listening_sockets())
    }

    /// Whether some have been opened since, and certainly none of them by these processes.
    pub fn are_new_ones_of_others(&self, ids: &[u32]) -> bool {
        let new = &listening_sockets() - &self.0;
        let has_none = |&id: &u32| open_files(id).is_some_and(|files| !files.iter().any(|file| new.contains(file)));
        !new.is_empty() && ids.iter().all(has_none)
    }
}

/// Takes a process's number in `/proc`. `None` if it has ended, or is closed to us.
pub(super) fn open_files(entry: u32) -> Option<Vec<Endpoint>> {
    let descriptors = fs::read_dir(format!("/proc/{entry}/fd")).ok()?.flatten();
    Some(descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok()).collect())
}

/// Those of this network namespace, from the tables that proc_net(5) describes.
pub(super) fn listening_sockets() -> HashSet<Endpoint> {
    let mut sockets = HashSet::new();
    let mut collect = |table: &str, inode_column: usize, listens: fn(&[&str]) -> bool| {
        let text = fs::read(format!("/proc/self/net/{table}")).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            let columns: Vec<&str> = line.split_whitespace().collect();
            if let Some(inode) = columns.get(inode_column).filter(|_| listens(&columns)) {
                sockets.insert(format!("socket:[{inode}]").into());
            }
        }
    };
    let is_listening = |columns: &[&str]| columns[3] == "0A";
    let is_unconnected_on_a_fixed_port = |columns: &[&str]| {
        let port = columns[1].rsplit(':').next().and_then(|port| u16::from_str_radix(port, 16).ok());
        columns[3] == "07" && port.is_some_and(|port| port < EPHEMERAL_PORTS)
    };
    collect("tcp", 9, is_listening);
    collect("tcp6", 9, is_listening);
    collect("udp", 9, is_unconnected_on_a_fixed_port);
    collect("udp6", 9, is_unconnected_on_a_fixed_port);
    collect("unix", 6, |columns| columns[3] == "00010000");
    sockets
}
