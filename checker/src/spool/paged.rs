//! A list that holds only the pages in use in memory. The others are stored as they lay there.

use super::file::{Place, Spool};
use bytemuck::{CheckedBitPattern, NoUninit, checked};
use std::cell::RefCell;
use std::collections::VecDeque;

const MOST_BYTES_IN_A_PAGE: usize = 64 << 10;
const LEAST_PAGES_HELD: usize = 4;
/// Once the average page has been fetched this often, twice as many are held. Where a checker's reads have no
/// locality, that costs memory, and not a time that grows with the square of the list.
const FETCHES_PER_PAGE: usize = 32;

pub(crate) struct Paged<'s, T> {
    len: usize,
    /// The base-two logarithm of the items in a page.
    page_bits: u32,
    cache: RefCell<Cache<'s, T>>,
}

struct Page<T> {
    /// This is empty while the page is not held.
    items: Vec<T>,
    /// Where the spool has the same items, if it does.
    copy: Option<Place>,
    is_used: bool,
}

struct Cache<'s, T> {
    /// Without one, every page is held.
    spool: Option<&'s Spool>,
    pages: Vec<Page<T>>,
    held: VecDeque<usize>,
    most_held: usize,
    fetches: usize,
}

impl<'s, T: NoUninit + CheckedBitPattern> Paged<'s, T> {
    pub fn new(spool: Option<&'s Spool>) -> Paged<'s, T> {
        let room = spool.map_or(usize::MAX, Spool::room) / size_of::<T>();
        let page_bits = (room / LEAST_PAGES_HELD).clamp(1, MOST_BYTES_IN_A_PAGE / size_of::<T>()).ilog2();
        let most_held = LEAST_PAGES_HELD.max(room >> page_bits);
        let cache = Cache { spool, pages: Vec::new(), held: VecDeque::new(), most_held, fetches: 0 };
        Paged { len: 0, page_bits, cache: RefCell::new(cache) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn locate(&self, at: usize) -> (usize, usize) {
        (at >> self.page_bits, at & ((1 << self.page_bits) - 1))
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> T {
        let (page, item) = self.locate(at);
        self.cache.borrow_mut().page(page).items[item]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, at: usize) -> &mut T {
        let (page, item) = self.locate(at);
        let page = self.cache.get_mut().page(page);
        page.copy = None;
        &mut page.items[item]
    }

    pub fn push(&mut self, new: T) {
        let ((page, item), cache) = (self.locate(self.len), self.cache.get_mut());
        self.len += 1;
        if item == 0 {
            cache.make_room();
            cache.held.push_back(page);
            cache.pages.push(Page { items: vec![new], copy: None, is_used: true });
        } else {
            let page = cache.page(page);
            page.copy = None;
            page.items.push(new);
        }
    }
}

impl<T: NoUninit + CheckedBitPattern> Cache<'_, T> {
    #[inline(always)]
    fn page(&mut self, number: usize) -> &mut Page<T> {
        if self.pages[number].items.is_empty() {
            self.fetch(number);
        }
        let page = &mut self.pages[number];
        page.is_used = true;
        page
    }

    #[cold]
    fn fetch(&mut self, number: usize) {
        self.fetches += 1;
        if self.fetches > FETCHES_PER_PAGE * self.pages.len() {
            (self.most_held, self.fetches) = (2 * self.most_held, 0);
        }
        self.make_room();
        let page = &mut self.pages[number];
        let (spool, copy) = self.spool.zip(page.copy).expect("a page is let go only once it has a copy");
        let items = |bytes: Vec<u8>| Ok(bytes.chunks_exact(size_of::<T>()).map(checked::pod_read_unaligned).collect());
        page.items = spool.read_back(copy, items);
        self.held.push_back(number);
    }

    /// Lets go of the oldest page that has not been used since its last turn.
    fn make_room(&mut self) {
        while let Some(spool) = self.spool.filter(|_| self.held.len() >= self.most_held) {
            let page = &mut self.pages[self.held[0]];
            if std::mem::take(&mut page.is_used) {
                self.held.rotate_left(1);
                continue;
            }
            page.copy = page.copy.or_else(|| spool.put_bytes(bytemuck::cast_slice(&page.items)).ok());
            if page.copy.is_none() {
                // The disk is full, so the list goes on in memory.
                self.most_held = usize::MAX / 4;
                return;
            }
            page.items = Vec::new();
            self.held.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn it_holds_what_a_plain_list_would_even_if_its_file_cannot_be_made() {
        let folder = tempfile::tempdir().unwrap();
        for (path, spills) in [(folder.path().to_owned(), true), (folder.path().join("missing"), false)] {
            let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
            let spool = Spool::new(path, 1 << 10);
            let (mut paged, mut plain) = (Paged::<u64>::new(Some(&spool)), Vec::new());
            for _ in 0..50_000 {
                plain.push(rng.random());
                paged.push(plain[plain.len() - 1]);
                let [changed, read] = [(); 2].map(|()| rng.random_range(plain.len().saturating_sub(200)..plain.len()));
                plain[changed] /= 3;
                *paged.get_mut(changed) /= 3;
                assert_eq!(paged.get(read), plain[read]);
            }
            assert!((0..plain.len()).all(|at| paged.get(at) == plain[at]));
            let cache = paged.cache.borrow();
            assert_eq!(cache.held.len() < cache.pages.len() / 10, spills);
        }
    }
}
