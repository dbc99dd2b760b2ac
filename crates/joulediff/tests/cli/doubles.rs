//! A bench for meters: a host's file tree under `host`, and devices that misbehave as the file `mode` says.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::Value;

use crate::support::*;

pub const CPUS: &str = "host/sys/devices/system/cpu";
pub const PASSWORD: &str = "p&ss w0rd";

pub struct Bench {
    pub sandbox: Sandbox,
    pub variables: Vec<(&'static str, String)>,
    device: Option<Child>,
}

/// A CPU that the tests may pin to.
pub fn first_cpu() -> usize {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..512).find(|&cpu| allowed.is_set(cpu)).unwrap()
}

#[track_caller]
pub fn assert_watts(got: f64, want: f64) {
    assert_within(got, want, 0.01);
}

impl Bench {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.sh("mkdir -p host/sys; touch mode epoch");
        Self { sandbox, variables: Vec::new(), device: None }
    }

    /// With `programs/drivers.c` in place of the kernel's drivers.
    pub fn with_drivers() -> Self {
        let mut bench = Self::new();
        bench.sandbox.build("cc", "drivers.c", "drivers.so", "-shared -fPIC -U_FORTIFY_SOURCE");
        bench.variables.push(("LD_PRELOAD", bench.sandbox.path("drivers.so").display().to_string()));
        bench
    }

    /// `files` are words like `name=value`.
    pub fn put(&self, folder: &str, files: &str) {
        for file in shell_words::split(files).unwrap() {
            let (name, value) = file.split_once('=').unwrap();
            self.sandbox.write(&format!("{folder}/{name}"), format!("{value}\n"));
        }
    }

    /// Two cores of two threads each, on two packages or dies. The first has [`first_cpu`] and the CPU 512 above it.
    pub fn processor(&self, identity: &str, second: &str) {
        self.put(CPUS, &format!("modalias=cpu:type:x86,{identity}:feature:,0000"));
        for (first, place) in [(first_cpu(), "physical_package_id=0 die_id=0"), (2048, second)] {
            for cpu in [first, first + 512] {
                let siblings = format!("thread_siblings_list={first},{} {place}", first + 512);
                self.put(&format!("{CPUS}/cpu{cpu}/topology"), &siblings);
                self.put(&format!("{CPUS}/cpu{cpu}"), "online=1");
                self.put(&format!("host/dev/cpu/{cpu}"), "msr=");
            }
        }
    }

    /// A file that is worked out at each read, as the kernel's are, from the seconds that its device has lived.
    pub fn live(&self, file: &str, value: impl Fn(f64) -> String + Send + 'static) {
        let (path, mode, began) = (self.sandbox.path(file), self.sandbox.path("mode"), SystemTime::now());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        thread::spawn(move || -> Option<()> {
            let mut seconds = 0.0;
            loop {
                // Each reader gets a pipe of its own.
                let mut reader = fs::File::options().write(true).open(&path).ok()?;
                mkfifoat(CWD, path.with_extension("next"), Mode::RWXU).ok()?;
                fs::rename(path.with_extension("next"), &path).ok()?;
                while fs::read_to_string(&mode).ok()? == "slow\n" {
                    thread::sleep(Duration::from_millis(5));
                }
                let mode = fs::read_to_string(&mode).ok()?;
                seconds = match mode.trim() {
                    "frozen" => seconds,
                    "reset" => 0.0,
                    _ => began.elapsed().ok()?.as_secs_f64(),
                };
                let _ = reader
                    .write_all(if mode == "garbled\n" { "#!".into() } else { value(seconds) }.as_bytes());
            }
        });
    }

    /// Starts one of `programs/devices.py`, and gives its address.
    pub fn plug_in(&mut self, kind: &str) -> String {
        let mut command = Command::new("python3");
        command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/devices.py"), kind]);
        command.current_dir(self.sandbox.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let device = self.device.insert(command.stderr(Stdio::null()).spawn().unwrap());
        BufReader::new(device.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }

    /// `arguments` start with the subcommand.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(&arguments.replacen(' ', " --sysfs host/sys ", 1));
        command.envs(self.variables.clone());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let ran = self.run(&arguments.replacen(' ', " --json ", 1));
        assert_eq!(ran.code, Some(0), "{arguments}: {}", ran.stderr);
        ran.json()
    }

    /// One experiment on `meter` and a sound one beside it. Each fault strikes in the middle of a run of its own: a
    /// mode, perhaps with seconds to last, and words from the reason that it must be given.
    pub fn trial(&self, meter: &str, known: f64, faults: &[(&str, &str)]) -> Value {
        for (run, (fault, _)) in (2..).zip(faults) {
            let (mode, seconds) = fault.split_once(' ').unwrap_or((fault, "0.6"));
            let strike =
                if mode == "gone" { "mv host/sys/class away".into() } else { format!("echo {mode} > mode") };
            self.sandbox.write(&format!("fault-{run}"), format!("{strike}; sleep {seconds}"));
        }
        self.sandbox.write("work", "echo >> runs; sleep 0.6; cat fault-$(wc -l < runs) | sh");
        self.sandbox.write("mend", ": > mode; mv away host/sys/class; sleep 0.1; touch epoch");
        let rounds = faults.len() + 4;
        let document = self.json(&format!(
            "compare 'sh work' --prepare 'sh mend' --warmup 0 --rounds {rounds} --idle 0 --out r.db \
             --meter {} --meter 'watts,name=other,every=50ms:echo 40'",
            shell_words::quote(meter)
        ));

        let reasons: Vec<Option<String>> =
            self.sandbox.query("r.db", "SELECT fault FROM readings WHERE channel = 0 ORDER BY run");
        assert_eq!((reasons.len(), &reasons[0], &reasons[rounds - 1]), (rounds, &None, &None), "{reasons:?}");
        for ((fault, want), got) in faults.iter().zip(&reasons[1..]) {
            assert!(got.as_ref().is_some_and(|got| got.contains(want)), "{fault}: {reasons:?}");
        }
        assert_eq!(document["variants"][0]["runs"], reasons.iter().filter(|it| it.is_none()).count());
        assert_eq!(codes(&document).contains(&"run-invalid"), !faults.is_empty());
        assert_watts(watts(&document), known);
        let other = self.sandbox.json("report r.db --channel other/total");
        assert_eq!(other["variants"][0]["runs"], rounds);
        assert_has(&warning(&other, "channel-fault"), &[faults[0].1]);
        assert_near(&watts(&other).round().into(), 40.0);
        let stored = String::from_utf8_lossy(&fs::read(self.sandbox.path("r.db")).unwrap()).into_owned();
        assert!(![stored, document.to_string()].concat().contains("w0rd"));
        document
    }

    pub fn watts_on(&self, channel: &str) -> f64 {
        watts(&self.sandbox.json(&format!("report r.db --channel '{channel}'")))
    }
}

pub fn watts(document: &Value) -> f64 {
    number(&document["variants"][0]["power_w"])
}

impl Drop for Bench {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        self.device.take().map(|mut device| device.wait());
    }
}
