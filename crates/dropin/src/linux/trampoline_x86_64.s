.cfi_startproc
// A `Frame` of 104 bytes, which also aligns the stack.
    sub rsp, 104
.cfi_adjust_cfa_offset 104
    mov [rsp], rdi
    mov [rsp + 8], rsi
    mov [rsp + 16], rdx
    mov [rsp + 24], rcx
    mov [rsp + 32], r8
    mov [rsp + 40], r9
    movsd [rsp + 64], xmm0
    movsd [rsp + 72], xmm1
    lea rax, [rsp + 112]
    mov [rsp + 80], rax
    mov rax, [rsp + 104]
    mov [rsp + 88], rax
    mov qword ptr [rsp + 96], 0

    mov rdi, rsp
    call r11

    mov r11, rax
    mov rax, [rsp + 96]
    mov rdi, [rsp]
    mov rsi, [rsp + 8]
    mov rdx, [rsp + 16]
    mov rcx, [rsp + 24]
    mov r8, [rsp + 32]
    mov r9, [rsp + 40]
    movsd xmm0, [rsp + 64]
    movsd xmm1, [rsp + 72]
    add rsp, 104
.cfi_adjust_cfa_offset -104
    test r11, r11
    jz 2f
    jmp r11
2:  ret
.cfi_endproc
