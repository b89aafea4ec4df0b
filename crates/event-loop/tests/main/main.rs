//! Tail tasks, registration and storage, on the loop without a selector.

mod registration;
mod tail_tasks;

use event_loop::prelude::*;
use test_support::{Counter, ok};

#[test]
fn each_trait_extends_the_ones_below_and_beside_it() {
    let group = DefaultEventLoopGroup::builder().threads(2).build().unwrap();
    let single: &dyn SingleThreadEventLoop = group.next();
    let (executor, event_loop): (&dyn SingleThreadEventExecutor, &dyn EventLoop) = (single, single);
    let (plain, loops): (&dyn EventExecutor, &dyn EventLoopGroup) = (event_loop, event_loop);
    let executors: &dyn EventExecutorGroup = loops;
    assert_eq!(
        [
            loops.next_loop().unwrap().name(),
            executors.next_executor().unwrap().name(),
            plain.name()
        ],
        [executor.name(); 3]
    );
    assert_ne!(event_loop.parent_loop_group().unwrap().next_loop().unwrap().name(), single.name());
}

#[test]
fn storage_is_per_loop_and_ends_with_it() {
    let (group, dropped) =
        (DefaultEventLoopGroup::builder().threads(2).build().unwrap(), Counter::default());
    let visit = || {
        let dropped = dropped.clone();
        ok(group.submit(move || {
            let here = LocalLoop::current().unwrap();
            here.storage(|| (dropped.on_drop(), here.clone()));
            here.with_state(|visits: &mut u32| std::mem::replace(visits, *visits + 1))
        }))
    };
    assert_eq!([(); 4].map(|()| visit()), [0, 0, 1, 1]);
    drop(group);
    assert_eq!(dropped.get(), 2);
}
