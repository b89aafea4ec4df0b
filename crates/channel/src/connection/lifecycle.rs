//! The state machine of a connection. Its fields are private, so these methods are the only way to
//! change it, and [`Lifecycle::end`] is the only place that allows a clean end.
//!
//! A clean end is earned: the peer sees one only if the owner finished on purpose and every byte
//! before that was sent. Every other end is a reset.
//!
//! | Event | Phase | Life | Input | Output |
//! |---|---|---|---|---|
//! | `connected` | Connecting → Handshaking | | | |
//! | `activated` | Handshaking → Active | | | |
//! | `input_stopped` | | | Open → Ending | |
//! | `input_ended` | | | Ending → Ended | |
//! | `finish_output` | | | | Open → Finishing |
//! | `close` | | Running → Closing | | Open → Finishing |
//! | `reset` | | Running, Closing → Resetting | | Open → Cutting |
//! | `cut_output` | | Running, Closing → Resetting | | Open, Finishing → Cutting |
//! | `output_drained` | | | | Finishing → Finished, Cutting → Cut |
//! | `output_broke` | | | | any → Broken |
//! | `end` | | Closing → Closed, if the output is Finished | | |
//! | `end`, otherwise | | any → Reset | | Open, Finishing, Cutting → Cut |
//!
//! An event changes nothing in a state that the table does not list.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lifecycle {
    phase: Phase,
    life: Life,
    input: Input,
    output: Output,
}

/// How far the connection has been set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Connecting,
    Handshaking,
    Active,
}

/// How far it is from its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Life {
    Running,
    /// Discards its input, sends what is queued, and waits a little for the peer's end.
    Closing,
    /// Discards its input, and sends the replies that are complete before it resets.
    Resetting,
    Closed,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    Open,
    /// No more will come, but the handler has not been told yet.
    Ending,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Open,
    /// Takes no more writes. A clean end follows what is queued.
    Finishing,
    /// The clean end has been sent.
    Finished,
    /// Takes no more writes. No end follows what is queued, since the stream is not whole.
    Cutting,
    /// Nothing more will be sent.
    Cut,
    /// A write has failed.
    Broken,
}

/// Questions.
impl Lifecycle {
    #[inline(always)]
    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    #[inline(always)]
    pub(crate) fn life(&self) -> Life {
        self.life
    }

    #[inline(always)]
    pub(crate) fn input(&self) -> Input {
        self.input
    }

    #[inline(always)]
    pub(crate) fn output(&self) -> Output {
        self.output
    }

    #[inline(always)]
    pub(crate) fn is_active(&self) -> bool {
        self.phase == Phase::Active
    }

    #[inline(always)]
    pub(crate) fn is_running(&self) -> bool {
        self.life == Life::Running
    }

    /// Nothing is left to do but tell the handler and drop the socket.
    #[inline(always)]
    pub(crate) fn is_over(&self) -> bool {
        self.life >= Life::Closed
    }

    /// The output takes no more writes, but has not sent all of the earlier ones.
    pub(crate) fn output_is_ending(&self) -> bool {
        matches!(self.output, Output::Finishing | Output::Cutting)
    }

    /// Nothing more will be written to the socket.
    #[inline(always)]
    pub(crate) fn output_has_ended(&self) -> bool {
        matches!(self.output, Output::Finished | Output::Cut | Output::Broken)
    }
}

/// Events.
impl Lifecycle {
    pub(super) fn new(phase: Phase) -> Self {
        Self { phase, life: Life::Running, input: Input::Open, output: Output::Open }
    }

    pub(super) fn connected(&mut self) {
        debug_assert_eq!(self.phase, Phase::Connecting);
        self.phase = Phase::Handshaking;
    }

    pub(super) fn activated(&mut self) {
        debug_assert!(self.phase == Phase::Handshaking && self.is_running(), "{self:?}");
        self.phase = Phase::Active;
    }

    pub(super) fn input_stopped(&mut self) {
        if self.input == Input::Open {
            self.input = Input::Ending;
        }
        self.check();
    }

    pub(super) fn input_ended(&mut self) {
        debug_assert_eq!(self.input, Input::Ending);
        self.input = Input::Ended;
    }

    pub(super) fn finish_output(&mut self) {
        if self.output == Output::Open {
            self.output = Output::Finishing;
        }
        self.check();
    }

    pub(super) fn close(&mut self) {
        self.life = self.life.max(Life::Closing);
        self.finish_output();
    }

    /// An end of output that the owner has asked for already still goes out: that stream is whole.
    pub(super) fn reset(&mut self) {
        self.life = self.life.max(Life::Resetting);
        if self.output == Output::Open {
            self.output = Output::Cutting;
        }
        self.check();
    }

    /// Something that belongs in the output will never be sent.
    pub(super) fn cut_output(&mut self) {
        if self.output == Output::Finishing {
            self.output = Output::Cutting;
        }
        self.reset();
    }

    pub(super) fn output_drained(&mut self) {
        debug_assert!(self.output_is_ending(), "{self:?}");
        self.output = if self.output == Output::Finishing { Output::Finished } else { Output::Cut };
        self.check();
    }

    pub(super) fn output_broke(&mut self) {
        debug_assert!(!self.is_over(), "{self:?}");
        self.output = Output::Broken;
    }

    pub(super) fn end(&mut self) {
        if self.life == Life::Closing && self.output == Output::Finished {
            self.life = Life::Closed;
        } else if !self.is_over() {
            self.life = Life::Reset;
            if !self.output_has_ended() {
                self.output = Output::Cut;
            }
        }
        self.check();
    }

    fn check(&self) {
        let is_cut = matches!(self.output, Output::Cutting | Output::Cut);
        let ends_in_reset = matches!(self.life, Life::Resetting | Life::Reset);
        debug_assert!(self.is_running() || self.output != Output::Open, "{self:?}");
        debug_assert!(!is_cut || ends_in_reset, "{self:?}");
        debug_assert!(self.life != Life::Closed || self.output == Output::Finished, "{self:?}");
        debug_assert!(!self.is_over() || self.output_has_ended(), "{self:?}");
        debug_assert!(self.phase != Phase::Connecting || self.input == Input::Open, "{self:?}");
    }
}
