//! A loop of one's own, which draws a "frame" in every iteration, 60 times a second. Timers, tail
//! tasks, groups and graceful shutdown come with the chain.

use std::time::Duration;

use event_loop::prelude::*;
use event_loop::single_thread::{Build, Builder, Driver, Handle, Parker, Settings, Tools};
use event_loop::{LoopCore, forward_event_loop};

const FRAME: Duration = Duration::from_micros(16_667);

#[derive(Debug)]
struct FrameLoop(Handle<LoopCore>);

forward_event_loop!(FrameLoop, 0);

impl Build for FrameLoop {
    const KIND: &str = "frames";
    type Extra = ();

    fn build(settings: &Settings, (): &()) -> Result<Self, BuildError> {
        let parker = Parker::new();
        let core = LoopCore::new(settings, parker.waker(), |_| Frames(parker));
        Ok(Self(Handle::new(core, settings)))
    }
}

struct Frames(Parker);

impl Driver for Frames {
    fn run(&mut self, executor: &Tools) {
        while executor.next_iteration() && !executor.confirm_shutdown() {
            executor.sleep(|timeout| self.0.park(Some(timeout.unwrap_or(FRAME).min(FRAME))));
            executor.run_all_tasks_for(FRAME / 2);
            println!("frame {}", executor.local().executor().executor_snapshot().iterations);
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let frames: FrameLoop = Builder::new().build()?;
    frames.add_shutdown_hook(|| println!("shutdown hook"))?;
    frames.execute_after_iteration(|| println!("tail task"))?;
    Ok(frames.schedule(FRAME * 5, || println!("timer")).wait()?)
}
