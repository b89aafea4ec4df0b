use std::assert_matches;
use std::sync::Arc;

use single_thread::prelude::*;
use single_thread::{
    AlreadyStarted, Build, DefaultDriver, ExecutorCore, FixedGroup, Handle, Parker, Settings,
    forward_executor,
};
use test_support::{Counter, Trace, done, ms, ok};

#[test]
fn each_trait_extends_the_ones_below_it() {
    let executor = DefaultEventExecutor::builder().name("chain").build().unwrap();
    let single: &dyn SingleThreadEventExecutor = &executor;
    let scheduled: &dyn ScheduledEventExecutor = single;
    let plain: &dyn EventExecutor = scheduled;
    let group: &dyn EventExecutorGroup = plain;
    assert_eq!(ok(single.thread()).name(), Some("chain"));
    assert_eq!(
        ok(scheduled.schedule(ms(0), || 1)) + ok(plain.submit(|| 2)) + ok(group.submit(|| 3)),
        6
    );
    assert!(single.local().is_none() && plain.parent().is_none());
    assert_eq!(single.runner().unwrap_err(), AlreadyStarted);
}

#[test]
fn bad_settings_are_named() {
    let error = DefaultEventExecutorGroup::builder().threads(0).build().unwrap_err();
    assert_eq!(error.to_string(), "`threads` is 0, but must be at least 1");
    assert_matches!(
        DefaultEventExecutor::builder().name("a\0").build(),
        Err(BuildError::InvalidSetting { setting: "name", .. })
    );
}

#[test]
fn a_custom_chooser_picks_the_member() {
    let group = DefaultEventExecutorGroup::builder()
        .name("pick")
        .threads(3)
        .chooser(|size| size + 2)
        .build()
        .unwrap();
    assert_eq!([group.next().name(), group.next().name()], ["pick-2"; 2]);
    assert_eq!(group.next().parent().unwrap().executors().len(), 3);
}

#[test]
fn the_last_group_handle_ends_the_group_and_waits() {
    let (group, ran) =
        (DefaultEventExecutorGroup::builder().threads(2).build().unwrap(), Counter::default());
    let (member, other) = (group.next().clone(), group.clone());
    (0..100).for_each(|_| group.execute(ran.task()).unwrap());
    drop(group);
    assert!(!other.termination().cancel() && !member.is_shutting_down());
    drop(other);
    assert!(member.is_terminated() && member.parent().is_none());
    assert_eq!(ran.get(), 100);
}

#[test]
fn an_executor_neither_waits_for_its_own_group_nor_blocks_on_dropping_it() {
    let group = DefaultEventExecutorGroup::builder().threads(2).build().unwrap();
    let (member, termination) = (group.next().clone(), group.termination());
    let waited = member.submit(move || group.termination().wait());
    assert_matches!(ok(waited), Err(Failure::WouldDeadlock(_)));
    ok(termination);
}

#[test]
fn a_member_that_cannot_be_built_ends_those_before_it() {
    #[derive(Debug)]
    struct Scarce(Handle<ExecutorCore>);
    impl Build for Scarce {
        const KIND: &str = "scarce";
        type Extra = (Counter, Trace);
        fn build(settings: &Settings, (built, trace): &Self::Extra) -> Result<Self, BuildError> {
            if built.add(1) == 3 {
                return Err(std::io::Error::other("none left").into());
            }
            let parker = Parker::new();
            let core = ExecutorCore::new(settings, parker.waker(), |_| DefaultDriver(parker));
            core.add_shutdown_hook(trace.task("ended")).unwrap();
            Ok(Self(Handle::new(core, settings)))
        }
    }
    forward_executor!(Scarce, 0);

    let trace = Trace::default();
    let builder =
        FixedGroup::<Scarce>::builder().threads(4).configure(|_, extra| extra.1 = trace.clone());
    assert_matches!(builder.build(), Err(BuildError::Io(_)));
    trace.assert_is("ended; ended");
}

#[test]
fn the_thread_that_drives_an_executor_cannot_wait_for_it() {
    let executor = DefaultEventExecutor::new();
    let runner = executor.runner().unwrap();
    let (waited, queued) = (executor.submit(|| ()).wait(), executor.submit(|| 7));
    assert_matches!(waited, Err(Failure::WouldDeadlock(_)));
    let core = Arc::downgrade(&executor.to_executor());
    drop((executor, runner));
    assert_eq!(done(queued).unwrap(), 7);
    assert!(core.upgrade().is_none(), "the executor has leaked");
}
