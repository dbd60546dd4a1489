//! Records four threads that share a map, and checks the history: `cargo run -p checker --example record`.

use checker::{Builtin, Call, Options, Recorder, Value};
use std::collections::HashMap;
use std::sync::Mutex;

fn main() -> Result<(), checker::Error> {
    let (map, recorder) = (&Mutex::new(HashMap::new()), Recorder::new());
    let client = |process: i64| {
        for round in 0..1000 {
            let (key, value) = (round % 3, process * 1000 + round);
            let write = recorder.invoke(process, Call::new("write", value).on(key));
            map.lock().unwrap().insert(key, value);
            write.ok(Value::Null);
            let read = recorder.invoke(process, Call::new("read", Value::Null).on(key));
            let seen = map.lock().unwrap()[&key];
            read.ok(seen.into());
        }
    };
    std::thread::scope(|threads| (0..4).for_each(|process| drop(threads.spawn(move || client(process)))));
    println!("{}", checker::check(&recorder.finish(), Builtin::Register, &Options::default())?);
    Ok(())
}
