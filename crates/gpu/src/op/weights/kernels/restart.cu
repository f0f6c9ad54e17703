// Sets the count of units that have been handed out to zero.

extern "C" __global__ void restart(u32* handed_out) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    *handed_out = 0;
}
