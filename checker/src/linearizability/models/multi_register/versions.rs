//! Versions of an array that share all that they have in common. A search holds a version for each
//! step, and copying every register each time would take quadratic time and memory.
//!
//! A version is a binary tree, and equal trees are stored once, so equal versions have equal numbers.

use foldhash::HashMap;

/// A tree, or at the lowest level an element.
pub(super) type Version = u32;

#[derive(Default)]
pub(super) struct Versions {
    height: u32,
    children: Vec<[Version; 2]>,
    known: HashMap<[Version; 2], Version>,
}

impl Versions {
    /// Returns a new store, and the version in it that holds `elements`.
    pub fn new(elements: &[u32]) -> (Versions, Version) {
        let mut versions = Versions::default();
        let mut level = elements.to_vec();
        level.resize(elements.len().next_power_of_two(), 0);
        while level.len() > 1 {
            level = level.as_chunks().0.iter().map(|&pair| versions.join(pair)).collect();
            versions.height += 1;
        }
        (versions, level[0])
    }

    fn join(&mut self, children: [Version; 2]) -> Version {
        *self.known.entry(children).or_insert_with(|| {
            self.children.push(children);
            self.children.len() as Version - 1
        })
    }

    pub fn get(&self, version: Version, at: usize) -> u32 {
        (0..self.height).rev().fold(version, |tree, level| self.children[tree as usize][at >> level & 1])
    }

    pub fn with(&mut self, version: Version, at: usize, element: u32) -> Version {
        self.replace(version, self.height, at, element)
    }

    fn replace(&mut self, tree: Version, height: u32, at: usize, element: u32) -> Version {
        let Some(level) = height.checked_sub(1) else { return element };
        let mut children = self.children[tree as usize];
        let side = at >> level & 1;
        children[side] = self.replace(children[side], level, at, element);
        self.join(children)
    }

    pub fn bytes(&self) -> usize {
        8 * self.children.capacity() + 13 * self.known.capacity()
    }
}
