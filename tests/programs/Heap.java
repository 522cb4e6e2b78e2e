/* SPDX-License-Identifier: GPL-2.0-or-later */

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Heap MIB: keeps that much of the JVM's heap in use, and ends if any of it changes. Given a number
 * of seconds in /tmp/measure, it reads at random for so long, and puts its rate in /tmp/speed.
 */
public final class Heap {
    private static final int CHUNK_LONGS = 8192;
    private static final int CHUNKS_PER_MIB = 16;
    private static final int PAUSE_MS = 200;
    private static final int BATCH = 4096;
    private static final Path REQUEST = Path.of("/tmp/measure");
    private static final Path ANSWER = Path.of("/tmp/speed");

    /* Each address depends on the last value. It is a field, so that no read can be left out. */
    private static long state;

    private static long valueAt(int chunk, int index) {
        return (long) chunk * CHUNK_LONGS + index + 1;
    }

    private static double readsPerSecond(long[][] chunks, int seconds) {
        long start = System.nanoTime();
        long reads = 0;

        while (System.nanoTime() - start < seconds * 1_000_000_000L) {
            for (int i = 0; i < BATCH; i++, reads++) {
                long[] chunk = chunks[(int) ((state >>> 33) % chunks.length)];

                state = state * 6364136223846793005L + chunk[(int) (state >>> 20) & CHUNK_LONGS - 1];
            }
        }
        return reads * 1e9 / (System.nanoTime() - start);
    }

    public static void main(String[] args) throws InterruptedException, IOException {
        long[][] chunks = new long[Integer.parseInt(args[0]) * CHUNKS_PER_MIB][];

        for (int chunk = 0; chunk < chunks.length; chunk++) {
            chunks[chunk] = new long[CHUNK_LONGS];
            for (int index = 0; index < CHUNK_LONGS; index++) {
                chunks[chunk][index] = valueAt(chunk, index);
            }
        }
        System.out.println("ready");

        for (int index = 0; ; index = (index + 521) % CHUNK_LONGS) {
            for (int chunk = 0; chunk < chunks.length; chunk++) {
                if (chunks[chunk][index] != valueAt(chunk, index)) {
                    throw new IllegalStateException("chunk " + chunk + " has changed");
                }
            }
            if (Files.exists(REQUEST)) {
                int seconds = Integer.parseInt(Files.readString(REQUEST).strip());

                Files.delete(REQUEST);
                Files.writeString(ANSWER, readsPerSecond(chunks, seconds) + "\n");
            }
            Thread.sleep(PAUSE_MS);
        }
    }
}
