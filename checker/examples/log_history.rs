//! Writes a valid history for the `log` model, as the benchmark does: `log_history OPERATIONS SEED > FILE`.

#[path = "../tests/support/broker.rs"]
mod broker;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Vec<u64> = std::env::args().skip(1).map(|word| word.parse()).collect::<Result<_, _>>()?;
    let [ops, seed] = numbers[..] else { return Err("usage: log_history OPERATIONS SEED > FILE".into()) };
    Ok(broker::write_history(broker::Shape { ops, ..broker::BUSY }, seed, std::io::stdout().lock())?)
}
