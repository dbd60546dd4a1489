//! Stands between the user's terminal and a shell. That terminal belongs to the user's own session, so a shell on a node
//! needs another in order to control jobs and to get Ctrl-C.

use nix::errno::Errno;
use nix::libc::{self, STDIN_FILENO};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::thread::JoinHandle;
use std::time::Duration;

const RESIZE_PERIOD: Duration = Duration::from_millis(200);

/// Copies both ways. Dropping it waits until the other end has closed, and then restores the user's terminal.
pub struct Pty {
    settings: libc::termios,
    output: Option<JoinHandle<io::Result<()>>>,
}

/// `io::copy` may splice, which terminals do not take well.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut bytes = [0; 4096];
    while let length @ 1.. = from.read(&mut bytes)? {
        to.write_all(&bytes[..length])?;
    }
    Ok(())
}

fn copy_size(to: &File) {
    // SAFETY: all zeros is a valid size, and both requests take a pointer to one.
    unsafe {
        let mut size: libc::winsize = std::mem::zeroed();
        libc::ioctl(STDIN_FILENO, libc::TIOCGWINSZ, &raw mut size);
        libc::ioctl(to.as_raw_fd(), libc::TIOCSWINSZ, &raw const size);
    }
}

impl Pty {
    /// Also gives the shell's end. Standard input must be a terminal.
    pub fn open() -> io::Result<(Pty, OwnedFd)> {
        // SAFETY: all zeros is a valid `termios`, each call gets pointers to locals, and the descriptors are new.
        let (settings, ours, theirs) = unsafe {
            let (mut settings, mut ours, mut theirs): (libc::termios, _, _) = (std::mem::zeroed(), 0, 0);
            Errno::result(libc::tcgetattr(STDIN_FILENO, &raw mut settings))?;
            Errno::result(libc::openpty(&raw mut ours, &raw mut theirs, null_mut(), &raw mut settings, null_mut()))?;
            (settings, File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
        };
        copy_size(&ours);
        let (for_input, for_size) = (ours.try_clone()?, ours.try_clone()?);
        let screen = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut raw = settings;
        // SAFETY: both get a pointer to a local.
        unsafe {
            libc::cfmakeraw(&raw mut raw);
            libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, &raw const raw);
        }
        std::thread::spawn(|| copy(io::stdin(), for_input));
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(RESIZE_PERIOD);
                copy_size(&for_size);
            }
        });
        Ok((Pty { settings, output: Some(std::thread::spawn(|| copy(ours, screen))) }, theirs))
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.output.take().map(JoinHandle::join);
        // SAFETY: it only reads the settings.
        unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSADRAIN, &raw const self.settings) };
    }
}
