.cfi_startproc
// The frame record, then a `Frame` of 104 bytes, and 8 more to align the stack.
    stp x29, x30, [sp, #-128]!
.cfi_def_cfa_offset 128
.cfi_offset x29, -128
.cfi_offset x30, -120
    mov x29, sp
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    stp d0, d1, [sp, #80]
    add x10, sp, #128
    stp x10, x30, [sp, #96]
    str xzr, [sp, #112]

    add x0, sp, #16
    blr x9

// A function that is protected against stray branches accepts one through x16.
    mov x16, x0
    ldr x10, [sp, #112]
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x4, x5, [sp, #48]
    ldp x6, x7, [sp, #64]
    ldp d0, d1, [sp, #80]
    ldp x29, x30, [sp], #128
.cfi_def_cfa_offset 0
.cfi_restore x29
.cfi_restore x30
    cbz x16, 2f
    br x16
2:  mov x0, x10
    ret
.cfi_endproc
