//! What lies where in a process's address space.
//!
//! ```text
//! runtime address ─ Mapping ─▶ FileOffset ─ Image's segments ─▶ address as the ELF file's tables state it
//! ```

use std::collections::BTreeMap;

/// An executable mapping as the kernel describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) offset: u64,
    pub(crate) inode: u64,
    pub(crate) path: Vec<u8>,
}

impl Region {
    /// The executable regions in the text of `/proc/PID/maps`.
    pub(crate) fn parse_maps(maps: &[u8]) -> impl Iterator<Item = Self> {
        maps.split(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut text = || std::str::from_utf8(fields.next()?).ok();
            let (range, access, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
            let (start, end) = range.split_once('-').filter(|_| access.contains('x'))?;
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            let path = fields.next().unwrap_or_default().trim_ascii_start().to_vec();
            Some(Self {
                start: hex(start)?,
                end: hex(end)?,
                offset: hex(offset)?,
                inode: inode.parse().ok()?,
                path,
            })
        })
    }
}

/// A position in a file, as opposed to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileOffset(pub(crate) u64);

/// An index into the collector's list of code sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceId(pub(crate) usize);

#[derive(Clone, Copy, Debug)]
struct Mapping {
    end: u64,
    offset: u64,
    source: SourceId,
}

/// Mappings by start address. They never overlap: a new one replaces what it covers.
#[derive(Clone, Debug, Default)]
pub(crate) struct AddressSpace(BTreeMap<u64, Mapping>);

impl AddressSpace {
    pub(crate) fn map(&mut self, start: u64, end: u64, offset: u64, source: SourceId) {
        let overlapped: Vec<_> = self
            .0
            .range(..end)
            .rev()
            .take_while(|(_, old)| old.end > start)
            .map(|(&at, &old)| (at, old))
            .collect();
        for (at, old) in overlapped {
            self.0.remove(&at);
            if at < start {
                self.0.insert(at, Mapping { end: start, ..old });
            }
            if old.end > end {
                self.0.insert(end, Mapping { offset: old.offset.wrapping_add(end - at), ..old });
            }
        }
        self.0.insert(start, Mapping { end, offset, source });
    }

    pub(crate) fn find(&self, address: u64) -> Option<(SourceId, FileOffset)> {
        let (start, mapping) =
            self.0.range(..=address).next_back().filter(|(_, mapping)| address < mapping.end)?;
        Some((mapping.source, FileOffset(mapping.offset.wrapping_add(address - start))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn only_executable_regions_are_read_and_paths_keep_their_spaces() {
        let maps = b"1000-2000 r--p 00000000 fe:00 5      /opt/my app\n2000-3000 r-xp 00001000 fe:00 5      /opt/my app\n\
                     7000-8000 rwxp 00000000 00:00 0 \n";
        let regions: Vec<_> =
            Region::parse_maps(maps).map(|region| (region.start, region.offset, region.path)).collect();
        assert_eq!(regions, [(0x2000, 0x1000, b"/opt/my app".to_vec()), (0x7000, 0, Vec::new())]);
    }

    proptest! {
        #[test]
        fn the_latest_mapping_of_an_address_wins(
            maps in prop::collection::vec((0..60u64, 1..30u64, 0..1000u64), 1..12),
            address in 0..90u64,
        ) {
            let mut space = AddressSpace::default();
            let mut want = None;
            for (index, &(start, length, offset)) in maps.iter().enumerate() {
                space.map(start, start + length, offset, SourceId(index));
                if (start..start + length).contains(&address) {
                    want = Some((SourceId(index), FileOffset(offset + address - start)));
                }
            }
            prop_assert_eq!(space.find(address), want);
        }
    }
}
