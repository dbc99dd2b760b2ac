//! The buffer that the kernel writes records into.
//!
//! ```text
//! | control page: data_head, data_tail | data: a power of two of pages            |
//!                                      | ...free... tail→ records →head ...free... |
//! ```
//!
//! The kernel advances the head and never overwrites past the tail, which we advance. Both only grow, and
//! are taken modulo the size, so a record may be split across the end.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

pub(crate) struct Ring {
    base: *mut c_void,
    size: usize,
    joined: Vec<u8>,
}

// SAFETY: the mapping belongs to this value alone, and nothing in it is tied to a thread.
unsafe impl Send for Ring {}

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub(crate) fn map(event: impl AsFd, size: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let base =
            unsafe { mmap(std::ptr::null_mut(), page_size() + size, access, MapFlags::SHARED, event, 0) }?;
        Ok(Self { base, size, joined: Vec::new() })
    }

    /// Passes each waiting record, header included, to `take`.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let head = self.position(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let mut tail = self.position(offset_of!(perf_event_mmap_page, data_tail)).load(Ordering::Relaxed);
        let (base, size) = (self.base, self.size);
        let written = |start: usize, length: usize| {
            assert!(start + length <= size, "a slice of the ring lies within it");
            // SAFETY: the range is inside the mapping. Callers ask only for bytes between tail and head,
            // which the kernel leaves alone until the tail is stored below.
            unsafe { std::slice::from_raw_parts(base.cast::<u8>().add(page_size() + start), length) }
        };
        while tail < head {
            let start = (tail % size as u64) as usize;
            // Records are aligned to eight bytes, so a header is never split.
            let header = written(start, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if length < 8 || tail + length as u64 > head {
                break;
            }
            if start + length <= size {
                take(written(start, length));
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(written(start, size - start));
                self.joined.extend_from_slice(written(0, start + length - size));
                take(&self.joined);
            }
            tail += length as u64;
        }
        self.position(offset_of!(perf_event_mmap_page, data_tail)).store(head, Ordering::Release);
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets name an aligned u64 in the control page, which stays mapped as long as `self`,
        // and the kernel accesses them atomically.
        unsafe { AtomicU64::from_ptr(self.base.byte_add(offset).cast()) }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `map`, and no slice of it outlives `drain`.
        let _ = unsafe { munmap(self.base, page_size() + self.size) };
    }
}
