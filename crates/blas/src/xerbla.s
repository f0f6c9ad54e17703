// `Handlers`, in xerbla.rs. Stable Rust cannot spell a weak reference.
.weak xerbla_
.weak cblas_xerbla
.weak RowMajorStrg

.pushsection .data.rel.ro.kernsmith_handlers, "aw"
.balign 8
.globl KERNSMITH_HANDLERS
.hidden KERNSMITH_HANDLERS
KERNSMITH_HANDLERS:
    .quad xerbla_
    .quad cblas_xerbla
    .quad RowMajorStrg
.popsection
