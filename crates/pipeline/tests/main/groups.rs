use std::assert_matches;

use pipeline::prelude::*;
use pipeline::{SlowMember, TooSlow};
use test_support::{Counter, done, ok, secs};

fn member<C: Codec + Send>(group: &ChannelGroup<C>) -> EmbeddedChannel {
    let channel = EmbeddedChannel::builder().build().unwrap();
    assert!(group.add(channel.channel()) && !group.add(channel.channel()));
    channel
}

#[test]
fn a_broadcast_is_encoded_once_and_keeps_its_order_with_other_writes() {
    struct Counting(Counter);
    impl Codec for Counting {
        type In = Frame;
        type Out = Text;
        fn decode<'a>(&mut self, _: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
            Ok(Decoded::NeedMore)
        }
        fn encode(&mut self, text: &str, output: &mut Vec<u8>) -> Result<(), BoxError> {
            output.extend(format!("{}{text}", self.0.add(1)).bytes());
            Ok(())
        }
    }
    let group = ChannelGroup::new(Counting(Counter::default()));
    let mut members = [(); 3].map(|()| member(&group));
    let excluded = members[0].channel().id();
    assert_eq!(group.broadcast("a").unwrap(), 3);
    members[1].with_context(|cx| cx.write("-"));
    assert_eq!(group.broadcast_if("b", |id| id != excluded).unwrap(), 2);
    members[2].channel().close();
    assert_eq!(
        members.each_mut().map(|it| String::from_utf8(it.read_outbound()).unwrap()),
        ["1a", "1a-2b", "1a2b"]
    );
    members[2].close_input();
    assert!(group.remove(excluded) && !group.remove(excluded));
    assert_eq!(group.len(), 1);
}

#[test]
fn a_burst_keeps_its_order_with_a_write_a_newcomer_and_a_close_in_its_midst() {
    let group = ChannelGroup::new(Lines::new());
    let (mut first, mut second) = (member(&group), member(&group));
    let say = |lines: &[&str]| {
        lines.iter().for_each(|line| _ = group.broadcast(line.as_bytes()).unwrap())
    };
    say(&["1", "2"]);
    first.channel().write("-").unwrap();
    say(&["3", "4"]);
    let mut third = member(&group);
    say(&["5"]);
    second.channel().close();
    say(&["6"]);
    let heard = [&mut first, &mut second, &mut third]
        .map(|it| String::from_utf8(it.read_outbound()).unwrap().replace('\n', ""));
    assert_eq!(heard, ["12-3456", "12345", "56"]);
}

#[test]
fn a_broadcast_costs_each_loop_one_task() {
    let (event_loop, group) = (DefaultEventLoop::new(), ChannelGroup::new(Lines::new()));
    let (mut runner, room) = (event_loop.runner().unwrap(), group.clone());
    let server = ServerBootstrap::new(&event_loop)
        .on_active(move |cx| _ = room.add(&cx.channel()))
        .bind("local:one-task")
        .unwrap();
    (0..100).for_each(|_| drop(Bootstrap::new(&event_loop).connect(server.local_addr())));
    runner.run_until_idle();
    assert_eq!((group.broadcast(b"hello").unwrap(), event_loop.pending_tasks()), (100, 1));
}

#[test]
fn a_slow_member_is_disconnected_with_a_reason_or_misses_whole_messages() {
    for policy in [SlowMember::Disconnect, SlowMember::Skip] {
        let group = ChannelGroup::new(Lines::new()).slow_members(10, policy);
        let (mut quick, mut slow) = (member(&group), member(&group));
        slow.set_peer_window(0);
        for line in ["first", "second", "third"] {
            group.broadcast(line.as_bytes()).unwrap();
            assert_eq!(quick.read_outbound(), format!("{line}\n").as_bytes());
            slow.run_pending_tasks();
        }
        slow.set_peer_window(100);
        if policy == SlowMember::Skip {
            assert_eq!(slow.read_outbound(), b"first\nsecond\n");
        } else {
            assert!(done(slow.channel().closed()).unwrap_err().downcast_ref::<TooSlow>().is_some());
            assert_eq!(group.len(), 1);
        }
    }
}

#[test]
fn closing_waits_for_all_lists_the_failures_and_can_stay_closed() {
    let group = ChannelGroup::new(Lines::new()).stay_closed();
    let (mut good, mut stalled) = (member(&group), member(&group));
    stalled.set_peer_window(0);
    group.broadcast(b"bye").unwrap();
    let closed = group.close();
    good.close_input();
    assert!(!closed.is_done());
    stalled.advance(secs(30));
    assert_matches!(ok(closed)[..], [(id, ChannelError::Stalled { .. })] if id == stalled.channel().id());

    let mut late = member(&group);
    assert!(late.read_outbound().is_empty() && late.output_ended());
}
