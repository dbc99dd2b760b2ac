//! Reading ELF files. They are read and never mapped, since a workload may rewrite its own binaries.

mod debug_file;
mod image;
mod symbols;

use std::fs::File;

use object::read::elf::ElfFile64;
use object::{LittleEndian, ReadCache};

pub(crate) use debug_file::find_debug_file;
pub(crate) use image::Image;
pub(crate) use symbols::Symbols;

type Elf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<&'a File>>;

/// Gives `read` the parsed headers of `file`; `None` unless it is 64-bit little-endian ELF.
fn with_elf<T>(file: &File, read: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(file);
    read(&Elf::parse(&cache).ok()?)
}
