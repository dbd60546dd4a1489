//! Finds the sockets on which processes wait for clients.

use crate::machine::procfs;
use std::collections::HashSet;
use std::path::PathBuf;

/// Linux gives ports from here on to clients.
const EPHEMERAL_PORTS: u16 = 32768;

/// What a descriptor's link in `/proc` says, such as `socket:[1234]`.
pub type Endpoint = PathBuf;

/// Whether some sockets listen that did not `before`, and certainly none of them is open in these processes.
pub fn have_only_others_begun_to_listen(before: &HashSet<Endpoint>, ids: &[u32]) -> bool {
    let new = &listening_sockets() - before;
    let has_none = |id| procfs::open_files(id).is_ok_and(|files| !files.iter().any(|(_, file)| new.contains(file)));
    !new.is_empty() && ids.iter().all(has_none)
}

/// Those of this network namespace, from the tables that proc_net(5) describes.
pub fn listening_sockets() -> HashSet<Endpoint> {
    let mut sockets = HashSet::new();
    let mut collect = |table: &str, inode_column: usize, listens: fn(&[&str]) -> bool| {
        for line in procfs::read("self/net", table).unwrap_or_default().lines() {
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
