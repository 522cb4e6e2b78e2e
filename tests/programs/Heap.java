/* SPDX-License-Identifier: GPL-2.0-or-later */

/** Heap MIB: keeps that much of the JVM's heap in use, and ends if any of it changes. */
public final class Heap {
    private static final int CHUNK_LONGS = 8192;
    private static final int CHUNKS_PER_MIB = 16;
    private static final int PAUSE_MS = 200;

    private static long valueAt(int chunk, int index) {
        return (long) chunk * CHUNK_LONGS + index + 1;
    }

    public static void main(String[] args) throws InterruptedException {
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
            Thread.sleep(PAUSE_MS);
        }
    }
}
