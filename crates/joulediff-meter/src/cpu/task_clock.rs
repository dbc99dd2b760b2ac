//! CPU time from an inherited `perf_event` counter (`perf_event_open(2)`).

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::time::Duration;

use perf_event_open_sys::{bindings as perf, perf_event_open};

use super::CpuClock;

/// The CPU time of one thread and of every thread and process that descends from it from now on.
pub struct TaskClock(File);

impl TaskClock {
    /// Starts counting on thread `tid`.
    pub fn attach(tid: u32) -> io::Result<Self> {
        let mut attr = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
            ..Default::default()
        };
        attr.set_inherit(1);
        // Ordinary users must ask for this. It filters samples only: the count still includes kernel time.
        attr.set_exclude_kernel(1);
        // SAFETY: `attr` is initialised and states its own size.
        let fd = unsafe { perf_event_open(&mut attr, tid as i32, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into()) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just returned this descriptor, and nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd) }))
    }
}

impl CpuClock for TaskClock {
    fn name(&self) -> &'static str {
        "task-clock"
    }

    fn read(&mut self) -> io::Result<Duration> {
        let mut count = [0; 8];
        self.0.read_exact(&mut count)?;
        Ok(Duration::from_nanos(u64::from_ne_bytes(count)))
    }
}
