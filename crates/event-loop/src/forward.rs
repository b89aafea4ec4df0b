//! Rust's stand-in for `extends SingleThreadEventLoop`.

/// Implements the whole chain for a type whose `$field` is a [`Handle`](single_thread::Handle) to
/// a [`LoopCore`](crate::LoopCore).
///
/// The type must also implement [`Build`](single_thread::Build), and can then be a member of a
/// [`FixedGroup`](single_thread::FixedGroup). The `own_loop` example is a whole loop.
#[macro_export]
macro_rules! forward_event_loop {
    ($type:ty, $field:tt) => {
        $crate::forward_event_loop!(@chain $type, $field);

        impl $crate::single_thread::Member for $type {
            fn join(&self, group: &::std::sync::Arc<$crate::single_thread::FixedGroup<Self>>) {
                self.$field.set_parent(::std::sync::Arc::downgrade(group) as _);
            }
        }
    };
    (@chain $type:ty, $field:tt) => {
        const _: () = {
            use ::std::{option::Option, result::Result, sync::Arc};
            use $crate::executor_core::{RejectReason, Rejected, Task};
            use $crate::single_thread::{Owner, Urgency, forward_executor};
            use $crate::{
                EventLoop, EventLoopGroup, RegisterPromise, Registrable, SingleThreadEventLoop,
            };

            forward_executor!(@chain $type, $field);
            forward_executor!(@trait EventLoop, $type, $field,
                fn parent_loop_group() -> Option<Arc<dyn EventLoopGroup>>;
                fn meters() -> &$crate::LoopMeters;
                fn deregister_boxed(channel: Box<dyn Registrable>) -> RegisterPromise;
            );
            forward_executor!(@trait SingleThreadEventLoop, $type, $field,
                fn execute_tail_task(task: Task, urgency: Urgency) -> Result<(), Rejected>;
                fn registered_channels() -> usize;
                fn to_loop() -> Arc<dyn SingleThreadEventLoop>;
            );

            impl EventLoopGroup for $type {
                fn next_loop(&self) -> Result<&dyn EventLoop, RejectReason> {
                    Ok(self)
                }

                fn snapshot(&self) -> $crate::LoopSnapshot {
                    self.$field.snapshot()
                }

                fn register_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise {
                    self.$field.register_boxed(channel)
                }

                fn to_loop_group(&self) -> (Arc<dyn EventLoopGroup>, Option<Owner>) {
                    (self.$field.to_loop(), self.$field.owner().cloned())
                }
            }
        };
    };
}
