// More of Hopper's ways to move data, beside those of hopper_units.cuh.

// True in one lane, always the same. Where the compiler cannot tell that a branch has one lane, it makes a loop of each copy,
// and ptxas 13.0 has been seen to lose a coordinate in those.
INLINE bool is_elected() {
    u32 is_chosen;
    asm volatile("{\n .reg .pred chosen;\n elect.sync _|chosen, 0xffffffff;\n selp.u32 %0, 1, 0, chosen;\n}" : "=r"(is_chosen));
    return is_chosen;
}

INLINE void load_bytes(u32 to, const void* from, u32 bytes, u32 barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(to), "l"(from), "r"(bytes), "r"(barrier) : "memory");
}

// Stores four 8 x 8 matrices of 16-bit elements. Each lane names one line.
template <bool TRANSPOSES>
INLINE void store_matrices(u32 line, const u32* words) {
    if constexpr (TRANSPOSES) {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                     ::"r"(line), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
    } else {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     ::"r"(line), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
    }
}
