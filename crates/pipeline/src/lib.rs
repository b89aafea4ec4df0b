//! Messages instead of bytes: a frame codec, any stages, and a handler, checked at compile time.
//!
//! A finished [`Pipeline`] is a [`ChannelHandler`](channel::ChannelHandler), so it goes wherever
//! one does. Frames borrow the read buffer, and replies are encoded straight into the channel's
//! queue; no message is boxed.
//!
//! ```
//! use pipeline::prelude::*;
//!
//! let shout = Pipeline::new(Lines::new()).stage(Utf8).on_message(|cx, line| cx.write(&line.to_uppercase()));
//! let mut channel = EmbeddedChannel::new(shout);
//! channel.write_inbound("one\r\ntw");
//! channel.write_inbound("o\n");
//! assert_eq!(channel.read_outbound(), b"ONE\nTWO\n");
//! ```
//!
//! Parts that do not fit do not compile. Here a stage that takes frames is given text:
//!
//! ```compile_fail,E0277
//! use pipeline::prelude::*;
//!
//! Pipeline::new(Lines::new()).stage(Utf8).stage(Utf8);
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `ChannelPipeline` | [`Pipeline`] |
//! | `ByteToMessageCodec`, `MessageToMessageCodec` | [`Codec`], [`Stage`] |
//! | `SimpleChannelInboundHandler` | [`MessageHandler`] |
//! | the four frame decoders | [`Lines`], [`Delimited`], [`FixedLength`], [`LengthField`] |
//! | `IdleStateHandler` | [`Pipeline::idle_timeout`] |
//! | a handler with an executor group | [`MessageContext::offload`] |
//! | `ChannelGroup` | [`ChannelGroup`] |
//!
//! Reading order: `codec/mod.rs`, `builder.rs`, `running.rs`, `context.rs`.
#![forbid(unsafe_code)]

mod builder;
mod codec;
mod context;
mod group;
mod handler;
mod idle;
mod message;
mod remote;
mod running;
mod stage;

pub use builder::Pipeline;
pub use channel::{self, event_loop, executor_core, scheduled, single_thread};
pub use codec::{
    Codec, Decoded, Delimited, FixedLength, FrameError, InvalidCodec, LengthField, Lines, TooLong,
    Width,
};
pub use context::MessageContext;
pub use group::{ChannelGroup, SlowMember, TooSlow};
pub use handler::{MessageHandler, OnMessage};
pub use idle::{Idle, IdleEvent};
pub use message::{Describe, Frame, Kept, Message, Owned, Text};
pub use remote::WithHandler;
pub use running::Running;
pub use stage::{Inbound, Logging, Stack, Stacked, Stage, Utf8};

/// What a user of pipelines needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use channel::prelude::*;

    pub use crate::{
        ChannelGroup, Codec, Decoded, Delimited, FixedLength, Frame, Idle, IdleEvent, Inbound,
        LengthField, Lines, Logging, Message, MessageContext, MessageHandler, Owned, Pipeline,
        Stage, Text, Utf8, Width, WithHandler,
    };
}
