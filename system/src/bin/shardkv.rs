fn main() -> std::process::ExitCode {
    system::harness::shardkv()
}
