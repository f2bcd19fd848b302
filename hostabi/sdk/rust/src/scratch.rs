//! Memory for the values of one call. The host writes straight into its free end, so a read is one host
//! call and no allocation once the buffer has grown to fit a call.

use std::cell::{Cell, RefCell};
use std::{mem, ptr, slice};

use crate::abi;

const SPARE: usize = 16 << 10;

pub struct Scratch {
    chunks: RefCell<Chunks>,
    free: Cell<*mut u8>,
    room: Cell<usize>,
}

struct Chunks {
    current: Vec<u8>,
    /// These may still be borrowed until the call ends.
    outgrown: Vec<Vec<u8>>,
}

// Every slice that is handed out covers bytes of its own, until `reset` ends all the borrows.
#[allow(clippy::mut_from_ref)]
impl Scratch {
    pub fn new() -> Self {
        Self {
            chunks: RefCell::new(Chunks {
                current: Vec::with_capacity(SPARE),
                outgrown: Vec::new(),
            }),
            free: Cell::new(ptr::dangling_mut()),
            room: Cell::new(0),
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        let chunks = self.chunks.get_mut();
        if !chunks.outgrown.is_empty() {
            chunks.outgrown.clear();
        }
        self.free.set(chunks.current.as_mut_ptr());
        self.room.set(chunks.current.capacity());
    }

    #[inline]
    pub fn read(&self, selector: &str) -> Option<&mut [u8]> {
        let mut len = self.offer_room(selector)?;
        while len > self.room.get() {
            self.grow(len);
            len = self.offer_room(selector)?;
        }
        // SAFETY: the value fitted, so the host wrote it.
        Some(unsafe { self.take(len) })
    }

    pub fn join(&self, parts: &[&str]) -> &str {
        let len = parts.iter().map(|part| part.len()).sum();
        if len > self.room.get() {
            self.grow(len);
        }
        let mut end = self.free.get();
        // SAFETY: the parts fit in the room, fill what is taken, and are UTF-8.
        unsafe {
            for part in parts {
                ptr::copy_nonoverlapping(part.as_ptr(), end, part.len());
                end = end.add(part.len());
            }
            str::from_utf8_unchecked(self.take(len))
        }
    }

    #[inline]
    fn offer_room(&self, selector: &str) -> Option<usize> {
        let (free, room) = (self.free.get(), self.room.get());
        // SAFETY: the host writes at most `room` bytes, which nothing borrows.
        let len = unsafe { abi::get(selector.as_ptr(), selector.len(), free, room) };
        usize::try_from(len).ok()
    }

    /// # Safety
    /// The first `len` bytes of the room must have been written.
    #[inline]
    unsafe fn take(&self, len: usize) -> &mut [u8] {
        let start = self.free.get();
        self.room.set(self.room.get() - len);
        unsafe {
            self.free.set(start.add(len));
            slice::from_raw_parts_mut(start, len)
        }
    }

    #[cold]
    fn grow(&self, len: usize) {
        let mut chunks = self.chunks.borrow_mut();
        let mut larger = Vec::with_capacity((len + SPARE).max(chunks.current.capacity() * 2));
        self.free.set(larger.as_mut_ptr());
        self.room.set(larger.capacity());
        let outgrown = mem::replace(&mut chunks.current, larger);
        chunks.outgrown.push(outgrown);
    }
}
