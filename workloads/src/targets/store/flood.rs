//! Writes to one shard faster than a move can catch up. No client reads these keys. The invariants show whether
//! they arrive, since they compare the shard that was frozen with the one that arrived.

use super::running::RunningStore;
use nemesis::Stop;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::time::Duration;
use system::instruments::Knob;
use system::{Client, GroupId, ShardId};
use tokio::time::Instant;

/// Each has two keys.
const WRITERS: u64 = 8;
const GAP: Duration = Duration::from_millis(40);
/// A few large values leave more behind than a frozen shard sends at once, and add few chunks to the copying.
const CHUNKS_IN_A_VALUE: u64 = 12;
const LARGEST_VALUE_BYTES: u64 = 32 << 10;

impl RunningStore {
    /// It ends when the shard has left its group. The writers then delete their keys, which would slow later moves.
    pub async fn flood(&self, shard: ShardId, number: u64, until: &Stop) {
        let serves = |group: &GroupId| {
            let held = self.furthest(*group).map(|status| status.shards).unwrap_or_default();
            held.iter().any(|held| held.shard == shard && held.state.serves())
        };
        let (owner, until) = (self.groups().into_iter().find(serves), until.child());
        let chunk_bytes = self.site.knobs.get(&Knob::ChunkBytes.to_string()).copied();
        let most_bytes = (CHUNKS_IN_A_VALUE * chunk_bytes.unwrap_or(Knob::ChunkBytes.usual())).min(LARGEST_VALUE_BYTES);
        for writer in 0..WRITERS {
            // A shard is copied in the order of its keys, and these come before and after all of the clients'.
            let keys = ["a", "z"].map(|end| self.key_in(shard, &format!("{end}-flood{writer}-")));
            let rng = ChaCha8Rng::seed_from_u64(self.site.settings.seed ^ (number * WRITERS + writer));
            tokio::task::spawn_local(keep_writing(self.admin(5), keys, most_bytes as usize, rng, until.clone()));
        }
        while until.until(Instant::now() + GAP).await && owner.as_ref().is_none_or(serves) {}
        until.now();
    }
}

async fn keep_writing(mut client: Client, keys: [String; 2], most_bytes: usize, mut rng: ChaCha8Rng, until: Stop) {
    while until.until(Instant::now() + GAP.mul_f64(rng.random_range(0.0..2.0))).await {
        let key = &keys[rng.random_range(0..keys.len())];
        let value = vec![rng.random_range(b'a'..=b'z'); rng.random_range(0..=most_bytes)];
        // Whether a write takes effect does not matter.
        match rng.random_range(0..10) {
            0..2 => drop(client.delete(key).await),
            2 => drop(client.append(key, value).await),
            3 => drop(client.cas(key, None, value).await),
            _ => drop(client.put(key, value).await),
        }
    }
    for key in &keys {
        let _ = client.delete(key).await;
    }
}
