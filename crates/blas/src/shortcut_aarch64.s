// The loads of a shortcut's fields depend on that of its address, and so come after it.
    adrp x9, {shortcuts}
    add x9, x9, :lo12:{shortcuts}
    and x10, x30, #255
    ldr x9, [x9, x10, lsl #3]
    cbz x9, 2f
    ldp x10, x16, [x9], #16
    cmp x10, x30
    b.ne 2f

    mov x10, #1
.irp argument, 0, 1, 2, 3, 4, 5, 6
.if ({sizes} >> \argument) & 1
.if {by_reference}
    ldr w11, [x\argument]
.else
    mov w11, w\argument
.endif
    mul x10, x10, x11
.endif
.endr

    cmp x10, #{products}
    b.hs 2f
    ldrb w11, [x9, x10]
    cbz w11, 2f
    br x16
2:
