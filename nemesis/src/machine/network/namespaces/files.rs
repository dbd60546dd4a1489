//! The files that differ from one machine to the next: its identity and its temporary folders.
//!
//! They are all kept in one tmpfs, which goes with the host's mount namespace.

use super::addresses::Addresses;
use super::temporary::{TemporaryFolder, bind, path_of};
use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use rand::{RngExt, SeedableRng};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Each with whether it outlasts a power cut.
const TEMPORARY: [(&str, bool); 3] = [("/tmp", false), ("/var/tmp", true), ("/dev/shm", false)];
const IDENTITY: [&str; 3] = ["/etc/machine-id", "/etc/hostname", "/etc/hosts"];
const NOTHING: Option<&str> = None;

pub(super) struct Files {
    /// The root of the tmpfs.
    store: File,
    temporary: Vec<TemporaryFolder>,
}

impl Files {
    /// Sets up the calling thread's mount namespace, which must be new, as must its network namespace.
    pub fn mount(number: u8, name: &str) -> Result<Files> {
        mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_SLAVE, NOTHING)?;
        let mut shared: Vec<(PathBuf, File, bool)> = Vec::new();
        for (path, is_durable) in TEMPORARY {
            // One may be missing, or a link to another.
            let Ok(path) = fs::canonicalize(path) else { continue };
            if !shared.iter().any(|(known, ..)| path.starts_with(known)) {
                shared.push((path.clone(), File::open(path)?, is_durable));
            }
        }
        // The store needs a mount point for a moment, and is then covered by one of its own folders.
        let stage = &shared.first().context("this machine has no /tmp")?.0;
        mount(Some("tmpfs"), stage, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, NOTHING)?;
        let mut files = Files { store: File::open(stage)?, temporary: Vec::new() };

        files.add_missing_identity()?;
        let machine_id: u128 = rand_chacha::ChaCha8Rng::seed_from_u64(number.into()).random();
        files.replace(
            "machine-id",
            &format!("{machine_id:032x}\n"),
            &["/etc/machine-id", "/var/lib/dbus/machine-id"],
        )?;
        files.replace("hostname", &format!("{name}\n"), &["/etc/hostname"])?;
        files.replace("hosts", "", &["/etc/hosts"])?;
        files.show_interfaces(Addresses::of(number))?;
        for (place, (path, shared, is_durable)) in shared.into_iter().enumerate() {
            let own = path_of(&files.store).join(place.to_string());
            files.temporary.push(TemporaryFolder::mount(path, shared, &own, is_durable)?);
        }
        Ok(files)
    }

    /// Only a file that exists can be covered with another, and containers often lack one of these. The host then
    /// gets an `/etc` of its own, with the entries of this machine's.
    fn add_missing_identity(&self) -> Result<()> {
        let missing: Vec<&Path> = IDENTITY.iter().map(Path::new).filter(|path| !path.is_file()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let own = path_of(&self.store).join("etc");
        TemporaryFolder::mount("/etc".into(), File::open("/etc")?, &own, true)?.share()?;
        for name in missing.into_iter().filter_map(Path::file_name) {
            // It may be a link that leads nowhere.
            let _ = fs::remove_file(own.join(name));
            File::create_new(own.join(name))?;
        }
        Ok(fs::set_permissions(own, Permissions::from_mode(0o755))?)
    }

    fn replace(&self, name: &str, text: &str, paths: &[&str]) -> Result<()> {
        let own = path_of(&self.store).join(name);
        fs::write(&own, text)?;
        paths.iter().map(Path::new).filter(|path| path.is_file()).try_for_each(|path| bind(&own, path))
    }

    /// A sysfs lists the interfaces of the network namespace that mounted it, and programs read MAC addresses there.
    pub fn show_interfaces(&self, addresses: Addresses) -> Result<()> {
        let own = path_of(&self.store).join("sys");
        let parts = ["class/net", "devices/virtual/net"].map(|part| (own.join(part), Path::new("/sys").join(part)));
        // These are mounted if the host has booted before.
        for path in parts.iter().map(|(_, path)| path).chain([&own]) {
            let _ = umount2(path, MntFlags::MNT_DETACH);
        }
        fs::create_dir_all(&own)?;
        let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        if mount(Some("sysfs"), &own, Some("sysfs"), flags, NOTHING).is_err() {
            // A container that hides parts of /sys refuses a new one, so the addresses are written out instead.
            for (interface, mac) in [("eth0", addresses.mac), ("lo", [0; 6])] {
                let folder = own.join("class/net").join(interface);
                fs::create_dir_all(&folder)?;
                fs::write(folder.join("address"), mac.map(|byte| format!("{byte:02x}")).join(":") + "\n")?;
            }
        }
        parts.iter().filter(|(own, path)| own.is_dir() && path.is_dir()).try_for_each(|(own, path)| bind(own, path))
    }

    /// Writes its `/etc/hosts`, which has these hosts from the first on, and this machine's other entries.
    /// Call it from outside the host's mount namespace.
    pub fn list_hosts(&self, names: &[&[String]]) -> Result<()> {
        let mut text = String::from("127.0.0.1 localhost\n");
        for (number, names) in (1..).zip(names) {
            text += &format!("{} {}\n", Addresses::of(number).ipv4, names.join(" "));
        }
        let names = names.concat();
        for line in fs::read_to_string("/etc/hosts").unwrap_or_default().lines() {
            let words = line.split('#').next().unwrap_or_default().split_whitespace();
            let kept: Vec<&str> =
                words.filter(|word| !names.iter().any(|name| name.eq_ignore_ascii_case(word))).collect();
            if kept.len() > 1 && kept != ["127.0.0.1", "localhost"] {
                text += &(kept.join(" ") + "\n");
            }
        }
        // A node may be reading it, so it is not emptied first.
        let file = File::options().write(true).open(path_of(&self.store).join("hosts"))?;
        file.write_all_at(text.as_bytes(), 0)?;
        Ok(file.set_len(text.len() as u64)?)
    }

    /// Call it inside the host's mount namespace.
    pub fn share(&mut self) -> Result<()> {
        self.temporary.iter_mut().try_for_each(TemporaryFolder::share)
    }

    pub fn lose_memory(&mut self) -> Result<()> {
        self.temporary.iter_mut().filter(|folder| !folder.is_durable).try_for_each(TemporaryFolder::empty)
    }
}
