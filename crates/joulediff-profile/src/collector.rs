//! Following processes through the kernel's records, and reducing each sample to a stack of addresses.
//!
//! This runs beside the work, so it does only what cannot wait: opening files while they exist, and
//! unwinding, which shrinks a sample from kilobytes to a few bytes.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::Sample;
use crate::elf::Image;
use crate::perf::record::{Body, Record};
use crate::root::Root;
use crate::space::{AddressSpace, FileOffset, Region, SourceId};
use crate::unwind::{Code, Unwinder};

pub(crate) const VDSO: &str = "[vdso]";
const SMALLEST_PAGE: u64 = 4096;

/// Where a stack frame is, before it has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Kernel(u64),
    /// For generated code the offset is the runtime address.
    User(SourceId, FileOffset),
    Unknown,
}

/// Something that was mapped as code.
pub(crate) enum Source {
    File {
        path: PathBuf,
        file: Option<File>,
        image: OnceCell<Option<Box<Image>>>,
    },
    /// The generated code of the process that knows itself by this pid.
    Generated {
        pid: u32,
    },
}

impl Source {
    pub(crate) fn image(&self) -> Option<&Image> {
        match self {
            Self::File { file, image, .. } => {
                image.get_or_init(|| Image::read(file.as_ref()?).map(Box::new)).as_deref()
            }
            Self::Generated { .. } => None,
        }
    }
}

#[derive(Default)]
struct Process {
    space: AddressSpace,
    threads: HashSet<u32>,
    generated: Option<SourceId>,
    /// Where [`fill_hole`] has been tried.
    holes: HashSet<u64>,
}

#[derive(Default)]
pub(crate) struct Collector {
    /// The root of the first process attached to. Its descendants nearly always share it.
    pub(crate) root: Option<Root>,
    pub(crate) sources: Vec<Source>,
    /// Each distinct stack, innermost frame first, with its number.
    pub(crate) stacks: HashMap<Vec<Location>, u32>,
    pub(crate) samples: Vec<Sample>,
    pub(crate) lost: u64,
    pub(crate) cut_short: u64,
    files: HashMap<(Vec<u8>, u64), SourceId>,
    processes: HashMap<u32, Process>,
    unwinder: Unwinder,
}

impl Collector {
    /// Learns what a process has mapped already; the kernel reports only what it maps from now on.
    pub(crate) fn adopt(&mut self, pid: u32, threads: &[u32]) {
        self.root = self.root.take().or_else(|| Root::of_process(pid));
        self.processes.entry(pid).or_default().threads.extend(threads);
        for region in Region::parse_maps(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default()) {
            self.map(pid, region);
        }
    }

    /// Records must come in order of time.
    pub(crate) fn take(&mut self, Record { time_ns, pid, body }: Record) {
        match body {
            Body::Sample { kernel, registers, stack } => {
                let mut frames: Vec<Location> = kernel.into_iter().map(Location::Kernel).collect();
                if let (Some(registers), Some(Process { space, holes, .. })) =
                    (registers, self.processes.get_mut(&pid))
                {
                    let sources = &self.sources;
                    let locate = |address| {
                        let (SourceId(source), offset) = space.find(address)?;
                        let in_file = sources[source]
                            .image()
                            .and_then(|image| Some(Code::File(image, image.address_of(offset)?)));
                        Some(in_file.unwrap_or(Code::Opaque))
                    };
                    let (addresses, is_cut_short) = self.unwinder.walk(registers, &stack, &locate);
                    self.cut_short += u64::from(is_cut_short);
                    let end = registers.sp.wrapping_add(stack.len() as u64);
                    if is_cut_short && end.is_multiple_of(SMALLEST_PAGE) && holes.insert(end) {
                        fill_hole(pid, end);
                    }
                    let found = addresses.into_iter().filter_map(|at| space.find(at));
                    frames.extend(found.map(|(source, offset)| Location::User(source, offset)));
                }
                if frames.is_empty() {
                    frames.push(Location::Unknown);
                }
                let next = self.stacks.len() as u32;
                self.samples.push(Sample { time_ns, stack: *self.stacks.entry(frames).or_insert(next) });
            }
            Body::Map(region) => self.map(pid, region),
            Body::Exec => {
                self.processes.insert(pid, Process { threads: HashSet::from([pid]), ..Process::default() });
            }
            Body::Fork { parent, tid } if parent == pid => {
                self.processes.entry(pid).or_default().threads.insert(tid);
            }
            Body::Fork { parent, tid } => {
                let space =
                    self.processes.get(&parent).map(|parent| parent.space.clone()).unwrap_or_default();
                self.processes
                    .insert(pid, Process { space, threads: HashSet::from([tid]), ..Process::default() });
            }
            Body::Exit { tid } => {
                if self
                    .processes
                    .get_mut(&pid)
                    .is_some_and(|process| process.threads.remove(&tid) && process.threads.is_empty())
                {
                    self.processes.remove(&pid);
                }
            }
            Body::Lost(count) => self.lost += count,
        }
    }

    fn map(&mut self, pid: u32, region: Region) {
        let process = self.processes.entry(pid).or_default();
        let next = SourceId(self.sources.len());
        let (source, offset) = if is_generated(&region.path) {
            let source = *process.generated.get_or_insert_with(|| {
                self.sources.push(Source::Generated { pid: own_pid(pid) });
                next
            });
            (source, region.start)
        } else {
            let source = *self.files.entry((region.path.clone(), region.inode)).or_insert_with(|| {
                let name = region.path.strip_suffix(b" (deleted)").unwrap_or(&region.path);
                let file = open_mapped(pid, &region, self.root.as_ref());
                self.sources.push(Source::File {
                    path: OsStr::from_bytes(name).into(),
                    file,
                    image: OnceCell::new(),
                });
                next
            });
            (source, region.offset)
        };
        process.space.map(region.start, region.end, offset, source);
    }
}

/// The kernel's copy of a stack stops at a page that was never touched, as in a large, mostly unused buffer.
/// Reading there maps the shared page of zeros, which changes nothing for the process and lets later copies pass.
fn fill_hole(pid: u32, address: u64) {
    let _ =
        File::open(format!("/proc/{pid}/mem")).and_then(|memory| memory.read_at(&mut [0; 32 << 10], address));
}

fn is_generated(path: &[u8]) -> bool {
    let anonymous: [&[u8]; 4] = [b"//anon", b"/memfd:", b"/dev/zero", b"/anon_hugepage"];
    path != VDSO.as_bytes()
        && (!path.starts_with(b"/") || anonymous.iter().any(|prefix| path.starts_with(prefix)))
}

/// The very file that is mapped if we may, which takes privilege; else the one now at its path.
fn open_mapped(pid: u32, region: &Region, root: Option<&Root>) -> Option<File> {
    if region.path == VDSO.as_bytes() {
        return own_vdso();
    }
    let path = Path::new(OsStr::from_bytes(&region.path));
    // By now the process may have replaced its program, and have another file at the same addresses.
    let link = format!("/proc/{pid}/map_files/{:x}-{:x}", region.start, region.end);
    let is_same = |target: PathBuf| target.file_name() == path.file_name();
    let exact = fs::read_link(&link).is_ok_and(is_same)
        && fs::metadata(&link).is_ok_and(|metadata| metadata.is_file());
    let exact = exact.then(|| File::open(&link).ok()).flatten();
    exact.or_else(|| Root::of_process(pid)?.open(path)).or_else(|| root?.open(path))
}

/// The kernel maps the same code into every process, so our copy serves.
fn own_vdso() -> Option<File> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let region = Region::parse_maps(&maps).find(|region| region.path == VDSO.as_bytes())?;
    let mut bytes = vec![0; (region.end - region.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, region.start).ok()?;
    let mut file = File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&bytes).ok().map(|()| file)
}

/// The pid as the process sees it, which in a container differs from ours for it.
fn own_pid(pid: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let innermost =
        status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok());
    innermost.unwrap_or(pid)
}
