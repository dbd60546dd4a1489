//! The `shardquake` command.

/// This binary runs store nodes too, so it has `shardkv`'s allocator.
#[cfg(feature = "store")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    shardquake::Suite::builtin().main()
}
