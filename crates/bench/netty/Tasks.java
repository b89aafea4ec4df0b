import io.netty.channel.EventLoop;
import io.netty.util.concurrent.Future;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.LongFunction;

/** The task rows. Each task adds its number to a sum, which is checked. */
final class Tasks {
    private static final int BATCH = 1000;
    private static final Bench.Sum SUM = new Bench.Sum();
    private static final Bench.Sum ODD_SUM = new Bench.Sum();
    private static final Bench.Sum TICKETS = new Bench.Sum();
    private static EventLoop loop;

    static double measure(String row) throws Exception {
        loop = Bench.loopOn(Bench.serverCore);
        if (!row.equals("submit-4")) {
            Bench.pin(Bench.loadCore);
        }
        return switch (row) {
            case "submit" -> checked(10_000_000, count -> submit(0, count, Tasks::add));
            case "submit-0b" -> checked(3_000_000, count -> submit(0, count, number -> Tasks::addNext));
            case "submit-64b" -> checked(3_000_000, count -> submit(0, count, number -> padded(number, 8)));
            case "submit-1k" -> checked(500_000, count -> submit(0, count, number -> padded(number, 128)));
            case "submit-4" -> checked(4_000_000, Tasks::fromFourThreads);
            case "submit-group" -> toGroup();
            case "submit-promise" -> checked(1_000_000, Tasks::withPromises);
            case "batch" -> checked(10_000_000, count -> untilDone(done -> batch(count, done)));
            case "chain" -> checked(10_000_000, count -> untilDone(done -> link(count, done)));
            case "ping-pong" -> pingPong();
            default -> throw new IllegalArgumentException(row);
        };
    }

    private static double checked(long full, Bench.Workload workload) throws Exception {
        return Bench.nanosEach(Bench.scaled(full), count -> {
            workload.run(count);
            TICKETS.take();
            Bench.check(SUM.take() + ODD_SUM.take() == (long) count * (count - 1) / 2);
        });
    }

    private static Runnable add(long number) {
        return () -> SUM.add(number);
    }

    private static void addNext() {
        long number = TICKETS.take();
        TICKETS.add(number + 1);
        SUM.add(number);
    }

    private static Runnable padded(long number, int count) {
        long[] words = new long[count];
        Arrays.fill(words, number);
        return () -> SUM.add(words[words.length - 1]);
    }

    private static void submit(long from, long to, LongFunction<Runnable> task) {
        for (long number = from; number < to; number++) {
            loop.execute(task.apply(number));
        }
        loop.submit(() -> {}).syncUninterruptibly();
    }

    private static void fromFourThreads(int count) throws Exception {
        List<Thread> threads = new ArrayList<>();
        for (long index = 0; index < 4; index++) {
            long from = index * count / 4;
            threads.add(new Thread(() -> submit(from, from + count / 4, Tasks::add)));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static double toGroup() throws Exception {
        var group = new io.netty.channel.nio.NioEventLoopGroup(2);
        group.forEach(member -> member.submit(() -> Bench.pin(Bench.serverCore)).syncUninterruptibly());
        return checked(3_000_000, count -> {
            for (long index = 0; index < count; index++) {
                long number = index;
                Bench.Sum sum = number % 2 == 0 ? SUM : ODD_SUM;
                group.execute(() -> sum.add(number));
            }
            group.forEach(member -> member.submit(() -> {}).syncUninterruptibly());
        });
    }

    private static void withPromises(int count) throws Exception {
        List<Future<Long>> promises = new ArrayList<>();
        for (long from = 0; from < count; from += BATCH) {
            for (long index = from; index < from + BATCH; index++) {
                long number = index;
                promises.add(loop.submit(() -> number));
            }
            for (Future<Long> promise : promises) {
                SUM.add(promise.get());
            }
            promises.clear();
        }
    }

    private static void untilDone(java.util.function.Consumer<CountDownLatch> start) throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        loop.execute(() -> start.accept(done));
        done.await();
    }

    private static void batch(long left, CountDownLatch done) {
        if (left == 0) {
            done.countDown();
            return;
        }
        for (long number = left - BATCH; number < left; number++) {
            loop.execute(add(number));
        }
        loop.execute(() -> batch(left - BATCH, done));
    }

    private static void link(long left, CountDownLatch done) {
        if (left == 0) {
            done.countDown();
            return;
        }
        SUM.add(left - 1);
        loop.execute(() -> link(left - 1, done));
    }

    private static double pingPong() throws Exception {
        EventLoop[] loops = {loop, Bench.loopOn(Bench.loadCore)};
        return Bench.nanosEach(Bench.scaled(20_000), trips -> untilDone(done -> pass(loops, 2 * trips, done))) / 1e3;
    }

    private static void pass(EventLoop[] loops, int left, CountDownLatch done) {
        if (left == 0) {
            done.countDown();
        } else {
            loops[1 - left % 2].execute(() -> pass(loops, left - 1, done));
        }
    }
}
