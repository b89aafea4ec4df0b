import io.netty.channel.EventLoop;
import io.netty.channel.nio.NioEventLoopGroup;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;

/** Netty's side of each row. Arguments: the row, the divisor of its size, and the two cores. */
public final class Bench {
    static long divisor;
    static String serverCore;
    static String loadCore;

    public static void main(String[] arguments) throws Exception {
        divisor = Long.parseLong(arguments[1]);
        serverCore = arguments[2];
        loadCore = arguments[3];
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error.toString()));
        String row = arguments[0];
        if (row.startsWith("timer")) {
            System.out.println(Timers.measure(row));
        } else if (row.startsWith("submit") || row.matches("batch|chain|ping-pong")) {
            System.out.println(Tasks.measure(row));
        } else {
            Servers.serve(row);
        }
        System.exit(0);
    }

    static int scaled(long full) {
        return (int) Math.max(1, full / divisor);
    }

    static EventLoop loopOn(String core) throws Exception {
        EventLoop loop = new NioEventLoopGroup(1).next();
        loop.submit(() -> pin(core)).sync();
        return loop;
    }

    /** Only the calling thread: the compiler and the collector keep every core. */
    static void pin(String core) {
        try {
            String thread = new File("/proc/thread-self").getCanonicalFile().getName();
            check(new ProcessBuilder("taskset", "-pc", core, thread).start().waitFor() == 0);
        } catch (Exception error) {
            fail(error.toString());
        }
    }

    /** The live heap alone, which flatters Netty: it leaves out garbage and native memory. */
    static long liveBytes() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getType() == MemoryType.HEAP)
                .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                .sum();
    }

    static void check(boolean holds) {
        if (!holds) {
            fail("a check failed");
        }
    }

    private static void fail(String why) {
        new Exception(why).printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    /** What the tasks of one loop add their numbers to, with a cache line on each side. */
    static final class Sum {
        private final long[] cells = new long[32];

        void add(long number) {
            cells[16] += number;
        }

        long take() {
            long sum = cells[16];
            cells[16] = 0;
            return sum;
        }
    }

    interface Workload {
        void run(int count) throws Exception;
    }

    /** Nanoseconds for each of `count`, after four smaller runs have warmed the compiler up. */
    static double nanosEach(int count, Workload workload) throws Exception {
        for (int run = 0; run < 4; run++) {
            workload.run(Math.max(1, count / 5000) * 1000);
        }
        long started = System.nanoTime();
        workload.run(count);
        return (System.nanoTime() - started) / (double) count;
    }
}
