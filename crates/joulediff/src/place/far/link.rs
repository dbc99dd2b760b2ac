//! The runner's end of the line to an agent: questions with answers, keepers' events, and a heartbeat.
//!
//! One thread writes and one reads, so no caller is ever stuck in a pipe. A link that is lost stays lost.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use joulediff_meter::Timestamp;
use serde::de::DeserializeOwned;

use super::clock::Offset;
use super::wire::{self, Ask, Id, Impatient, Told};
use crate::interrupt::Interrupt;
use crate::place::{Event, PlaceError, Refusal};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// After a signal, an answer is awaited for no longer than this.
const HURRIED: Duration = Duration::from_secs(3);
const EXCHANGES_TO_SYNCHRONISE: usize = 8;

type Answer = (Result<serde_json::Value, Refusal>, Vec<u8>);
type Question = ((Id, Ask), Vec<u8>);

pub(crate) struct Link {
    /// The machine, as the user calls it.
    pub(crate) name: String,
    interrupt: &'static Interrupt,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once the link is lost.
    outbox: Option<Sender<Question>>,
    lost: Option<Loss>,
    last_id: Id,
    /// When each question was asked, and who waits for its answer.
    waiting: HashMap<Id, (Timestamp, Option<Sender<Answer>>)>,
    /// Where each task's events go, and whether its own CPU time is what is billed.
    lines: HashMap<Id, (UnixStream, bool)>,
    /// Tasks whose keepers went before anyone listened.
    gone: HashSet<Id>,
    offset: Offset,
}

#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub(super) at: Timestamp,
    pub(super) is_silence: bool,
}

impl Link {
    pub(super) fn open(
        name: String,
        from: File,
        to: File,
        patience: Duration,
        interrupt: &'static Interrupt,
    ) -> Arc<Self> {
        let (outbox, questions) = channel();
        let state = Mutex::new(State { outbox: Some(outbox), ..State::default() });
        let link = Arc::new(Self { name, interrupt, state });
        let (writer, reader) = (Arc::clone(&link), Arc::clone(&link));
        std::thread::spawn(move || writer.write(to, &questions, HEARTBEAT.min(patience / 4)));
        std::thread::spawn(move || reader.read(from, patience));
        link
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, ask: Ask) -> Result<T, PlaceError> {
        Ok(self.exchange(ask, Vec::new())?.1)
    }

    /// Gives the question's number, and the answer with its bytes.
    pub(super) fn exchange<T: DeserializeOwned>(
        &self,
        ask: Ask,
        bytes: Vec<u8>,
    ) -> Result<(Id, T, Vec<u8>), PlaceError> {
        let (answer, answered) = channel();
        let id = self.post(ask, bytes, Some(answer))?;
        let mut hurried = None;
        loop {
            match answered.recv_timeout(Duration::from_millis(100)) {
                Ok((value, bytes)) => {
                    let on_it = |it: Refusal| Refusal {
                        problem: format!("on `{}`, {}", self.name, it.problem),
                        ..it
                    };
                    let value = serde_json::from_value(value.map_err(on_it)?);
                    return value.map(|value| (id, value, bytes)).map_err(|_| self.lost());
                }
                Err(RecvTimeoutError::Disconnected) => return Err(self.lost()),
                Err(RecvTimeoutError::Timeout) if self.interrupt.is_pending() => {
                    if Timestamp::now().since(*hurried.get_or_insert_with(Timestamp::now)) > HURRIED {
                        self.close();
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// Without waiting for the answer.
    pub(super) fn tell(&self, ask: Ask) -> Result<(), PlaceError> {
        self.post(ask, Vec::new(), None).map(drop)
    }

    fn post(&self, ask: Ask, bytes: Vec<u8>, answer: Option<Sender<Answer>>) -> Result<Id, PlaceError> {
        let mut state = self.lock();
        state.last_id += 1;
        let (id, asked) = (state.last_id, Timestamp::now());
        state
            .outbox
            .as_ref()
            .and_then(|outbox| outbox.send(((id, ask), bytes)).ok())
            .ok_or_else(|| self.lost())?;
        state.waiting.insert(id, (asked, answer));
        Ok(id)
    }

    /// Measures the clocks' offset afresh.
    pub(super) fn synchronise(&self) -> Result<Offset, PlaceError> {
        (0..EXCHANGES_TO_SYNCHRONISE).try_for_each(|_| self.ask(Ask::Ping)).map(|()| self.offset())
    }

    pub(crate) fn offset(&self) -> Offset {
        self.lock().offset
    }

    /// The line on which a task's events will come. It closes if the link is lost.
    pub(super) fn listen(&self, task: Id, bills_itself: bool) -> std::io::Result<UnixStream> {
        let ((ours, theirs), mut state) = (UnixStream::pair()?, self.lock());
        if state.lost.is_none() && !state.gone.remove(&task) {
            state.lines.insert(task, (ours, bills_itself));
        }
        Ok(theirs)
    }

    pub(super) fn loss(&self) -> Option<Loss> {
        self.lock().lost
    }

    /// Gives up a long transfer, and with it the link, if a signal has come.
    pub(super) fn heed_signals(&self) {
        if self.interrupt.is_pending() {
            self.close();
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.loss().is_some()
    }

    /// The agent then ends all that it started.
    pub(super) fn close(&self) {
        self.lose(false);
    }

    fn lose(&self, is_silence: bool) {
        let mut state = self.lock();
        let lost = state.lost.or(Some(Loss { at: Timestamp::now(), is_silence }));
        *state = State { lost, offset: state.offset, ..State::default() };
    }

    fn lost(&self) -> PlaceError {
        PlaceError::LinkLost(self.name.clone())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, mut to: File, questions: &Receiver<Question>, heartbeat: Duration) {
        loop {
            match questions.recv_timeout(heartbeat) {
                Ok((question, bytes)) if wire::send(&mut to, &question, &bytes).is_ok() => {}
                Err(RecvTimeoutError::Timeout) => _ = self.tell(Ask::Ping),
                _ => return self.close(),
            }
        }
    }

    fn read(&self, from: File, patience: Duration) {
        let mut from = Impatient::buffered(from, patience);
        loop {
            let (told, bytes) = match wire::receive(&mut from) {
                Ok(frame) => frame,
                Err(cause) => return self.lose(cause.kind() == std::io::ErrorKind::TimedOut),
            };
            let (now, mut state) = (Timestamp::now(), self.lock());
            match told {
                Told::Answer { to, at_ns, value } => {
                    let Some((asked, answer)) = state.waiting.remove(&to) else { continue };
                    state.offset.learn(asked, at_ns, now);
                    let _ = answer.map(|answer| answer.send((value, bytes)));
                }
                Told::Event(task) => match (Event::read(&bytes[..]), state.lines.get(&task)) {
                    (Ok(event), Some((line, bills_itself))) => {
                        let ours = |at: Timestamp| state.offset.ours(at.0).min(now);
                        let event = match event {
                            Event::Started(at) => Event::Started(ours(at)),
                            Event::Exited(at, exit) => Event::Exited(ours(at), exit),
                            Event::Drained(at, cpu) => {
                                Event::Drained(ours(at), if *bills_itself { cpu } else { Duration::ZERO })
                            }
                            other => other,
                        };
                        let _ = (&*line).write_all(&event.encode());
                    }
                    (_, None) => _ = state.gone.insert(task),
                    _ => _ = state.lines.remove(&task),
                },
                Told::Alive => {}
            }
        }
    }
}
