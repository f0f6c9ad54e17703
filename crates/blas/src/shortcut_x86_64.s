// Only rax, r10 and r11 are free.
    movzx eax, byte ptr [rsp]
    lea r11, [rip + {shortcuts}]
    mov r11, [r11 + 8 * rax]
    test r11, r11
    jz 2f
    mov rax, [rsp]
    cmp rax, [r11]
    jne 2f

// The last size goes to eax, and any others multiply it.
.set .Lsizes, {sizes} << 1
.irp argument, [rsp+8], r9, r8, rcx, rdx, rsi, rdi
.if .Lsizes & 0x80
.if .Lsizes >> 8
    mov r10, \argument
.if {by_reference}
    mov r10d, [r10]
.else
    mov r10d, r10d
.endif
    imul rax, r10
.else
    mov rax, \argument
.if {by_reference}
    mov eax, [rax]
.else
    mov eax, eax
.endif
.endif
.endif
.set .Lsizes, .Lsizes << 1
.endr

    cmp rax, {products}
    jae 2f
    cmp byte ptr [r11 + rax + 16], 0
    je 2f
    jmp qword ptr [r11 + 8]
2:
