//! One protocol, served in five ways. None of them says anything about a shutdown, so each relies
//! on the defaults.

use std::sync::{Arc, Mutex};

use async_bridge::prelude::*;
use pipeline::prelude::*;

use super::requests::{Fate, Request, Requests};
use crate::dice::ON_PURPOSE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A raw handler that answers from a timer.
    Timers,
    /// A pipeline that offloads each request.
    Jobs,
    /// A future that sleeps.
    Futures,
    /// A future that asks a backend, over a new connection each time.
    Gateway,
    /// A relay to a backend.
    Proxy,
}

pub(super) const BACKEND: &str = "local:faults-backend";

#[derive(Clone)]
pub(super) struct Service {
    pub(super) requests: Requests,
    /// The server's side of each connection.
    pub(super) accepted: Arc<Mutex<Vec<Channel>>>,
}

impl Service {
    /// Jobs run on `workers`, and `outbound` connects to the backend.
    pub(super) fn install(
        self,
        kind: Kind,
        server: ServerBootstrap,
        workers: DefaultEventLoop,
        outbound: Bootstrap,
    ) -> ServerBootstrap {
        match kind {
            Kind::Timers => server.movable_handler(move || Timers::new(&self)),
            Kind::Jobs => server.movable_handler(move || {
                let jobs = Jobs { service: self.clone(), workers: workers.clone() };
                Pipeline::new(FixedLength::new(1).unwrap()).handler(jobs)
            }),
            Kind::Futures => server.serve(move |stream| self.clone().serve(stream, None)),
            Kind::Gateway => {
                server.serve(move |stream| self.clone().serve(stream, Some(outbound.clone())))
            }
            Kind::Proxy => server.on_active(move |cx| {
                self.note_accepted(cx.channel());
                cx.relay_to(BACKEND);
            }),
        }
    }

    fn note_accepted(&self, channel: Channel) {
        self.accepted.lock().unwrap().push(channel);
    }

    async fn serve(
        self,
        mut stream: ChannelStream,
        backend: Option<Bootstrap>,
    ) -> Result<(), BoxError> {
        self.note_accepted(stream.channel().clone());
        let mut id = [0];
        while stream.read(&mut id).await? > 0 {
            let request = self.requests.start(id[0]);
            if let Some(backend) = &backend {
                stream.write_all(&ask(backend, id[0]).await?).await?;
                continue;
            }
            sleep(request.delay).await;
            stream.write_all(request.answer).await?;
            meet_fate(request)?;
        }
        Ok(())
    }
}

async fn ask(backend: &Bootstrap, id: u8) -> Result<Vec<u8>, BoxError> {
    let (mut stream, mut answer) = (backend.connect_stream(BACKEND).await?, Vec::new());
    stream.write_all(&[id]).await?;
    stream.close().await?;
    // Only the end tells a whole answer from a cut one.
    stream.read_to_end(&mut answer).await?;
    Ok(answer)
}

fn meet_fate(request: Request) -> Result<(), BoxError> {
    match request.fate {
        Fate::Answered => Ok(()),
        Fate::Fails => Err(ON_PURPOSE.into()),
        Fate::Panics => test_support::fail(ON_PURPOSE),
    }
}

pub(super) struct Timers {
    service: Service,
    current: Option<Request>,
}

impl Timers {
    pub(super) fn new(service: &Service) -> Self {
        Self { service: service.clone(), current: None }
    }
}

impl ChannelHandler for Timers {
    fn on_active(&mut self, cx: &mut Context<'_>) {
        self.service.note_accepted(cx.channel());
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        let request = self.current.insert(self.service.requests.start(bytes[0]));
        cx.unread(bytes.len() - 1);
        cx.pause();
        cx.schedule(request.delay);
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, _: ChannelTimer) {
        let request = self.current.take().expect("the timer is that of a request");
        cx.write(request.answer);
        cx.resume();
        if let Err(error) = meet_fate(request) {
            cx.reset_with(error);
        }
    }
}

struct Jobs {
    service: Service,
    workers: DefaultEventLoop,
}

impl MessageHandler<Frame> for Jobs {
    fn on_active(&mut self, cx: &mut MessageContext<'_, '_, Frame>) {
        self.service.note_accepted(cx.channel());
    }

    fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Frame>, id: &[u8]) {
        let request = self.service.requests.start(id[0]);
        // The codec takes only frames of one byte, so the answer goes past it.
        let reply = move |cx: &mut MessageContext<'_, '_, Frame>, outcome: Result<(), BoxError>| {
            Context::write(cx, request.answer);
            if let Err(error) = outcome {
                cx.reset_with(error);
            }
        };
        if request.delay.is_zero() {
            cx.offload(&self.workers, move || meet_fate(request), reply);
        } else {
            let job = self.workers.spawn(async move || sleep(request.delay).await);
            cx.reply_when(job, move |cx, _| reply(cx, meet_fate(request)));
        }
    }
}
