//! What both targets check: no input panics, and no split of it changes the result.

use std::cell::RefCell;
use std::rc::Rc;

use pipeline::prelude::*;

type Heard = Vec<Result<Vec<u8>, String>>;

/// Decodes `input` whole, and in pieces of the sizes in `cuts`. Returns the messages, as `show`
/// gives them, and the errors.
pub fn decode_either_way<C: Codec>(
    codec: impl Fn() -> C,
    show: fn(<C::In as Message>::Of<'_>) -> Vec<u8>,
    input: &[u8],
    cuts: &[u8],
) -> Heard {
    let decode = |sizes: &mut dyn Iterator<Item = usize>| {
        let heard = Rc::default();
        let recorder = Recorder::<C::In> { heard: Rc::clone(&heard), show };
        let (mut channel, mut rest) =
            (EmbeddedChannel::new(Pipeline::new(codec()).handler(recorder)), input);
        while !rest.is_empty() {
            let len = sizes.next().unwrap_or(usize::MAX).min(rest.len());
            channel.write_inbound(rest.split_off(..len).unwrap());
        }
        channel.close_input();
        let reason = channel.close_reason().expect("the end of input closes the channel");
        assert!(!matches!(reason.error(), Some(ChannelError::Executor(_))), "{reason}");
        heard.take()
    };
    let whole = decode(&mut std::iter::empty());
    assert_eq!(whole, decode(&mut cuts.iter().cycle().map(|&size| 1 + usize::from(size))));
    whole
}

struct Recorder<M: Message> {
    heard: Rc<RefCell<Heard>>,
    show: fn(M::Of<'_>) -> Vec<u8>,
}

impl<In: Message, Out: Message> MessageHandler<In, Out> for Recorder<In> {
    fn on_message(&mut self, _: &mut MessageContext<'_, '_, Out>, message: In::Of<'_>) {
        self.heard.borrow_mut().push(Ok((self.show)(message)));
    }

    fn on_error(&mut self, _: &mut MessageContext<'_, '_, Out>, error: &BoxError) {
        self.heard.borrow_mut().push(Err(error.to_string()));
    }
}
