// Holds its multiprocessor until it is told to stop, or about ten seconds have passed.
// The flags are: stop, the blocks that have started, and whether one gave up waiting.

extern "C" __global__ void occupy(volatile u32* flags) {
    atomicAdd((u32*)flags + 1, 1);
    const i64 start = clock64();
    while (!flags[0]) {
        if (clock64() - start > 20000000000) {
            flags[2] = 1;
            break;
        }
    }
}
