//! Keeps replies in order when some are worked out elsewhere, and makes a close or a change of
//! pipeline wait for them.

use std::any::Any;
use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use channel::Context;

use crate::FrameError;

pub(crate) const DEFAULT_MAX_JOBS: usize = 64;
/// The input also pauses when this much waits behind unfinished jobs.
const MAX_HELD: usize = 64 * 1024;

/// Public only because [`Stack`](crate::Stack) mentions it.
#[allow(missing_debug_implementations)]
pub struct Replies {
    jobs: VecDeque<Job>,
    /// Tells these jobs from those of an earlier pipeline on the channel. Drawn with the first.
    line: Option<NonZeroU64>,
    /// How many jobs have left the front of `jobs`.
    finished: u64,
    max_jobs: usize,
    held: usize,
    /// `held` has been over its limit, and the handler has not been told of room since.
    was_full: bool,
    /// The front job's own reply is being written, so it goes straight out.
    is_replying: bool,
    /// What is to happen to the channel after the jobs. No more is decoded meanwhile.
    endings: Vec<Ending>,
    holds_input: bool,
}

struct Job {
    reply: Option<Answer>,
    /// What was written after this job was started, and before the next was.
    behind: Vec<u8>,
}

pub(crate) struct Ending {
    pub(crate) act: Box<dyn FnOnce(&mut Context<'_>) + Send>,
    pub(crate) refuses_unread: bool,
}

/// A job's place in its pipeline's line.
pub(crate) struct Ticket {
    line: Option<NonZeroU64>,
    number: u64,
}

/// The event that a job sends back to its channel.
pub(crate) struct Finished {
    pub(crate) ticket: Ticket,
    pub(crate) reply: Answer,
}

/// A job's reply, for the layer that started the job. Public for the same reason as [`Replies`].
#[allow(missing_debug_implementations)]
pub struct Answer {
    /// How many stages lie below that layer.
    pub(crate) depth: usize,
    pub(crate) reply: Box<dyn Any + Send>,
}

impl Replies {
    pub(crate) fn new(max_jobs: usize) -> Self {
        Self {
            jobs: VecDeque::new(),
            line: None,
            finished: 0,
            max_jobs,
            held: 0,
            was_full: false,
            is_replying: false,
            endings: Vec::new(),
            holds_input: false,
        }
    }

    /// Whether a write has nothing to wait for.
    #[inline(always)]
    pub(crate) fn is_direct(&self) -> bool {
        self.is_replying || self.jobs.is_empty() && self.endings.is_empty()
    }

    #[inline(always)]
    pub(crate) fn write<E>(
        &mut self,
        cx: &mut Context<'_>,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.is_direct() {
            return cx.write_with(encode);
        }
        let mut bytes = Vec::new();
        encode(&mut bytes)?;
        self.hold(cx, bytes);
        Ok(())
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.is_replying || self.held <= MAX_HELD
    }

    /// True once, each time that the room has come back.
    #[inline]
    pub(crate) fn take_new_room(&mut self) -> bool {
        self.was_full && self.has_room() && std::mem::take(&mut self.was_full)
    }

    /// Takes a place in the line.
    pub(crate) fn add_job(&mut self, cx: &mut Context<'_>) -> Ticket {
        static LINES: AtomicU64 = AtomicU64::new(1);
        self.line = self.line.or_else(|| NonZeroU64::new(LINES.fetch_add(1, Ordering::Relaxed)));
        self.jobs.push_back(Job { reply: None, behind: Vec::new() });
        self.regulate(cx);
        Ticket { line: self.line, number: self.finished + self.jobs.len() as u64 - 1 }
    }

    pub(crate) fn record(&mut self, Finished { ticket, reply }: Finished) {
        let at = ticket.number.checked_sub(self.finished).filter(|_| ticket.line == self.line);
        if let Some(job) = at.and_then(|at| self.jobs.get_mut(at as usize)) {
            job.reply = Some(reply);
        }
    }

    pub(crate) fn begin_front(&mut self) -> Option<Answer> {
        let reply = self.jobs.front_mut()?.reply.take()?;
        self.is_replying = true;
        Some(reply)
    }

    pub(crate) fn end_front(&mut self, cx: &mut Context<'_>) {
        let behind = self.jobs.pop_front().map(|job| job.behind).unwrap_or_default();
        (self.is_replying, self.finished, self.held) =
            (false, self.finished + 1, self.held - behind.len());
        cx.write_shared(behind.into());
    }

    /// From a job's reply, a close comes at that reply's place in the line: now. Any other ending
    /// waits, and so must what the reply does after it.
    pub(crate) fn end_with(&mut self, cx: &mut Context<'_>, ending: Ending, is_close: bool) {
        if self.is_replying && is_close {
            (ending.act)(cx);
        } else {
            self.is_replying = false;
            self.endings.push(ending);
        }
    }

    #[inline]
    pub(crate) fn is_ending(&self) -> bool {
        !self.endings.is_empty()
    }

    /// Follows each call of the handler.
    #[inline]
    pub(crate) fn settle(&mut self, cx: &mut Context<'_>, unread: usize) {
        if !self.endings.is_empty() || self.holds_input {
            self.regulate(cx);
            self.act(cx, unread);
        }
    }

    fn act(&mut self, cx: &mut Context<'_>, unread: usize) {
        if self.jobs.is_empty() {
            let endings = std::mem::take(&mut self.endings);
            self.held = 0;
            self.regulate(cx);
            for ending in endings {
                if ending.refuses_unread && unread > 0 {
                    cx.fail(FrameError::BytesBeforeHandshake)
                } else {
                    (ending.act)(cx)
                }
            }
        }
    }

    fn hold(&mut self, cx: &mut Context<'_>, bytes: Vec<u8>) {
        self.held += bytes.len();
        self.was_full |= self.held > MAX_HELD;
        match self.jobs.back_mut() {
            Some(job) if self.endings.is_empty() => {
                job.behind.extend_from_slice(&bytes);
                self.regulate(cx);
            }
            // Written after a close or a new stage was asked for, so it must come after that too.
            _ => self.endings.push(Ending {
                act: Box::new(|cx| cx.write_shared(bytes.into())),
                refuses_unread: false,
            }),
        }
    }

    fn regulate(&mut self, cx: &mut Context<'_>) {
        self.holds_input =
            self.is_ending() || self.jobs.len() >= self.max_jobs || self.held > MAX_HELD;
        cx.hold_input(self.holds_input);
    }
}
