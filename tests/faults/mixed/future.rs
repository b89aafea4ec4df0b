//! A future that serves a channel, and uses its stream at random.

use std::sync::Arc;
use std::time::Duration;

use async_bridge::prelude::*;

use super::model::{BACK, End, Entry, Piece};
use super::subject::{Subject, takes_writes};
use crate::dice::ON_PURPOSE;
use crate::faulty::WireLog;
use crate::stream;

pub(super) struct Session {
    subject: Subject,
    wire: Arc<WireLog>,
    channel: Channel,
    written: usize,
}

impl Session {
    pub(super) fn new(subject: &Subject, wire: &Arc<WireLog>, channel: &Channel) -> Self {
        Self { subject: subject.clone(), wire: wire.clone(), channel: channel.clone(), written: 0 }
    }

    pub(super) async fn run(mut self, mut stream: ChannelStream) -> Result<(), BoxError> {
        let dice = self.subject.dice.clone();
        if let Err(error) = self.converse(&mut stream).await {
            self.note_end(End::Reset);
            return Err(error);
        }
        // How the future ends counts, even if it has dropped its stream long before.
        if dice.one_in(3) {
            drop(stream);
            self.sleep().await;
        }
        if self.subject.record().is_calm || dice.one_in(2) {
            self.note_end(End::Finish);
            return Ok(());
        }
        self.note_end(End::Reset);
        if dice.one_in(2) {
            test_support::fail(ON_PURPOSE);
        }
        Err(ON_PURPOSE.into())
    }

    async fn converse(&mut self, stream: &mut ChannelStream) -> Result<(), BoxError> {
        let dice = self.subject.dice.clone();
        while !self.subject.record().is_calm {
            match dice.below(40) {
                0..2 => return Ok(()),
                2 => {
                    self.note_end(End::Finish);
                    stream.close().await?;
                    self.check_flushed();
                }
                3..5 => self.sleep().await,
                5..13 => {
                    stream.flush().await?;
                    self.check_flushed();
                }
                13..20 => self.read(stream).await?,
                _ => {
                    let bytes = dice.bytes(dice.size());
                    let count = stream.write(bytes).await?;
                    self.subject.record().output.add(BACK, Entry::Bytes(Piece(&bytes[..count])));
                    self.written += count;
                }
            }
        }
        while !self.subject.record().input_ended {
            self.read(stream).await?;
        }
        Ok(())
    }

    async fn read(&self, from: &mut ChannelStream) -> Result<(), BoxError> {
        self.subject.record().is_reading = true;
        let bytes = from.fill_buf().await?;
        let mut record = self.subject.record();
        record.is_reading = false;
        assert!(bytes == stream(record.consumed, bytes.len()), "read the wrong bytes");
        record.input_ended |= bytes.is_empty();
        record.seen = record.consumed + bytes.len();
        let dice = &self.subject.dice;
        let count = if dice.one_in(3) { dice.below(bytes.len() + 1) } else { bytes.len() };
        record.consumed += count;
        from.consume(count);
        Ok(())
    }

    async fn sleep(&self) {
        self.subject.record().is_asleep = true;
        sleep(Duration::from_millis(self.subject.dice.size() as u64 / 16)).await;
        self.subject.record().is_asleep = false;
    }

    /// The socket may have taken more: what handles wrote, and what TLS adds.
    fn check_flushed(&self) {
        assert!(self.wire.written() >= self.written, "a stream's flush or close lied");
    }

    fn note_end(&self, end: End) {
        if takes_writes(&self.channel) {
            self.subject.record().output.add(BACK, Entry::End(end));
        }
    }
}
