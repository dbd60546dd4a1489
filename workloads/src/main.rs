//! The `shardquake` command.

use shardquake::UnknownWhenFull;

/// This binary runs store nodes too, so it has `shardkv`'s allocator.
#[cfg(feature = "store")]
#[global_allocator]
static ALLOCATOR: UnknownWhenFull<mimalloc::MiMalloc> = UnknownWhenFull(mimalloc::MiMalloc);

#[cfg(not(feature = "store"))]
#[global_allocator]
static ALLOCATOR: UnknownWhenFull<std::alloc::System> = UnknownWhenFull(std::alloc::System);

fn main() -> std::process::ExitCode {
    shardquake::Suite::builtin().main()
}
