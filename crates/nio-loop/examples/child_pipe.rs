//! Watches a descriptor that is not a socket: counts what a child process prints, on the loop.
//!
//! `cargo run --example child_pipe [COMMAND…]`

#[cfg(unix)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::io::Read;
    use std::ops::ControlFlow;
    use std::process::{Command, Stdio};

    use nio_loop::prelude::*;
    use nio_loop::{NioTask, mio};

    let mut words = std::env::args().skip(1);
    let mut child = Command::new(words.next().unwrap_or("date".into()))
        .args(words)
        .stdout(Stdio::piped())
        .spawn()?;
    let pipe =
        mio::unix::pipe::Receiver::from(child.stdout.take().ok_or("the child has no output")?);
    pipe.set_nonblocking(true)?;

    let (finished, end) = Promise::<()>::pending();
    let task =
        NioTask::new(pipe, mio::Interest::READABLE, |pipe, _| match pipe.read(&mut [0; 4096])? {
            0 => Ok(ControlFlow::Break(())),
            count => {
                println!("{count} bytes");
                Ok(ControlFlow::Continue(()))
            }
        })
        .on_unregistered(move |_, error| {
            _ = finished.complete(error.map(Failure::other).map_or(Ok(()), Err))
        });

    let event_loop = NioEventLoop::new()?;
    event_loop.register(task).wait()?;
    end.wait()?;
    println!("{}", child.wait()?);
    Ok(())
}

#[cfg(not(unix))]
fn main() {
    eprintln!("child_pipe: this system cannot poll a pipe; see `BlockingStream` in oio-loop");
}
