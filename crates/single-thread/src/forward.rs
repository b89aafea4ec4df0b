//! Rust's stand-in for `extends SingleThreadEventExecutor`.

/// Implements the chain, up to [`SingleThreadEventExecutor`](crate::SingleThreadEventExecutor), for
/// a type whose `$field` is a [`Handle`](crate::Handle) to an
/// [`ExecutorCore`](crate::ExecutorCore).
///
/// It is a macro because the orphan rule forbids one blanket implementation. The type must also
/// implement [`Build`](crate::Build); `default.rs` in this crate is a whole example.
#[macro_export]
macro_rules! forward_executor {
    ($type:ty, $field:tt) => {
        $crate::forward_executor!(@chain $type, $field);

        impl $crate::Member for $type {
            fn join(&self, group: &::std::sync::Arc<$crate::FixedGroup<Self>>) {
                self.$field.set_parent(::std::sync::Arc::downgrade(group) as _);
            }
        }
    };
    (@chain $type:ty, $field:tt) => {
        const _: () = {
            use ::std::{option::Option, result::Result, sync::Arc, vec::Vec};
            use $crate::executor_core::{
                EventExecutor, EventExecutorGroup, Grace, Promise, RejectReason, Rejected, State,
                Task,
            };
            use $crate::scheduled::{Clock, ScheduledEventExecutor, Time, TimerId, Timers};
            use $crate::{AlreadyStarted, HookId, Local, Runner, SingleThreadEventExecutor};

            $crate::forward_executor!(@trait EventExecutorGroup, $type, $field,
                fn next_executor() -> Result<&dyn EventExecutor, RejectReason>;
                fn executors() -> Vec<Arc<dyn EventExecutor>>;
                fn execute_task(task: Task) -> Result<(), Rejected>;
                fn lazy_execute_task(task: Task) -> Result<(), Rejected>;
                fn state() -> State;
                fn shutdown_with(grace: Grace) -> Promise<()>;
                fn shutdown() -> ();
                fn termination() -> Promise<()>;
            );
            $crate::forward_executor!(@trait EventExecutor, $type, $field,
                fn name() -> &str;
                fn in_event_loop() -> bool;
                fn to_executor() -> Arc<dyn EventExecutor>;
                fn parent() -> Option<Arc<dyn EventExecutorGroup>>;
                fn force_task(task: Task) -> Result<(), Rejected>;
                fn needs_current_thread() -> bool;
                fn note_panic() -> ();
            );
            $crate::forward_executor!(@trait ScheduledEventExecutor, $type, $field,
                fn clock() -> &Clock;
                fn timers() -> Option<Timers>;
                fn post_timer(deadline: Time, arm: Task) -> Result<(), Rejected>;
                fn post_cancellation(timer: TimerId) -> ();
                fn to_scheduler() -> Arc<dyn ScheduledEventExecutor>;
            );
            $crate::forward_executor!(@trait SingleThreadEventExecutor, $type, $field,
                fn local() -> Option<Local>;
                fn pending_tasks() -> usize;
                fn executor_snapshot() -> $crate::ExecutorSnapshot;
                fn add_shutdown_task(hook: Task) -> Result<HookId, Rejected>;
                fn remove_shutdown_hook(hook: HookId) -> bool;
                fn runner() -> Result<Runner, AlreadyStarted>;
            );
        };
    };
    (@trait $trait:ident, $type:ty, $field:tt,
        $(fn $method:ident($($argument:ident: $argument_type:ty),*) -> $output:ty;)*
    ) => {
        impl $trait for $type {
            $(
                #[inline]
                fn $method(&self $(, $argument: $argument_type)*) -> $output {
                    $trait::$method(&*self.$field $(, $argument)*)
                }
            )*
        }
    };
}
