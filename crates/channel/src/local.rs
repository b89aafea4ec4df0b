//! The process's table of local addresses. Netty: `LocalChannelRegistry`.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard};
use std::task::Waker;

use event_loop::{LocalLoop, RegisterError};

use crate::Address;
use crate::transport::{Endpoint, Listener, Pipe, Socket, Source, WrapStream};

/// What each direction of a local channel holds, as a socket's buffers would.
const CAPACITY: usize = 256 * 1024;

static NAMES: Mutex<BTreeMap<String, Backlog>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<Pipe>,
    waker: Option<Waker>,
}

pub(crate) fn listen(name: &str) -> io::Result<LocalListener> {
    let mut names = names();
    if names.contains_key(name) {
        return Err(ErrorKind::AddrInUse.into());
    }
    names.insert(name.into(), Backlog::default());
    Ok(LocalListener(name.into()))
}

pub(crate) fn connect(name: &str) -> io::Result<Pipe> {
    let mut names = names();
    let backlog = names.get_mut(name).ok_or(ErrorKind::ConnectionRefused)?;
    let (client, server) = Pipe::pair(Address::Local(name.into()), CAPACITY);
    backlog.waiting.push_back(server);
    let waker = backlog.waker.clone();
    drop(names);
    waker.into_iter().for_each(Waker::wake);
    Ok(client)
}

pub(crate) struct LocalListener(String);

impl LocalListener {
    fn with_backlog<R>(&self, use_it: impl FnOnce(&mut Backlog) -> R) -> R {
        use_it(names().get_mut(&self.0).expect("a listener holds its name"))
    }
}

impl Source for LocalListener {
    fn attach(&mut self, _: &LocalLoop, endpoint: Rc<dyn Endpoint>) -> Result<(), RegisterError> {
        self.with_backlog(|backlog| backlog.waker = Some(endpoint.waker()));
        endpoint.waker().wake();
        Ok(())
    }

    fn detach(&mut self, _: &LocalLoop) {
        self.with_backlog(|backlog| backlog.waker.take());
    }
}

impl Listener for LocalListener {
    fn accept(&mut self, _: WrapStream) -> io::Result<(Box<dyn Socket>, Option<SocketAddr>)> {
        let pipe = self.with_backlog(|backlog| backlog.waiting.pop_front());
        Ok((Box::new(pipe.ok_or(ErrorKind::WouldBlock)?), None))
    }
}

impl Drop for LocalListener {
    fn drop(&mut self) {
        let backlog = names().remove(&self.0);
        backlog.into_iter().flat_map(|it| it.waiting).for_each(|mut pipe| pipe.reset_on_close());
    }
}

fn names() -> MutexGuard<'static, BTreeMap<String, Backlog>> {
    NAMES.lock().expect("no user code runs under this lock")
}
