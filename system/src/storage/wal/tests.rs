use super::*;
use crate::storage::disk::{Disk, RealDisk};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

fn reopen(folder: &DataFolder) -> Result<(Wal, Vec<Vec<u8>>)> {
    let mut records = Vec::new();
    Ok((Wal::open(folder, Syncing::BeforeAck, |_, record, _| records.push(record))?, records))
}

/// A folder with a few records, some ending in zeros, and the offset at which each ends.
fn sample(root: &Path) -> (DataFolder, Vec<Vec<u8>>, Vec<usize>) {
    let folder = DataFolder::create(&root.join("data"), Arc::new(RealDisk)).unwrap();
    let records = vec![vec![1, 2, 3], vec![], vec![0; 9], vec![7, 0]];
    let mut wal = Wal::create(&folder).unwrap();
    let sizes: Vec<usize> = records.iter().map(|record| wal.push(record)).collect();
    wal.sync_and_wait().unwrap();
    (folder, records, (1..=sizes.len()).map(|count| sizes[..count].iter().sum()).collect())
}

#[test]
fn recovers_from_a_cut_at_every_byte_that_was_not_synced() {
    let root = tempfile::tempdir().unwrap();
    let (folder, records, ends) = sample(root.path());
    let path = segment_path(&folder, 1);
    let whole = fs::read(&path).unwrap();
    for cut in 0..=whole.len() {
        for zeros in [0, 50] {
            fs::write(&path, [&whole[..cut], &vec![0; zeros]].concat()).unwrap();
            fs::remove_file(path.with_added_extension("synced")).unwrap();
            let mut expected = records[..ends.iter().filter(|&&end| end <= cut).count()].to_vec();
            let (mut wal, found) = reopen(&folder).unwrap();
            assert_eq!(found, expected, "cut at {cut}");

            expected.push(vec![9]);
            wal.push(&vec![9u8]);
            wal.sync_and_wait().unwrap();
            assert_eq!(reopen(&folder).unwrap().1, expected, "cut at {cut}");
        }
    }
}

#[test]
fn refuses_a_synced_tail_that_is_zeroed_or_cut() {
    let root = tempfile::tempdir().unwrap();
    let (folder, records, _) = sample(root.path());
    let path = segment_path(&folder, 1);
    let whole = fs::read(&path).unwrap();
    for cut in 0..whole.len() {
        for zeros in [0, whole.len() - cut] {
            let damaged = [&whole[..cut], &vec![0; zeros]].concat();
            fs::write(&path, &damaged).unwrap();
            assert!(reopen(&folder).err().unwrap().to_string().contains("acknowledged writes are missing"), "{cut}");
            assert_eq!(fs::read(&path).unwrap(), damaged, "the evidence is left alone");
        }
    }
    fs::write(&path, [&whole[..], &whole[..7], &[0; 20]].concat()).unwrap();
    assert_eq!(reopen(&folder).unwrap().1, records, "what follows the synced part may be torn");
}

#[test]
fn refuses_damage_at_every_byte() {
    let root = tempfile::tempdir().unwrap();
    let folder = sample(root.path()).0;
    let path = segment_path(&folder, 1);
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        fs::write(&path, &damaged).unwrap();
        assert!(reopen(&folder).err().unwrap().to_string().contains("is damaged at byte"), "byte {at}");
        assert_eq!(fs::read(&path).unwrap(), damaged, "the evidence is left alone");
    }
}

#[test]
fn refuses_a_missing_segment_or_a_short_one_before_the_last() {
    let root = tempfile::tempdir().unwrap();
    let folder = sample(root.path()).0;
    let mut wal = reopen(&folder).unwrap().0;
    wal.roll();
    wal.roll();
    wal.sync_and_wait().unwrap();
    fs::remove_file(segment_path(&folder, 3)).unwrap();
    assert!(reopen(&folder).err().unwrap().to_string().contains("log-00000003"));
    fs::remove_file(segment_path(&folder, 2)).unwrap();
    assert!(reopen(&folder).err().unwrap().to_string().contains("log-00000002"));
    fs::File::options().write(true).open(segment_path(&folder, 1)).unwrap().set_len(20).unwrap();
    assert!(reopen(&folder).err().unwrap().to_string().contains("log-00000001 is damaged"));
}

/// Fails one sync, and then works again, as Linux does.
#[derive(Clone)]
struct FlakyDisk(Arc<AtomicBool>);

impl Disk for FlakyDisk {
    fn append(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.clone()))
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        unreachable!()
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        unreachable!()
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
    let mut wal = Wal::create(&DataFolder::create(&root.path().join("data"), Arc::new(disk.clone())).unwrap()).unwrap();
    wal.push(&1);
    wal.sync_and_wait().unwrap();
    disk.0.store(true, Ordering::SeqCst);
    for record in 2..4 {
        wal.push(&record);
        assert!(wal.sync_and_wait().unwrap_err().to_string().contains("log-00000001: I/O error"));
    }
}
