//! Loom models of the rules in `wakeup.rs`, `lifecycle.rs` and `ring.rs`, run on the real lanes.
//! Only the channel is a stand-in, since loom cannot see inside crossbeam-channel.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize as Counter, Ordering::Relaxed};
use std::sync::{Arc, Mutex as Unmodelled};
use std::task::Wake;
use std::time::Duration;

use executor_core::{Grace, State, Task};
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use loom::thread;
use scheduled::Time;

use crate::TaskQueue;
use crate::inbox::Inbox;
use crate::lane::Lane;
use crate::lifecycle::Lifecycle;
use crate::ring::Ring;
use crate::wakeup::Wakeup;

/// As weak as a queue can be: its length orders nothing, so only the protocol can make it current.
#[derive(Default)]
struct WeakQueue {
    tasks: Unmodelled<VecDeque<Task>>,
    offered: AtomicUsize,
    polled: Counter,
    bound: Option<usize>,
}

impl TaskQueue for WeakQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        if self.bound.is_some_and(|bound| self.len() >= bound) {
            return Err(task);
        }
        self.tasks.lock().unwrap().push_back(task);
        self.offered.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    fn poll(&self) -> Option<Task> {
        self.polled.fetch_add(1, Relaxed);
        self.tasks.lock().unwrap().pop_front()
    }

    fn len(&self) -> usize {
        self.offered.load(Ordering::Relaxed).saturating_sub(self.polled.load(Relaxed))
    }
}

#[derive(Default)]
struct Signals(Counter);

impl Wake for Signals {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl crate::overflow::Forcible for WeakQueue {
    fn force(&self, task: Task) {
        assert!(self.offer(task).is_ok(), "this queue has no bound");
    }
}

fn lane() -> (Arc<Inbox>, Lane) {
    let inbox = Inbox::new(Some(Box::new(WeakQueue::default())), None);
    (inbox.clone(), Lane::new(inbox))
}

fn wakeup() -> (Arc<Wakeup>, Arc<Signals>) {
    let signals = Arc::new(Signals::default());
    (Arc::new(Wakeup::new(signals.clone().into())), signals)
}

fn drain(lane: &Lane) -> usize {
    std::iter::from_fn(|| lane.pop()).count()
}

#[test]
fn a_loop_that_sleeps_on_a_task_is_signalled_exactly_once() {
    loom::model(|| {
        let ((inbox, lane), (wakeup, signals)) = (lane(), wakeup());
        let submitters = [(); 2].map(|()| {
            let (inbox, wakeup) = (inbox.clone(), wakeup.clone());
            thread::spawn(move || {
                inbox.post(Task::new(|| ()), false).unwrap();
                wakeup.wake_if(|_| true, || ());
            })
        });
        let ran = usize::from(lane.pop().is_some());
        lane.stop_following();
        wakeup.announce_sleep(Time::NEVER);
        let sleeps = !lane.has_tasks();
        submitters.into_iter().for_each(|submitter| submitter.join().unwrap());

        let signals = signals.0.load(Relaxed);
        assert!(signals <= 1);
        assert!(!sleeps || signals == 1, "a task waits behind a sleeping loop");
        assert_eq!(ran + drain(&lane), 2, "a task sits in an unflagged queue");
    });
}

#[test]
fn an_earlier_timer_cuts_a_sleep_short() {
    loom::model(|| {
        let ((inbox, lane), (wakeup, signals)) = (lane(), wakeup());
        let waker = wakeup.clone();
        let scheduler = thread::spawn(move || {
            inbox.post(Task::new(|| ()), false).unwrap();
            waker.wake_if(|wake_at| 5 < wake_at, || ());
        });
        wakeup.announce_sleep(Time::ZERO + Duration::from_nanos(10));
        let sleeps = !lane.has_tasks();
        scheduler.join().unwrap();
        assert!(!sleeps || signals.0.load(Relaxed) == 1);
    });
}

#[test]
fn a_local_task_never_overtakes_a_foreign_one_that_came_first() {
    loom::model(|| {
        let (inbox, lane) = lane();
        let order = Arc::new(Unmodelled::new(Vec::new()));
        let task = |name: &'static str| {
            let order = order.clone();
            Task::new(move || order.lock().unwrap().push(name))
        };
        let submitted = Arc::new(AtomicBool::new(false));
        let (foreign, signal) = (task("foreign"), submitted.clone());
        let submitter = thread::spawn(move || {
            inbox.post(foreign, false).unwrap();
            signal.store(true, Ordering::Release);
        });
        lane.push(task("early").into());
        let came_first = submitted.load(Ordering::Acquire);
        lane.push(task("late").into());
        submitter.join().unwrap();

        std::iter::from_fn(|| lane.pop()).for_each(|task| task.run());
        let order = order.lock().unwrap();
        assert_eq!(order.len(), 3);
        assert!(!came_first || order[2] == "late");
    });
}

#[test]
fn a_task_that_races_with_shutdown_is_refused_or_drained() {
    loom::model(|| {
        let (inbox, lane) = lane();
        let lifecycle = Arc::new(Lifecycle::new());
        let gate = lifecycle.clone();
        let submitter = thread::spawn(move || {
            let saw_shutdown = gate.has_reached(State::Shutdown);
            let accepted = gate.enter().map(|_pass| inbox.post(Task::new(|| ()), false)).is_some();
            assert!(!(saw_shutdown && accepted));
            accepted
        });
        lifecycle.shut_out_submitters();
        let drained = drain(&lane);
        assert_eq!(drained, usize::from(submitter.join().unwrap()));
    });
}

#[test]
fn racing_requests_start_one_thread_and_publish_one_grace() {
    loom::model(|| {
        let lifecycle = Arc::new(Lifecycle::new());
        let requests = [1, 2].map(|seconds| {
            let lifecycle = lifecycle.clone();
            thread::spawn(move || {
                let started = lifecycle.start(State::Terminated, || Ok::<_, ()>(())).unwrap();
                lifecycle.begin_shutdown(Grace::within(Duration::from_secs(seconds)));
                (started, lifecycle.grace())
            })
        });
        let [first, second] = requests.map(|request| request.join().unwrap());
        assert_ne!(first.0, second.0);
        assert!(first.1.is_some() && first.1 == second.1);
        assert_eq!(lifecycle.state(), State::ShuttingDown);
    });
}

#[test]
fn termination_is_final_and_shows_what_the_tasks_did() {
    loom::model(|| {
        let shared = Arc::new((Lifecycle::new(), AtomicBool::new(false)));
        let ((lifecycle, has_run), for_loop) = (&*shared, shared.clone());
        let event_loop = thread::spawn(move || {
            for_loop.1.store(true, Ordering::Relaxed);
            for_loop.0.advance(State::Terminated);
        });
        assert!(!lifecycle.has_reached(State::Terminated) || has_run.load(Ordering::Relaxed));
        lifecycle.advance(State::Shutdown);
        event_loop.join().unwrap();
        assert_eq!(lifecycle.state(), State::Terminated);
    });
}

#[test]
fn tasks_keep_their_order_through_the_ring_and_the_list() {
    loom::model(|| {
        let ring = Arc::new(Ring::new(WeakQueue { bound: Some(1), ..Default::default() }.into()));
        let (order, shared) = (Arc::new(Unmodelled::new(Vec::new())), ring.clone());
        let tasks = [0, 1, 2, 3].map(|number| {
            let order = order.clone();
            Task::new(move || order.lock().unwrap().push(number))
        });
        // This way round, since loom overlooks a load that another thread's load has followed.
        let event_loop = thread::spawn(move || (0..2).for_each(|_| shared.drain(1, Task::run)));
        tasks.into_iter().for_each(|task| ring.offer(task));
        event_loop.join().unwrap();
        ring.drain(usize::MAX, Task::run);
        assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3]);
    });
}
