// Only rax, r10 and r11 are free.
    movzx eax, byte ptr [rsp]
    lea r11, [rip + {shortcuts}]
    mov r11, [r11 + 8 * rax]
    test r11, r11
    jz 2f
    mov rax, [rsp]
    cmp rax, [r11]
    jne 2f

    mov eax, 1
.set .Lsizes, {sizes}
.irp argument, rdi, rsi, rdx, rcx, r8, r9, [rsp+8]
.if .Lsizes & 1
    mov r10, \argument
.if {by_reference}
    mov r10d, [r10]
.else
    mov r10d, r10d
.endif
    imul rax, r10
.endif
.set .Lsizes, .Lsizes >> 1
.endr

    cmp rax, {products}
    jae 2f
    mov r10, rax
    shr r10, 6
    mov r10, [r11 + 8 * r10 + 16]
    bt r10, rax
    jnc 2f
    jmp qword ptr [r11 + 8]
2:
