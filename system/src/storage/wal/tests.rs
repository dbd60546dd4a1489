use super::*;
use crate::storage::disk::Disk;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tempfile::TempDir;

fn reopen(folder: &DataFolder) -> Result<(Wal, Vec<Vec<u8>>)> {
    let mut records = Vec::new();
    Ok((Wal::open(folder, Syncing::BeforeAck, |_, record, _| records.push(record))?, records))
}

fn refusal(folder: &DataFolder) -> String {
    reopen(folder).err().unwrap().to_string()
}

/// Some end in zeros.
const RECORDS: [&[u8]; 4] = [&[1, 2, 3], &[], &[0; 9], &[7, 0]];

/// A folder with the records, the path and the bytes of its one segment, and the offset at which each record ends.
fn sample() -> (TempDir, DataFolder, PathBuf, Vec<u8>, [usize; 4]) {
    let root = tempfile::tempdir().unwrap();
    let folder = DataFolder::create(&root.path().join("data")).unwrap();
    let mut wal = Wal::create(&folder).unwrap();
    let sizes = RECORDS.map(|record| wal.push(&record));
    wal.sync_and_wait().unwrap();
    let path = segment_path(&folder, 1);
    (root, folder, path.clone(), fs::read(path).unwrap(), [1, 2, 3, 4].map(|count| sizes[..count].iter().sum()))
}

#[test]
fn recovers_from_a_cut_at_every_byte_that_was_not_synced() {
    let (_root, folder, path, whole, ends) = sample();
    for cut in 0..=whole.len() {
        for zeros in [0, 50] {
            fs::write(&path, [&whole[..cut], &vec![0; zeros]].concat()).unwrap();
            fs::remove_file(path.with_added_extension("synced")).unwrap();
            let mut expected = RECORDS[..ends.iter().filter(|&&end| end <= cut).count()].to_vec();
            let (mut wal, found) = reopen(&folder).unwrap();
            assert_eq!(found, expected, "cut at {cut}");

            expected.push(&[9]);
            wal.push(&vec![9u8]);
            wal.sync_and_wait().unwrap();
            assert_eq!(reopen(&folder).unwrap().1, expected, "cut at {cut}");
        }
    }
}

#[test]
fn refuses_a_synced_tail_that_is_zeroed_or_cut() {
    let (_root, folder, path, whole, _) = sample();
    for cut in 0..whole.len() {
        for zeros in [0, whole.len() - cut] {
            let damaged = [&whole[..cut], &vec![0; zeros]].concat();
            fs::write(&path, &damaged).unwrap();
            assert!(refusal(&folder).contains("acknowledged writes are missing"), "{cut}");
            assert_eq!(fs::read(&path).unwrap(), damaged, "the evidence is left alone");
        }
    }
    fs::write(&path, [&whole[..], &whole[..7], &[0; 20]].concat()).unwrap();
    assert_eq!(reopen(&folder).unwrap().1, RECORDS, "what follows the synced part may be torn");
}

#[test]
fn refuses_damage_at_every_byte() {
    let (_root, folder, path, whole, _) = sample();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        fs::write(&path, &damaged).unwrap();
        assert!(refusal(&folder).contains("is damaged at byte"), "byte {at}");
        assert_eq!(fs::read(&path).unwrap(), damaged, "the evidence is left alone");
    }
}

#[test]
fn refuses_a_missing_segment_or_a_short_one_before_the_last() {
    let (_root, folder, ..) = sample();
    let mut wal = reopen(&folder).unwrap().0;
    wal.roll();
    wal.roll();
    wal.sync_and_wait().unwrap();
    fs::remove_file(segment_path(&folder, 3)).unwrap();
    assert!(refusal(&folder).contains("log-00000003"));
    fs::remove_file(segment_path(&folder, 2)).unwrap();
    assert!(refusal(&folder).contains("log-00000002"));
    fs::File::options().write(true).open(segment_path(&folder, 1)).unwrap().set_len(20).unwrap();
    assert!(refusal(&folder).contains("log-00000001 is damaged"));
}

/// Adds this many records, each synced on its own, and gives how much had been added after each.
fn grow(wal: &mut Wal, records: u8) -> Vec<usize> {
    let mut end = 0;
    let mut add = |number| {
        end += wal.push(&vec![number; 100]);
        wal.sync_and_wait().unwrap();
        end
    };
    (1..=records).map(&mut add).collect()
}

#[test]
fn only_the_open_segment_has_room_after_its_records() {
    let root = tempfile::tempdir().unwrap();
    let folder = DataFolder::create(&root.path().join("data")).unwrap();
    let length = || segment_path(&folder, 1).metadata().unwrap().len() as usize;
    let end = grow(&mut Wal::create(&folder).unwrap(), 60)[59];
    assert!(length() > end);

    let (mut wal, found) = reopen(&folder).unwrap();
    assert_eq!((found.len(), length()), (60, end));
    let end = end + grow(&mut wal, 15)[14] + wal.push(&vec![1u8; 5000]);
    wal.sync_and_wait().unwrap();
    let end = end + grow(&mut wal, 15)[14];
    assert_eq!(length(), end, "small writes between large ones get no room");
    let end = end + grow(&mut wal, 1)[0];
    assert!(length() > end);
    wal.roll();
    wal.sync_and_wait().unwrap();
    assert_eq!((length(), reopen(&folder).unwrap().1.len()), (end, 92));
}

#[test]
fn a_lost_sector_is_a_torn_tail_only_if_it_was_not_synced() {
    let root = tempfile::tempdir().unwrap();
    let folder = DataFolder::create(&root.path().join("data")).unwrap();
    let (path, ends) = (segment_path(&folder, 1), grow(&mut Wal::create(&folder).unwrap(), 20));
    let note = path.with_added_extension("synced");
    let (whole, whole_note) = (fs::read(&path).unwrap(), fs::read(&note).unwrap());
    // The sector may still be as it was after any earlier record.
    for start in ends[..15].iter().copied().chain([SECTOR_BYTES, 2 * SECTOR_BYTES]) {
        let mut torn = whole.clone();
        torn[start..(start + 1).next_multiple_of(SECTOR_BYTES)].fill(0);
        fs::write(&path, &torn).unwrap();
        fs::write(&note, &whole_note).unwrap();
        assert!(refusal(&folder).contains("acknowledged writes are missing"), "{start}");
        fs::remove_file(&note).unwrap();
        assert_eq!(reopen(&folder).unwrap().1.len(), ends.partition_point(|&end| end <= start), "{start}");
    }
    let mut flipped = whole;
    flipped[SECTOR_BYTES] ^= 1;
    fs::write(&path, flipped).unwrap();
    fs::remove_file(&note).unwrap();
    assert!(refusal(&folder).contains("is damaged at byte"));
}

/// Fails one sync, and then works again, as Linux does.
#[derive(Clone)]
struct FlakyDisk(Arc<AtomicBool>);

impl Disk for FlakyDisk {
    fn append(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.clone()))
    }
}

impl io::Write for FlakyDisk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for FlakyDisk {
    fn sync(&mut self) -> io::Result<()> {
        if self.0.swap(false, Ordering::SeqCst) { Err(io::Error::other("I/O error")) } else { Ok(()) }
    }
}

#[test]
fn nothing_is_acknowledged_after_a_failed_sync() {
    let root = tempfile::tempdir().unwrap();
    let disk = FlakyDisk(Arc::default());
    let folder = DataFolder::create(&root.path().join("data")).unwrap().on(disk.clone());
    let mut wal = Wal::create(&folder).unwrap();
    wal.push(&1);
    wal.sync_and_wait().unwrap();
    disk.0.store(true, Ordering::SeqCst);
    for record in 2..4 {
        wal.push(&record);
        assert!(wal.sync_and_wait().unwrap_err().to_string().contains("log-00000001: I/O error"));
    }
}
