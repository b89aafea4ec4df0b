//! A pipeline that numbers what it writes, and whose handler starts jobs at random.

use pipeline::prelude::*;
use pipeline::{Running, Stacked};

use super::model::{BACK, End, Entry, Owner, Piece, PlaceId};
use super::subject::{Subject, is_open};
use crate::dice::{Dice, ON_PURPOSE};

pub(super) type Messages = Running<Stacked<RandomFrames, Numbering>, Responder>;

pub(super) fn pipeline(subject: &Subject) -> Messages {
    Pipeline::new(RandomFrames(subject.dice.clone()))
        .stage(Numbering { next: 0 })
        .max_offloaded(1 << subject.dice.below(6))
        .handler(Responder(subject.clone()))
}

/// Cuts the input anywhere, and adds nothing to the output.
pub(super) struct RandomFrames(pub(super) Dice);

impl Codec for RandomFrames {
    type In = Frame;
    type Out = Frame;

    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
        let len = match self.0.below(4) {
            0 => return Ok(Decoded::NeedMore),
            1 => input.len(),
            _ => 1 + self.0.below(input.len()),
        };
        Ok(Decoded::Message(len, &input[..len]))
    }

    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
        Ok(Decoded::Message(input.len(), input))
    }

    fn encode(&mut self, frame: &[u8], output: &mut Vec<u8>) -> Result<(), BoxError> {
        output.extend_from_slice(frame);
        Ok(())
    }
}

/// Shows the peer in which order the stages saw the messages. It refuses an empty message.
pub(super) struct Numbering {
    next: u32,
}

impl Stage<Frame, Frame> for Numbering {
    type In = Frame;
    type Out = Frame;

    fn inbound<'a>(
        &mut self,
        _: &mut MessageContext<'_, '_, Frame>,
        Inbound(frame): Inbound<'a, Frame>,
    ) -> Result<Option<&'a [u8]>, BoxError> {
        Ok(Some(frame))
    }

    fn outbound(
        &mut self,
        frame: &[u8],
        mut below: impl FnMut(&[u8]) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        below(&self.next.to_be_bytes())?;
        self.next += 1;
        // The number is in the output by now, and must be taken back.
        if frame.is_empty() { Err(ON_PURPOSE.into()) } else { below(frame) }
    }
}

pub(super) struct Responder(Subject);

impl MessageHandler<Frame> for Responder {
    fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Frame>, frame: &[u8]) {
        self.0.record().consumed += frame.len();
        act(&self.0, cx, BACK);
    }

    /// The handler around the pipeline decides whether to close.
    fn on_input_closed(&mut self, cx: &mut MessageContext<'_, '_, Frame>) {
        act(&self.0, cx, BACK);
    }
}

/// The whole of a call from a handle, or of a reply.
pub(super) fn fill(subject: &Subject, cx: &mut MessageContext<'_, '_, Frame>, place: PlaceId) {
    subject.enter(cx, place);
    for _ in 0..=subject.dice.below(3) {
        act(subject, cx, place);
    }
    // This is too rare among the other acts, for all the ways in which it can go wrong.
    if subject.dice.one_in(30) && !subject.record().is_calm {
        subject.close(cx, place);
    }
}

fn act(subject: &Subject, cx: &mut MessageContext<'_, '_, Frame>, place: PlaceId) {
    let dice = &subject.dice;
    if subject.record().is_calm {
        // The replies that were outstanding still show their order.
        if place != BACK {
            write(subject, cx, place);
        }
        return;
    }
    match dice.below(8) {
        0..2 => start_job(subject, cx, place),
        2..5 if dice.strikes(10) => {
            subject.add(cx, place, Entry::End(End::Cut));
            cx.write(&[]);
        }
        2..5 => write(subject, cx, place),
        _ => subject.act(cx, place),
    }
}

fn write(subject: &Subject, cx: &mut MessageContext<'_, '_, Frame>, place: PlaceId) {
    let frame = subject.dice.bytes(1 + subject.dice.size() / 4);
    subject.add(cx, place, Entry::Message(Piece(frame)));
    cx.write(frame);
}

fn start_job(subject: &Subject, cx: &mut MessageContext<'_, '_, Frame>, parent: PlaceId) {
    let is_open = is_open(cx);
    let place = subject.record().output.hold(parent, Owner::Reply, is_open);
    let (job, promise) = Promise::<()>::pending();
    if subject.dice.one_in(6) {
        job.succeed(());
    } else {
        subject.record().jobs.push(job);
    }
    let subject = subject.clone();
    cx.reply_when(promise, move |cx, outcome| {
        if outcome.is_ok() {
            fill(&subject, cx, place);
        } else {
            subject.enter(cx, place);
            subject.reset(cx, place);
        }
    });
}

/// Finishes one of the outstanding jobs, and says whether there was any.
pub(super) fn finish_any_job(subject: &Subject) -> bool {
    let (dice, mut record) = (&subject.dice, subject.record());
    if record.jobs.is_empty() {
        return false;
    }
    let index = dice.below(record.jobs.len());
    let job = record.jobs.swap_remove(index);
    drop(record);
    match dice.strikes(2).then(|| dice.below(3)) {
        None => _ = job.succeed(()),
        Some(0) => _ = job.fail(Failure::other(ON_PURPOSE)),
        Some(1) => job.fulfil(|| test_support::fail(ON_PURPOSE)),
        Some(_) => drop(job),
    }
    true
}
