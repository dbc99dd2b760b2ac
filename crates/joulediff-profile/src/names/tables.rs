//! Names for code that is in no file: the kernel's, and what a JIT compiler lists in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::OnceLock;

/// Names by start address, each with its end.
#[derive(Default)]
pub(crate) struct NameTable(BTreeMap<u64, (u64, Box<str>)>);

impl NameTable {
    /// The kernel's functions. Empty where `kptr_restrict` hides their addresses.
    pub(crate) fn kernel() -> &'static Self {
        static TABLE: OnceLock<NameTable> = OnceLock::new();
        TABLE.get_or_init(|| {
            let file = std::fs::File::open("/proc/kallsyms");
            file.map(|file| Self::from_kallsyms(std::io::BufReader::new(file))).unwrap_or_default()
        })
    }

    fn from_kallsyms(text: impl BufRead) -> Self {
        let entry = |line: String| {
            let mut fields = line.split_ascii_whitespace();
            let start = u64::from_str_radix(fields.next()?, 16).ok().filter(|&start| start != 0)?;
            let (kind, name) = (fields.next()?, fields.next()?);
            // `__pfx_` symbols are the padding before functions.
            (["t", "T", "w", "W"].contains(&kind) && !name.starts_with("__pfx_"))
                .then(|| (start, (u64::MAX, name.into())))
        };
        Self(text.lines().map_while(Result::ok).filter_map(entry).collect())
    }

    /// Lines of `START SIZE name`. Addresses get reused, so a later line replaces those that start within it.
    pub(crate) fn from_perf_map(text: impl BufRead) -> Self {
        let mut table = BTreeMap::new();
        for line in text.split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let mut rest = line.trim_start_matches('\u{feff}').trim();
            let mut hex = || {
                let (digits, after) = rest.split_once([' ', '\t'])?;
                rest = after.trim_start();
                u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
            };
            let (Some(start), Some(size)) = (hex(), hex()) else { continue };
            let end = start.saturating_add(size);
            while let Some((&stale, _)) = table.range(start..end).next() {
                table.remove(&stale);
            }
            table.insert(start, (end, rest.into()));
        }
        Self(table)
    }

    pub(crate) fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_perf_map_names_the_latest_code_at_each_address() {
        let text = b"1010 10 old\n0x1000  0x40 JS:*fib app.js:1\r\nnot a line\n2000 8 \xff\n3000 1";
        let table = NameTable::from_perf_map(&text[..]);
        assert_eq!(table.name(0x1018), Some("JS:*fib app.js:1"));
        assert_eq!((table.name(0x1040), table.name(0x3000)), (None, None));
        assert_eq!(table.name(0x2000), Some("\u{fffd}"));
    }

    #[test]
    fn hidden_kernel_addresses_name_nothing() {
        assert_eq!(NameTable::from_kallsyms(&b"0000000000000000 T read\n"[..]).name(0xffff_0010), None);
        let shown = NameTable::from_kallsyms(&b"ffff0000 t nft_do\t[nf_tables]\nffff0008 d data\n"[..]);
        assert_eq!(shown.name(0xffff_0010), Some("nft_do"));
    }
}
