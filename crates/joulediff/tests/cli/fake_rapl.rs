//! A powercap tree, laid out as the kernel's is, whose counters advance at known powers.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Intel's usual unit, in which the real counters step.
const TICK_NJ: u64 = 61_035;

/// Directory, `name`, watts, range in joules, and the counter's first value in joules.
pub type Zone = (&'static str, &'static str, f64, u64, f64);

pub struct FakeRapl {
    root: tempfile::TempDir,
    running: Arc<AtomicBool>,
    counting: Option<JoinHandle<()>>,
}

impl FakeRapl {
    pub fn new(zones: &[Zone]) -> Self {
        // In memory, so that a busy disk cannot hold up the counters.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let class = root.path().join("class/powercap");
        fs::create_dir_all(&class).unwrap();
        let mut counters = Vec::new();
        for &(id, name, watts, range, first) in zones {
            let mut directory = root.path().join("devices/virtual/powercap");
            directory.extend(id.match_indices(':').map(|(at, _)| &id[..at]).chain([id]));
            fs::create_dir_all(&directory).unwrap();
            symlink(&directory, class.join(id)).unwrap();
            let ticks = range * 1_000_000_000 / TICK_NJ;
            fs::write(directory.join("name"), format!("{name}\n")).unwrap();
            fs::write(directory.join("max_energy_range_uj"), format!("{}\n", (ticks - 1) * TICK_NJ / 1000))
                .unwrap();
            counters.push((directory, watts, ticks, first));
        }
        let began = Instant::now();
        let update = move || {
            let elapsed = began.elapsed().as_secs_f64();
            for (directory, watts, ticks, first) in &counters {
                let raw = ((first + watts * elapsed) * 1e9) as u64 / TICK_NJ % ticks;
                fs::write(directory.join("next"), format!("{}\n", raw * TICK_NJ / 1000)).unwrap();
            }
            counters.iter().for_each(|(it, ..)| fs::rename(it.join("next"), it.join("energy_uj")).unwrap());
        };
        update();
        let running = Arc::new(AtomicBool::new(true));
        let still_running = Arc::clone(&running);
        let counting = thread::spawn(move || {
            // Hardware does not wait for a CPU. Only root can come close to that.
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -20);
            while still_running.load(Ordering::Relaxed) {
                update();
                thread::sleep(Duration::from_millis(2));
            }
        });
        Self { root, running, counting: Some(counting) }
    }

    pub fn flag(&self) -> String {
        format!("--sysfs '{}'", self.root.path().display())
    }

    pub fn root(&self) -> &std::path::Path {
        self.root.path()
    }

    pub fn counter(&self, id: &str) -> PathBuf {
        self.root.path().join("class/powercap").join(id).join("energy_uj")
    }

    pub fn freeze(&mut self) {
        self.running.store(false, Ordering::Relaxed);
        self.counting.take().map(JoinHandle::join);
    }
}

impl Drop for FakeRapl {
    fn drop(&mut self) {
        self.freeze();
    }
}
