import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.netty.channel.EventLoop;
import io.netty.util.concurrent.ScheduledFuture;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;

/** The timer rows, with the same delays and orders as `timers.rs`. */
final class Timers {
    private static final long SECOND = 1_000_000_000;
    private static final long SHORT = 200_000;
    private static final Bench.Sum SUM = new Bench.Sum();
    private static EventLoop loop;

    static double measure(String row) throws Exception {
        loop = Bench.loopOn(Bench.serverCore);
        Bench.pin(Bench.loadCore);
        return switch (row) {
            case "timer-cancel" -> loop.submit(() -> cancel(1_000_000, 1000, 5_000_000)).get();
            case "timer-10" -> loop.submit(() -> cancel(10, 10, 2_000_000)).get();
            case "timer-10m" -> loop.submit(() -> cancel(10_000_000, 0, 1_000_000)).get();
            case "timer-remote" -> Bench.nanosEach(Bench.scaled(200_000), Timers::remote);
            case "timer-fire" -> fire();
            case "timer-memory" -> loop.submit(Timers::memory).get();
            case "timer-late" -> lateness();
            default -> throw new IllegalArgumentException(row);
        };
    }

    private static long scatter(long number, long span) {
        return Math.multiplyHigh(number * 0x9E3779B97F4A7C15L >>> 1, 2 * span);
    }

    private static ScheduledFuture<?> distant(long number) {
        return loop.schedule(() -> SUM.add(number), 60 * SECOND + scatter(number, 60 * SECOND), NANOSECONDS);
    }

    /** Replaces the timer that was made `lag` earlier or, if that is zero, any one. */
    private static double cancel(int size, int lag, long count) throws Exception {
        ScheduledFuture<?>[] pending = new ScheduledFuture<?>[Math.max(lag, Bench.scaled(size))];
        Arrays.setAll(pending, Timers::distant);
        return Bench.nanosEach(Bench.scaled(count), cancels -> {
            int next = 0;
            for (int number = 0; number < cancels; number++) {
                next = next + 1 == lag ? 0 : next + 1;
                int slot = lag == 0 ? (int) scatter(number, pending.length) : pending.length - 1 - next;
                ScheduledFuture<?> old = pending[slot];
                pending[slot] = distant(number);
                Bench.check(old.cancel(false));
            }
        });
    }

    private static void remote(int count) throws Exception {
        ScheduledFuture<?>[] pending = new ScheduledFuture<?>[count];
        Arrays.setAll(pending, Timers::distant);
        loop.submit(() -> {}).sync();
        for (long number = 0; number < count; number++) {
            Bench.check(pending[(int) (number * 104_729 % count)].cancel(false));
        }
        loop.submit(() -> {}).sync();
    }

    private static double fire() throws Exception {
        var system = (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        for (int run = 0; run < 3; run++) {
            fire(Bench.scaled(200_000), Bench.scaled(SECOND / 5));
        }
        long before = system.getProcessCpuTime();
        fire(Bench.scaled(1_000_000), Bench.scaled(SECOND));
        return (system.getProcessCpuTime() - before) / (double) Bench.scaled(1_000_000);
    }

    private static void fire(int count, long span) throws Exception {
        loop.submit(() -> {
            for (long index = 0; index < count; index++) {
                long number = index;
                loop.schedule(() -> SUM.add(number), scatter(number, span), NANOSECONDS);
            }
            return loop.schedule(() -> {}, span, NANOSECONDS);
        }).get().sync();
        Bench.check(SUM.take() == (long) count * (count - 1) / 2);
    }

    private static double memory() {
        long count = Bench.scaled(1_000_000);
        long before = Bench.liveBytes();
        for (long number = 0; number < count; number++) {
            distant(number);
        }
        return (Bench.liveBytes() - before) / (double) count;
    }

    private static double lateness() throws Exception {
        long[] samples = new long[Bench.scaled(500)];
        CountDownLatch done = new CountDownLatch(1);
        loop.execute(() -> sample(samples, 0, done));
        done.await();
        Arrays.sort(samples);
        return samples[samples.length / 2] / 1e3;
    }

    private static void sample(long[] samples, int index, CountDownLatch done) {
        if (index == samples.length) {
            done.countDown();
            return;
        }
        long due = System.nanoTime() + SHORT;
        loop.schedule(() -> {
            samples[index] = System.nanoTime() - due;
            sample(samples, index + 1, done);
        }, SHORT, NANOSECONDS);
    }
}
