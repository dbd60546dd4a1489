//! Under test, rehearses power cuts. As the node passes a failpoint, a copy is taken of what is durable,
//! and recovered from while the node goes on. A run gets hundreds of these for each real cut.

use crate::instruments::shadow::Image;
use crate::instruments::trace::{self, Promises, TraceEvent};
use crate::instruments::{Bug, Mark, Point, failpoints, marks, promises, syncs};
use crate::raft::machine::Machine;
use crate::raft::recovery::Recovered;
use crate::storage::{DataFolder, NoDisk};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// From one rehearsal at a point to the next there. The log's points are passed all the time.
const LOG_GAP: Duration = Duration::from_secs(20);
const GAP: Duration = Duration::from_secs(4);

struct Rehearsal {
    point: Point,
    image: Image,
    promised: Promises,
}

pub(crate) fn start(data: &Path, empty: Machine, bug: Option<Bug>) -> Result<()> {
    let (sender, waiting) = mpsc::sync_channel(4);
    let due = Mutex::new(BTreeMap::new());
    failpoints::watch(move |point| {
        if is_due(point, &mut due.lock().unwrap())
            && let Ok((image, promised)) = syncs::durable_image(promises::so_far)
        {
            let _ = sender.try_send(Rehearsal { point, image, promised });
        }
    });
    let scratch = data.with_file_name("rehearsal");
    thread::Builder::new().name("rehearsal".into()).spawn(move || {
        for Rehearsal { point, image, promised } in waiting {
            let _ = fs::remove_dir_all(&scratch);
            // A copy that cannot be made says nothing of the node.
            if fs::create_dir(&scratch).and_then(|()| image.copy_to(&scratch)).is_ok() {
                let found = recover(&scratch, empty.clone(), bug);
                let found = found.map_err(|error| format!("{error:#}").replace(&*scratch.to_string_lossy(), "data"));
                trace::emit(|| TraceEvent::Rehearsed { point, promised, found });
                Mark::PowerCutRehearsed.reach();
            }
        }
    })?;
    Ok(())
}

fn is_due(point: Point, due: &mut BTreeMap<Point, Instant>) -> bool {
    let now = Instant::now();
    let (gap, first) = match &*point.area() {
        // These write nothing but log entries.
        "move" => return false,
        "log" => (LOG_GAP, now + LOG_GAP.mul_f64(rand::random())),
        _ => (GAP, now),
    };
    let next = due.entry(point).or_insert(first);
    let is_due = *next <= now;
    if is_due {
        *next = now + gap;
    }
    is_due
}

fn recover(copy: &Path, empty: Machine, bug: Option<Bug>) -> Result<Promises> {
    marks::IS_REHEARSING.set(true);
    let recovered = DataFolder::open(copy).and_then(|folder| Recovered::from(&folder.on(NoDisk), empty, bug));
    marks::IS_REHEARSING.set(false);
    Ok(recovered?.holds())
}
