import static java.nio.charset.StandardCharsets.US_ASCII;

import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.*;
import io.netty.channel.group.ChannelGroup;
import io.netty.channel.group.ChannelMatchers;
import io.netty.channel.group.DefaultChannelGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LineBasedFrameDecoder;
import java.net.InetSocketAddress;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Supplier;

/** The socket rows: one loop, pooled direct buffers, void promises, and a flush for each round. */
final class Servers {
    private static final Echo ECHO = new Echo();
    private static EventLoop loop;

    /** Prints its address, and then the size of its live heap for each line of input. */
    static void serve(String row) throws Exception {
        loop = Bench.loopOn(Bench.serverCore);
        Supplier<ChannelHandler[]> handlers = handlers(row);
        Channel server = new ServerBootstrap()
                .group(loop)
                .channel(NioServerSocketChannel.class)
                .childOption(ChannelOption.RCVBUF_ALLOCATOR, new AdaptiveRecvByteBufAllocator(64, 2048, 256 * 1024))
                .childHandler(new ChannelInitializer<>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        channel.pipeline().addLast(handlers.get());
                    }
                })
                .bind("127.0.0.1", 0)
                .sync()
                .channel();
        System.out.println("127.0.0.1:" + ((InetSocketAddress) server.localAddress()).getPort());
        while (System.in.read() >= 0) {
            System.out.println(Bench.liveBytes());
        }
    }

    /** Frames keep their header or delimiter, so that a reply needs no encoder. */
    private static Supplier<ChannelHandler[]> handlers(String row) {
        if (row.startsWith("framed")) {
            return () -> new ChannelHandler[] {new LengthFieldBasedFrameDecoder(16 << 20, 0, 4), ECHO};
        }
        if (row.equals("echo-flood")) {
            for (int task = 0; task < 1000; task++) {
                loop.execute(new Flood());
            }
        }
        Room room = new Room();
        Feeder feeder = new Feeder();
        return switch (row) {
            case "lines" -> () -> new ChannelHandler[] {new LineBasedFrameDecoder(1 << 20, false, true), ECHO};
            case "fan-out" -> () -> new ChannelHandler[] {new LineBasedFrameDecoder(1 << 20, false, true), room};
            case "relay" -> () -> new ChannelHandler[] {new Relay(null)};
            case "write-remote" -> () -> new ChannelHandler[] {feeder};
            default -> () -> new ChannelHandler[] {ECHO};
        };
    }

    @ChannelHandler.Sharable
    private static class Echo extends ChannelInboundHandlerAdapter {
        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            context.write(message, context.voidPromise());
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            context.flush();
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
            context.close();
        }
    }

    private static final class Flood implements Runnable {
        private long state = 1;

        @Override
        public void run() {
            for (int step = 0; step < 300; step++) {
                state = (state ^ state >>> 7) * 31;
            }
            loop.execute(this);
        }
    }

    private static final class Room extends Echo {
        private final ChannelGroup members = new DefaultChannelGroup(loop);

        @Override
        public void channelActive(ChannelHandlerContext context) {
            members.add(context.channel());
            context.writeAndFlush(Unpooled.copiedBuffer("welcome\n", US_ASCII));
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object line) {
            members.write(line, ChannelMatchers.isNot(context.channel()), true);
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            members.flush();
        }
    }

    /** Answers each read with a burst from another thread, and flushes once at its end. */
    private static final class Feeder extends Echo {
        private final ExecutorService producer = Executors.newSingleThreadExecutor();
        private final byte[] message = "x".repeat(64).getBytes(US_ASCII);

        Feeder() {
            producer.execute(() -> Bench.pin(Bench.serverCore));
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object request) {
            ((ByteBuf) request).release();
            producer.execute(() -> {
                for (int count = 0; count < 10_000; count++) {
                    context.write(context.alloc().directBuffer(64).writeBytes(message), context.voidPromise());
                }
                context.flush();
            });
        }
    }

    private static final class Relay extends Echo {
        private Channel other;

        Relay(Channel other) {
            this.other = other;
        }

        @Override
        public void channelActive(ChannelHandlerContext context) {
            if (other == null) {
                Channel client = context.channel();
                client.config().setAutoRead(false);
                other = new Bootstrap()
                        .group(loop)
                        .channel(NioSocketChannel.class)
                        .handler(new Relay(client))
                        .connect("127.0.0.2", ((InetSocketAddress) client.localAddress()).getPort())
                        .addListener(connected -> client.config().setAutoRead(true))
                        .channel();
            }
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object bytes) {
            other.writeAndFlush(bytes, other.voidPromise());
            context.channel().config().setAutoRead(other.isWritable());
        }

        @Override
        public void channelWritabilityChanged(ChannelHandlerContext context) {
            if (context.channel().isWritable()) {
                other.config().setAutoRead(true);
            }
        }

        @Override
        public void channelInactive(ChannelHandlerContext context) {
            other.close();
        }
    }
}
