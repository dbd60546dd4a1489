//! Appends of unique values. Each read then shows the order of many writes, so a lost or repeated
//! one cannot hide.

use super::clients::{Client, Clients, Generator};
use super::{Kind, keys::Keys};
use crate::recorder::Request;
use rand::RngExt;

pub const KIND: Kind = Kind {
    name: "append",
    model: "kv",
    check: None,
    functions: &["get", "put", "append"],
    reconfigures: false,
    make: |settings| Clients::boxed(Append(Keys::new(settings)), settings.concurrency),
};

struct Append(Keys);

impl Generator for Append {
    fn next(&mut self, client: &mut Client) -> Request {
        // Puts are rare because each wipes out the evidence before it. A writer starts with one, when
        // there is nothing to wipe out, so that a short run does not end without any by chance.
        let f = match client.rng.random_range(0..100) {
            _ if client.is_reader => "get",
            _ if client.issued == 0 => "put",
            0..42 => "get",
            42..44 => "put",
            _ => "append",
        };
        let value = (f != "get").then(|| format!("{};", client.unique()));
        Request::new(f, Some(self.0.choose(client, f != "get")), value)
    }

    fn final_reads(&self) -> Vec<Request> {
        self.0.all().map(|key| Request::new("get", Some(key), ())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::{HashMap, HashSet};

    /// Four clients take turns, in an order that is given.
    fn requests(seed: u64, order: [usize; 4]) -> (Vec<Vec<Request>>, Append) {
        let mut append = Append(Keys::new(&reports::Settings { concurrency: 4, shards: 10, ..Default::default() }));
        let (mut clients, mut requests) =
            ([0, 1, 2, 3].map(|number| Client::new(seed, number, 4)), vec![Vec::new(); 4]);
        for number in order.into_iter().cycle().take(4000) {
            requests[number].push(append.next(&mut clients[number]));
            clients[number].issued += 1;
        }
        (requests, append)
    }

    #[test]
    fn the_seed_fixes_each_clients_operations_whatever_the_timing() {
        let without_keys = |seed, order| {
            requests(seed, order).0.concat().into_iter().map(|request| (request.f, request.value)).collect::<Vec<_>>()
        };
        assert_eq!(without_keys(1, [0, 1, 2, 3]), without_keys(1, [3, 1, 0, 2]));
        assert_ne!(without_keys(1, [0, 1, 2, 3]), without_keys(2, [0, 1, 2, 3]));
    }

    #[test]
    fn values_are_unique_and_keys_are_retired_and_read_at_the_end() {
        let (requests, append) = requests(1, [0, 1, 2, 3]);
        assert!(requests[3].iter().all(|request| request.f == "get"), "the last client only reads");
        assert!(requests[..3].iter().all(|requests| requests[0].f == "put"));
        let (mut values, mut writes) = (HashSet::new(), HashMap::<_, u32>::new());
        for request in requests.concat().into_iter().filter(|request| request.f != "get") {
            assert!(values.insert(request.value));
            *writes.entry(request.key).or_default() += 1;
        }
        assert!(writes.len() > 5 && writes.values().all(|&count| count <= 150));
        assert!(writes.keys().all(|key| append.final_reads().iter().any(|read| read.key == *key)));
    }
}
