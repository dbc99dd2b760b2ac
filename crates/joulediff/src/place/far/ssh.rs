//! Starting an agent through the user's own `ssh`, with its configuration, keys and prompts.
//!
//! One connection carries this program over, and then the line to it. The copy loses its name before its first byte
//! arrives, so nothing can be left on that machine. If it cannot run there, an installed joulediff is used.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use joulediff_meter::Timestamp;
use rustix::process::{Pid, Signal, kill_process};

use super::agent;
use super::link::Link;
use super::wire::{Ask, Facts, GREETING, Greeting, RELEASE};
use crate::experiment::Ssh;
use crate::files::{contents, in_memory};
use crate::interrupt::Interrupt;
use crate::machine::Invoker;
use crate::place::container::end_with_us;
use crate::place::{PlaceError, Refusal, ending_of};

const SEND: &str = "joulediff-send";
const UNFIT: &str = "joulediff-unfit";
const KEYS_LOST: &str =
    "Under sudo your ssh-agent is out of reach, unless you give sudo --preserve-env=SSH_AUTH_SOCK.";
/// The agent ends its programs within 6 s, and then its containers.
const LONGEST_FAREWELL: Duration = Duration::from_secs(15);

/// A greeted agent. Dropping this ends it.
pub(crate) struct Connection {
    pub(crate) link: Arc<Link>,
    pub(crate) facts: Facts,
    _carrier: Carrier,
}

/// Closes the link, and waits for the `ssh` that carried it, if there is one.
struct Carrier {
    link: Option<Arc<Link>>,
    ssh: Option<Child>,
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.link.iter().for_each(|link| link.close());
        let Some(ssh) = &mut self.ssh else { return };
        let is_heard = self.link.as_ref().and_then(|link| link.loss()).is_some_and(|loss| !loss.is_silence);
        let mut wait = |time: Duration| {
            let deadline = Timestamp::now().plus(time);
            while matches!(ssh.try_wait(), Ok(None)) && Timestamp::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
            }
            matches!(ssh.try_wait(), Ok(None)).then(|| Pid::from_child(ssh))
        };
        // Asked first, so that it can give the terminal its echo back.
        if let Some(pid) = wait(if is_heard { LONGEST_FAREWELL } else { Duration::ZERO }) {
            let _ = kill_process(pid, Signal::TERM);
            wait(Duration::from_secs(1));
        }
        let _ = (ssh.kill(), ssh.wait());
    }
}

/// All that it takes to reach one machine.
#[derive(Clone)]
pub(crate) struct Dialler {
    pub(crate) name: String,
    pub(crate) greeting: Greeting,
    /// Whose ssh it is, if not ours.
    pub(crate) user: Option<Invoker>,
    pub(crate) interrupt: &'static Interrupt,
}

impl Dialler {
    pub(crate) fn over_ssh(&self, ssh: &Ssh) -> Result<Connection, PlaceError> {
        let program = File::open("/proc/self/exe").map_err(PlaceError::during("read this program"))?;
        let size = program.metadata().map_err(PlaceError::during("read this program"))?.len();
        let errors = in_memory().map_err(PlaceError::during("start ssh"))?;
        let spawn = || {
            let mut command = self.command(ssh);
            command.args(["--", &ssh.destination, &script(size)]);
            end_with_us(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?))
                .spawn()
        };
        let mut child = spawn().map_err(|cause| {
            Refusal::new(
                format!("cannot start ssh: {cause}"),
                "install OpenSSH's client (Debian and Ubuntu: openssh-client)",
            )
        })?;
        let pipes = [child.stdout.take().map(OwnedFd::from), child.stdin.take().map(OwnedFd::from)];
        let [from, to] = pipes.map(|pipe| File::from(pipe.expect("both were asked for")));
        let (carrier, mut is_unfit) = (Carrier { link: None, ssh: Some(child) }, false);
        let connected = self.await_agent(&from, None, |line| match line {
            // On a thread, since a cut link would leave us deaf to signals.
            SEND => drop(
                [program.try_clone(), to.try_clone()].into_iter().collect::<io::Result<Vec<File>>>().map(
                    |ends| std::thread::spawn(move || io::copy(&mut (&ends[0]).take(size), &mut &ends[1])),
                ),
            ),
            other => is_unfit |= other == UNFIT,
        })?;
        let said = contents(&errors).unwrap_or_default();
        match (connected, is_unfit) {
            (true, _) => self.greet(from, to, carrier),
            (false, true) => Err(Refusal::new(
                format!("this build of joulediff does not run on `{}`, and none is installed there{}", self.name, ending_of(&said)),
                "install the same release there. A copy needs the same processor type, a C library as new, and a TMPDIR that allows programs",
            )
            .into()),
            (false, false) => Err(PlaceError::Unreachable {
                destination: ssh.destination.clone(),
                said: said + if self.has_lost_keys() { KEYS_LOST } else { "" },
            }),
        }
    }

    fn has_lost_keys(&self) -> bool {
        self.user.is_some() && std::env::var_os("SSH_AUTH_SOCK").is_none()
    }

    /// For an agent that is starting at the other end of `line`. `None` if it does not, by `deadline`.
    pub(crate) fn over(&self, line: OwnedFd, deadline: Timestamp) -> Result<Option<Connection>, PlaceError> {
        let (from, carrier) = (File::from(line), Carrier { link: None, ssh: None });
        let to = from.try_clone().map_err(PlaceError::during("open a socket"))?;
        self.await_agent(&from, Some(deadline), |_| {})?.then(|| self.greet(from, to, carrier)).transpose()
    }

    /// The host name that `ssh` resolves its destination to.
    pub(super) fn host_name(&self, ssh: &Ssh) -> Option<String> {
        let output =
            self.command(ssh).args(["-G", "--", &ssh.destination]).stderr(Stdio::null()).output().ok()?;
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .find_map(|line| Some(line.strip_prefix("hostname ")?.to_owned()))
    }

    #[allow(unsafe_code)]
    fn command(&self, ssh: &Ssh) -> Command {
        let (mut command, seconds) = (Command::new("ssh"), self.greeting.patience.as_secs().max(1));
        // The first value of an option holds, so the user's go first. A master that we made would outlive us.
        command.args(&ssh.options).args(["-T", "-oControlMaster=no", "-oRemoteCommand=none"]);
        command.args([format!("-oConnectTimeout={seconds}"), format!("-oServerAliveInterval={seconds}")]);
        let mut become_user = self.user.as_ref().map(Invoker::becoming);
        command.envs(self.user.iter().flat_map(Invoker::variables));
        // It stays in the foreground to be able to prompt, and Ctrl-C must leave it for us to end in good order.
        let prepare = move || {
            // SAFETY: ignoring a signal is always sound.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
            become_user.iter_mut().try_for_each(|become_user| become_user())
        };
        // SAFETY: it only makes system calls on values that it already owns, which is allowed after a fork.
        unsafe { command.pre_exec(prepare) };
        command
    }

    /// Reads lines up to the agent's first, and says whether that came. `other` is given each before it.
    fn await_agent(
        &self,
        mut from: &File,
        deadline: Option<Timestamp>,
        mut other: impl FnMut(&str),
    ) -> Result<bool, PlaceError> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while !self.interrupt.wait(&[from.as_fd()], deadline)?.is_empty()
            && matches!(from.read(&mut byte), Ok(1))
        {
            if byte != *b"\n" {
                line.extend((line.len() < 200).then_some(byte[0]));
                continue;
            }
            let text = String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned();
            match text.strip_prefix(GREETING) {
                Some(RELEASE) => return Ok(true),
                Some(release) => {
                    let problem = format!(
                        "the joulediff on `{}` is release {release}, and this is {RELEASE}",
                        self.name
                    );
                    return Err(Refusal::new(problem, "install the same release on both machines").into());
                }
                None => other(&text),
            }
        }
        Ok(false)
    }

    fn greet(&self, from: File, to: File, mut carrier: Carrier) -> Result<Connection, PlaceError> {
        let link = Link::open(self.name.clone(), from, to, self.greeting.patience, self.interrupt);
        carrier.link = Some(Arc::clone(&link));
        let facts = link.ask(Ask::Greet(self.greeting.clone()))?;
        link.synchronise()?;
        Ok(Connection { link, facts, _carrier: carrier })
    }
}

/// One line in single quotes, which every login shell passes on alike. BusyBox's `timeout` lingers, and a file
/// that is open for writing cannot be run, so `cat` does the writing.
fn script(size: u64) -> String {
    let (kind, argument) = (std::env::consts::ARCH, agent::ARGUMENT);
    format!(
        "exec sh -c 'if [ \"$(uname -sm)\" = \"Linux {kind}\" ] && f=$(mktemp) && chmod 700 \"$f\"; then \
         exec 3>\"$f\" 4<\"$f\"; rm \"$f\"; echo; echo {SEND}; timeout 1800 head -c {size} 3>&- | cat >&3; exec 3>&-; \
         /proc/self/fd/4 --version </dev/null >/dev/null && exec /proc/self/fd/4 {argument}; fi; \
         PATH=$PATH:$HOME/.cargo/bin; command -v joulediff >/dev/null && exec joulediff {argument}; echo; echo {UNFIT}'"
    )
}
