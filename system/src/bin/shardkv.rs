/// tokio's tasks are over-aligned, which fragments glibc's heap: a busy leader grew to 300 MB.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    system::shardkv()
}
