//! The machines other than this one that a program can run on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Far {
    Ssh(Ssh),
    /// Booted anew for each run.
    Qemu(Box<Guest>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Ssh {
    /// As `ssh` takes it.
    pub(crate) destination: String,
    /// Where its services are reached, if not at the host name that `ssh` dials.
    pub(crate) address: Option<String>,
    pub(crate) options: Vec<String>,
}

/// A virtual machine. It has a kernel, an image, or both.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Guest {
    pub(crate) kernel: Option<String>,
    pub(crate) modules: Option<String>,
    pub(crate) image: Option<String>,
    pub(crate) initrd: Option<String>,
    pub(crate) append: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) ssh_options: Vec<String>,
    pub(crate) cpus: Option<usize>,
    pub(crate) memory_mib: u64,
    pub(crate) accelerator: Option<Accelerator>,
    /// A shell command, for after the boot and before the run.
    pub(crate) prepare: Option<String>,
    pub(crate) options: Vec<String>,
    #[serde(skip)]
    pub(crate) boot_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Accelerator {
    Kvm,
    Emulation,
}

impl Ssh {
    /// Whether `ssh` would take this for a destination, and not for an option or a command.
    pub(crate) fn is_destination(text: &str) -> bool {
        !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_whitespace)
    }
}

impl Guest {
    /// What it boots, as the user wrote it.
    pub(crate) fn name(&self) -> &str {
        self.image.as_ref().or(self.kernel.as_ref()).map_or("", String::as_str)
    }

    /// Every text in which a folder's placeholder may stand.
    pub(super) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { kernel, modules, image, initrd, ssh_options, options, .. } = self;
        [kernel, modules, image, initrd].into_iter().flatten().chain(ssh_options).chain(options)
    }
}
