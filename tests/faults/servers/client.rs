//! A client of the server, and what must be true of what it has seen.

use std::sync::{Arc, Mutex};

use nio_loop::prelude::*;

use super::requests::{Fate, Requests};
use crate::peer::Ending;

pub(super) struct Client {
    pub(super) channel: Channel,
    seen: Arc<Mutex<Seen>>,
    /// It reads nothing until the server has stopped.
    pub(super) is_slow: bool,
    sent: Vec<u8>,
    /// How many of the requests are known to have reached the server before it began to stop.
    delivered: usize,
}

#[derive(Default)]
struct Seen {
    bytes: Vec<u8>,
    ending: Option<Ending>,
    /// Its own write failed, since the server had closed cleanly and gone.
    wrote_too_late: bool,
}

struct Reader(Arc<Mutex<Seen>>);

impl ChannelHandler for Reader {
    fn on_read(&mut self, _: &mut Context<'_>, bytes: &[u8]) {
        self.0.lock().unwrap().bytes.extend_from_slice(bytes);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, _: &[u8]) {
        self.0.lock().unwrap().ending = Some(Ending::Clean);
        cx.close();
    }

    fn on_inactive(&mut self, _: &mut Context<'_>, reason: &CloseReason) {
        let mut seen = self.0.lock().unwrap();
        seen.ending.get_or_insert(Ending::Reset);
        let cause = reason.error().and_then(ChannelError::io_kind);
        seen.wrote_too_late = cause == Some(std::io::ErrorKind::BrokenPipe);
    }
}

impl Client {
    /// `run` must run `event_loop`.
    pub(super) fn connect(
        event_loop: &DefaultEventLoop,
        server: &Server,
        is_slow: bool,
        run: impl FnOnce(),
    ) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let for_reader = seen.clone();
        let mut bootstrap = Bootstrap::new(event_loop).handler(move || Reader(for_reader.clone()));
        if is_slow {
            bootstrap = bootstrap.start_paused();
        }
        let connecting = bootstrap.connect(server.local_addr());
        run();
        let channel = connecting.result().expect("the connect is stuck").unwrap();
        Self { channel, seen, is_slow, sent: Vec::new(), delivered: 0 }
    }

    pub(super) fn send(&mut self, id: u8) {
        if self.channel.write([id]).is_ok() {
            self.sent.push(id);
        }
    }

    pub(super) fn note_all_delivered(&mut self) {
        self.delivered = self.sent.len();
    }

    pub(super) fn received(&self) -> usize {
        self.seen.lock().unwrap().bytes.len()
    }

    /// If the server `has_finished`, it says that it cut no channel.
    pub(super) fn judge(&self, requests: &Requests, has_finished: bool) {
        let Seen { bytes, ending, wrote_too_late } = &*self.seen.lock().unwrap();
        assert!(ending.is_some(), "a client saw no end");

        // `owed` covers the requests that were in progress, up to the first that fails.
        let (mut answers, mut owed, mut has_failed) = (Vec::new(), 0, false);
        for (index, id) in self.sent.iter().enumerate() {
            let request = requests.get(*id);
            let is_in_progress = request.has_started || index < self.delivered;
            answers.extend_from_slice(request.answer);
            if request.fate != Fate::Answered {
                has_failed = is_in_progress;
                break;
            }
            if is_in_progress {
                owed = answers.len();
            }
        }

        assert!(answers.starts_with(bytes), "a client got the wrong answers");
        if *ending == Some(Ending::Clean) {
            assert!(!has_failed, "a failed answer looks whole");
            assert_eq!(bytes.len(), owed, "a clean end, with a request left unanswered");
        }
        // A slow client may lose what it has not read, if its own write meets the reset.
        if has_finished && !(has_failed && self.is_slow) {
            assert!(bytes.len() >= owed, "the server finished, and left a request unanswered");
        }
        if has_finished && !has_failed && !wrote_too_late {
            assert_eq!(*ending, Some(Ending::Clean), "the server finished, and reset a client");
        }
    }
}
