//! Moves bytes through a channel's stages, in both directions.

use std::mem;
use std::time::Duration;

use super::lifecycle::{Input, Output};
use super::waiting::{Purpose, Waiting, Work};
use super::{Event, Machine, State};
use crate::pool::Pool;
use crate::queue::{self, ByteQueue, Slot};
use crate::{BoxError, ByteStage, ChannelError, CloseReason, Flow};

/// Stages run only this far ahead of the socket, so a large write is not held twice.
const ENCODE_AHEAD: usize = 128 * 1024;

pub(crate) struct Layer {
    pub(crate) stage: Box<dyn ByteStage>,
    /// What waits to pass down through this stage.
    queue: Slot,
    /// It will put out nothing more.
    has_ended: bool,
}

impl Layer {
    pub(super) fn new(stage: Box<dyn ByteStage>) -> Self {
        Self { stage, queue: None, has_ended: false }
    }

    pub(super) fn queued(&self) -> usize {
        if self.has_ended { 0 } else { queue::cost(&self.queue) + self.stage.held() }
    }

    /// Encodes into `below`. If `is_last`, nothing more will come from above; the stage signs off
    /// only if the stream `is_whole`.
    fn encode(
        &mut self,
        below: &mut Slot,
        is_last: bool,
        is_whole: bool,
        pool: &Pool,
    ) -> Result<(), BoxError> {
        let (plain, below) = (pool.fill(&mut self.queue), pool.fill(below));
        while below.len() < ENCODE_AHEAD {
            let next = &plain.front()[..plain.front().len().min(ENCODE_AHEAD)];
            let taken = self.stage.outbound(next, below.back())?;
            plain.consume(taken);
            if taken == 0 || plain.len() == 0 && self.stage.held() == 0 {
                break;
            }
        }
        if is_last
            && plain.len() == 0
            && (self.stage.held() == 0 || self.stage.handshake().is_none())
        {
            if is_whole {
                self.stage.finish(below.back());
            }
            self.has_ended = true;
        }
        if self.has_ended || self.stage.held() == 0 {
            std::iter::from_fn(|| plain.pop_passed_mark()).for_each(|mark| below.push_mark(mark));
        }
        pool.reclaim(&mut self.queue);
        Ok(())
    }
}

impl Machine<'_> {
    pub(crate) fn add_stage(&mut self, stage: Box<dyn ByteStage>) {
        self.take_mail();
        if self.is_behind_place() {
            let add = Event::run(|cx| cx.machine.push_stage(stage));
            self.hold_place_before_mail(Purpose::Switch, Work::Ready(add));
        } else {
            self.push_stage(stage);
        }
    }

    fn push_stage(&mut self, stage: Box<dyn ByteStage>) {
        let mut layers = mem::take(&mut self.state.layers).into_vec();
        layers.push(Layer::new(stage));
        self.state.layers = layers.into();
        // During `on_read` the tail is away, and is dealt with when that returns.
        if let Some(tail) = self.state.tail.take() {
            let newest = self.state.layers.len() - 1;
            self.state.tail = self.state.decode(tail.front(), newest, &self.home.hub.pool);
            self.home.hub.pool.reclaim(&mut self.state.tail);
            self.state.reoffer = true;
        }
    }

    /// Moves output down through the stages, towards the socket.
    #[inline]
    pub(super) fn encode(&mut self) {
        if self.state.layers.is_empty() {
            return;
        }
        if self.state.top_queue().as_ref().is_some_and(|plain| plain.len() > 0) {
            self.state.is_unanswered = false;
        }
        let mut is_last = self.state.lifecycle.output_is_ending()
            && !self.state.waiting().is_some_and(Waiting::has_output);
        for index in (0..self.state.layers.len()).rev() {
            let (lower, [layer, ..]) = self.state.layers.split_at_mut(index) else { return };
            if !layer.has_ended && !self.state.lifecycle.output_has_ended() {
                let is_whole = self.state.lifecycle.output() == Output::Finishing;
                // A channel that goes on reading needs its handshake, so the end waits for that.
                is_last &= !self.state.lifecycle.is_running() || layer.stage.handshake().is_none();
                let below = lower.last_mut().map_or(&mut self.state.wire, |lower| &mut lower.queue);
                if let Err(error) = layer.encode(below, is_last, is_whole, &self.home.hub.pool) {
                    self.fail_stage(index, ChannelError::other(error));
                }
            }
            is_last = self.state.layers[index].has_ended;
        }
    }

    /// The input has failed. Output that waits for a handshake would now wait for ever; other
    /// output can still go.
    pub(super) fn let_stages_say_why(&mut self, error: &ChannelError) {
        let is_unready = |layer: &Layer| !layer.has_ended && layer.stage.handshake().is_some();
        if let Some(unready) = self.state.layers.iter().position(is_unready) {
            self.fail_stage(unready, error.clone());
        }
    }

    /// Gives up on the output of a stage and those above it, after its last words.
    fn fail_stage(&mut self, failed: usize, error: ChannelError) {
        self.reset(CloseReason::Failed(error.clone()));
        self.state.lifecycle.cut_output();
        self.discard_waiting();
        let (lower, upper) = self.state.layers.split_at_mut(failed);
        let below = lower.last_mut().map_or(&mut self.state.wire, |lower| &mut lower.queue);
        let below = self.home.hub.pool.fill(below);
        let before = below.len();
        if !upper[0].has_ended {
            let _ = upper[0].stage.outbound(&[], below.back());
        }
        let has_sent_alert = below.len() > before;
        for layer in upper {
            layer.has_ended = true;
            if let Some(queue) = layer.queue.take() {
                queue.fail(&error);
            }
        }
        self.state.extras().has_sent_alert |= has_sent_alert;
    }
}

impl State {
    /// The queue that writes go to.
    #[inline]
    pub(super) fn top_queue(&mut self) -> &mut Slot {
        self.layers.last_mut().map_or(&mut self.wire, |layer| &mut layer.queue)
    }

    pub(super) fn queues(&mut self) -> impl Iterator<Item = &mut ByteQueue> {
        let above = self.layers.iter_mut().map(|layer| &mut layer.queue);
        std::iter::once(&mut self.wire).chain(above).filter_map(Option::as_deref_mut)
    }

    /// How long the handshake that is going on may take, if one is.
    #[inline]
    pub(super) fn handshake(&self) -> Option<Duration> {
        let live = self.layers.iter().filter(|layer| !layer.has_ended);
        live.filter_map(|layer| layer.stage.handshake()).min()
    }

    /// Whether a stage has ended in the middle of its handshake, and so cannot make sense of input.
    pub(super) fn has_left_handshake(&self) -> bool {
        self.layers.iter().any(|layer| layer.has_ended && layer.stage.handshake().is_some())
    }

    pub(super) fn stages_have_finished(&self) -> bool {
        self.layers.iter().all(|layer| layer.has_ended)
    }

    /// Drops all the output, and fails its promises.
    pub(super) fn fail_queues(&mut self, error: &ChannelError) {
        self.fail_ready_queues(error);
        if self.is_waiting {
            let waiting = self.waiting_mut();
            let replies = waiting.take_replies();
            waiting.discard(replies, error);
        }
    }

    pub(super) fn fail_ready_queues(&mut self, error: &ChannelError) {
        let above = self.layers.iter_mut().map(|layer| {
            layer.has_ended = true;
            &mut layer.queue
        });
        let queues = std::iter::once(&mut self.wire).chain(above).filter_map(Option::take);
        queues.for_each(|queue| queue.fail(error));
    }

    /// Passes `wire` up through the stages from `first`, and returns what comes out.
    pub(super) fn decode(&mut self, wire: &[u8], first: usize, pool: &Pool) -> Slot {
        let (mut decoded, mut ended_below): (Slot, _) = (None, None);
        for index in first..self.layers.len() {
            let mut below = decoded.take();
            let input = below.as_ref().map_or(wire, |below| below.front());
            let plain = pool.fill(&mut decoded).back();
            if !input.is_empty() {
                match self.layers[index].stage.inbound(input, plain) {
                    Ok(Flow::Open) => {}
                    Ok(Flow::Ended) => ended_below = Some(index + 1),
                    Err(error) => self.fail_input(error),
                }
            }
            below.iter_mut().for_each(|below| below.consume(below.len()));
            pool.reclaim(&mut below);
        }
        if let Some(first) = ended_below {
            self.close_input_from(first);
        }
        decoded
    }

    /// No more input will reach the stage `first`.
    pub(super) fn close_input_from(&mut self, first: usize) {
        if self.lifecycle.input() != Input::Open {
            return;
        }
        self.lifecycle.input_stopped();
        // A closing channel wants no more input, so nothing can have been cut short.
        if self.lifecycle.is_running() || self.handshake().is_some() {
            for index in first..self.layers.len() {
                if let Err(error) = self.layers[index].stage.input_closed() {
                    return self.fail_input(error);
                }
            }
        }
    }

    fn fail_input(&mut self, error: BoxError) {
        self.lifecycle.input_stopped();
        self.extras().input_error.get_or_insert_with(|| Box::new(ChannelError::other(error)));
    }
}
