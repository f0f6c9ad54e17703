//! Reading a call of `cublasLtMatmul`: D = epilogue(alpha·op(A)·op(B) + beta·C). The numbers are `cublasLt.h`'s.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use kernsmith_core::{Epilogue, Gemm, Order, Trans};
use kernsmith_dispatch::Host;
use kernsmith_dropin::system::{Arguments, Object};
use kernsmith_gpu::cuda::driver::Handle;

use crate::own_bits::{self, Algorithm};
use crate::product::Product;
use crate::quantized;
use crate::serve::serve;
use crate::types::{self, INVALID, Unsupported, size};

const LAYOUT_TYPE: c_int = 0;
const LAYOUT_ORDER: c_int = 1;
const LAYOUT_ROWS: c_int = 2;
const LAYOUT_COLS: c_int = 3;
const LAYOUT_LD: c_int = 4;
const LAYOUT_BATCH_COUNT: c_int = 5;
const LAYOUT_STRIDED_BATCH_OFFSET: c_int = 6;
const LAYOUT_BATCH_MODE: c_int = 8;

const DESC_COMPUTE_TYPE: c_int = 0;
const DESC_SCALE_TYPE: c_int = 1;
const DESC_POINTER_MODE: c_int = 2;
const DESC_TRANSA: c_int = 3;
const DESC_TRANSB: c_int = 4;
const DESC_TRANSC: c_int = 5;
const DESC_FILL_MODE: c_int = 6;
const DESC_EPILOGUE: c_int = 7;
const DESC_BIAS_POINTER: c_int = 8;
const DESC_BIAS_BATCH_STRIDE: c_int = 10;
const DESC_SM_COUNT_TARGET: c_int = 15;
pub const DESC_INPUT_SCALE_POINTERS: [c_int; 2] = [17, 18];
/// The scales of C and D, and where D's greatest value and its computed scales go.
const DESC_OUTPUT_SCALING_POINTERS: [c_int; 4] = [19, 20, 21, 36];
const DESC_BIAS_DATA_TYPE: c_int = 26;
/// The counters by which, in CUDA 12, a product and a kernel on another stream wait for each other.
const DESC_ATOMIC_SYNC_POINTERS: [c_int; 2] = [29, 30];
const DESC_BATCH_INVARIANCE_FLAGS: c_int = 41;

const PREFERENCE_REDUCTION_SCHEME_MASK: c_int = 3;

const SCALED: Unsupported = "scaled operands";
const FILL_MODE_FULL: i32 = 2;
const BATCH_INVARIANCE_UNSET: i32 = 0x8000;

type Getter = unsafe extern "C" fn(Handle, c_int, *mut c_void, usize, *mut usize) -> c_int;

/// The functions that read descriptors, whose bytes differ from version to version.
pub struct Getters {
    operation: Getter,
    layout: Getter,
    preference: Getter,
}

impl Getters {
    pub fn new(cublas: &Object) -> Option<Self> {
        // SAFETY: these are the functions' signatures.
        unsafe {
            Some(Self {
                operation: cublas.function("cublasLtMatmulDescGetAttribute")?.cast(),
                layout: cublas.function("cublasLtMatrixLayoutGetAttribute")?.cast(),
                preference: cublas.function("cublasLtMatmulPreferenceGetAttribute")?.cast(),
            })
        }
    }

    /// Whether a preference allows no way of adding up a split sum.
    ///
    /// # Safety
    /// It must be null or one of this library's.
    pub unsafe fn forbids_split_k(&self, preference: Handle) -> bool {
        let descriptor = Descriptor { handle: preference, getter: self.preference };
        !preference.is_null() && descriptor.get::<u32>(PREFERENCE_REDUCTION_SCHEME_MASK) == Ok(0)
    }
}

/// A live descriptor, with the getter of its kind.
#[derive(Clone, Copy)]
pub struct Descriptor {
    handle: Handle,
    getter: Getter,
}

impl Descriptor {
    /// An attribute that is an integer. It fails for one that this version of cuBLASLt lacks.
    pub fn get<T: Default + Into<i64>>(self, attribute: c_int) -> Result<T, Unsupported> {
        let (mut value, mut written) = (T::default(), 0);
        // SAFETY: the descriptor is live, and `T` is an integer whose size is given.
        let status =
            unsafe { (self.getter)(self.handle, attribute, (&raw mut value).cast(), size_of::<T>(), &mut written) };
        if status == 0 { Ok(value) } else { Err(INVALID) }
    }

    fn has_any(self, pointers: &[c_int]) -> bool {
        pointers.iter().any(|&pointer| self.get::<i64>(pointer).is_ok_and(|address| address != 0))
    }
}

/// What a layout descriptor says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Matrix {
    pub data_type: c_int,
    pub order: Order,
    pub rows: usize,
    pub columns: usize,
    pub ld: usize,
    pub batch: usize,
    stride: usize,
}

impl Matrix {
    fn read(layout: Descriptor) -> Result<Self, Unsupported> {
        if layout.get::<i32>(LAYOUT_BATCH_MODE).is_ok_and(|mode| mode != 0) {
            return Err("a batch of pointers");
        }
        let batch = size(layout.get::<i32>(LAYOUT_BATCH_COUNT)?.into())?;
        Ok(Self {
            data_type: layout.get(LAYOUT_TYPE)?,
            order: match layout.get::<i32>(LAYOUT_ORDER)? {
                0 => Order::Col,
                1 => Order::Row,
                _ => return Err("a tiled layout"),
            },
            rows: size(layout.get(LAYOUT_ROWS)?)?,
            columns: size(layout.get(LAYOUT_COLS)?)?,
            ld: size(layout.get(LAYOUT_LD)?)?,
            batch,
            stride: if batch > 1 { size(layout.get(LAYOUT_STRIDED_BATCH_OFFSET)?)? } else { 0 },
        })
    }

    /// The rows and columns of op(self), and the op that gives the same matrix if the memory is read in this order.
    fn applied(&self, trans: Trans, order: Order) -> ((usize, usize), Trans) {
        let shape = if trans == Trans::N { (self.rows, self.columns) } else { (self.columns, self.rows) };
        (shape, if self.order == order { trans } else { trans.flipped() })
    }
}

/// The arguments of a call.
pub struct Matmul {
    pub operation: Descriptor,
    /// A, B and D.
    pub matrices: [Matrix; 3],
    /// Of A, B, C and D.
    pub addresses: [u64; 4],
    /// Of C and D.
    layouts: [Descriptor; 2],
    /// Alpha and beta.
    pub scalars: [*const c_void; 2],
    workspace: Range<u64>,
    pub stream: Handle,
    pub wants_own_bits: bool,
}

/// Queues our kernels for a call if they beat the host's, and says whether it did.
///
/// # Safety
/// The arguments must be those of a valid call, to the library of these getters.
pub unsafe fn serve_matmul(arguments: Arguments, getters: &Getters, host: &'static Host) -> Result<bool, Unsupported> {
    // SAFETY: the caller's contract.
    unsafe {
        match Matmul::read(arguments, getters)? {
            call if !quantized::is_narrow(call.matrices[0].data_type) => serve(&call.product()?, host),
            _ if quantized::is_in_operator() => Ok(false),
            call => serve(&quantized::read(&call)?, host),
        }
    }
}

impl Matmul {
    /// A call's algorithm is no obstacle as such: programs pass whichever the heuristic proposed.
    unsafe fn read(mut next: Arguments, getters: &Getters) -> Result<Self, Unsupported> {
        let layout = |handle| Descriptor { handle, getter: getters.layout };
        // SAFETY: the arguments are read in the signature's order.
        unsafe {
            let (_library, operation) = (next.word(), Descriptor { handle: next.pointer(), getter: getters.operation });
            let alpha = next.pointer::<c_void>();
            let [(a, layout_a), (b, layout_b)] = [(); 2].map(|()| (next.word() as u64, layout(next.pointer())));
            let beta = next.pointer::<c_void>();
            let [(c, layout_c), (d, layout_d)] = [(); 2].map(|()| (next.word() as u64, layout(next.pointer())));
            let algorithm = next.pointer::<Algorithm>().as_ref();
            let (workspace, workspace_bytes, stream) = (next.word(), next.word(), next.pointer());

            if [operation, layout_a, layout_b, layout_d].iter().any(|descriptor| descriptor.handle.is_null()) {
                return Err(INVALID);
            }
            let is_invariant = |flags: i32| flags != 0 && flags != BATCH_INVARIANCE_UNSET;
            Ok(Self {
                operation,
                matrices: [Matrix::read(layout_a)?, Matrix::read(layout_b)?, Matrix::read(layout_d)?],
                addresses: [a, b, c, d],
                layouts: [layout_c, layout_d],
                scalars: [alpha, beta].map(<*mut _>::cast_const),
                workspace: workspace as u64..workspace.saturating_add(workspace_bytes) as u64,
                stream,
                wants_own_bits: operation.get(DESC_BATCH_INVARIANCE_FLAGS).is_ok_and(is_invariant)
                    || algorithm.is_some_and(|algorithm| own_bits::is_unsplit(operation.handle, algorithm)),
            })
        }
    }

    /// The call as a product of 16 bits or more.
    unsafe fn product(&self) -> Result<Product, Unsupported> {
        let (gemm, [a, b, c, d], [layout_c, layout_d]) = (self.gemm()?, self.addresses, self.layouts);
        self.check_plain()?;
        if types::dtype(self.arithmetic()?[1])? != gemm.dtype.accumulator() {
            return Err("mixed types");
        } else if self.operation.has_any(&DESC_INPUT_SCALE_POINTERS) {
            return Err(SCALED);
        }
        let (epilogue, bias) = self.epilogue()?;
        // SAFETY: the scalars are now known to be on the host, and of the accumulator's type.
        let [alpha, beta] = self.scalars.map(|scalar| unsafe { types::scalar(scalar, gemm.dtype) });
        let (alpha, beta) = (alpha?, beta?);
        if beta != 0.0
            && !(c == d && (layout_c.handle == layout_d.handle || Matrix::read(layout_c)? == self.matrices[2]))
        {
            return Err("C apart from D");
        }
        let product = Product::new(Gemm { epilogue, ..gemm }, [a, b, d, bias], [alpha, beta], self.stream)?;
        Ok(Product { workspace: self.workspace.clone(), wants_own_bits: self.wants_own_bits, ..product })
    }

    fn gemm(&self) -> Result<Gemm, Unsupported> {
        let ([a, b, d], [of_a, of_b]) = (self.matrices, self.transposes()?);
        let dtypes = self.matrices.map(|matrix| types::dtype(matrix.data_type));
        let (dtype, out) = types::operand_types([dtypes[0]?, dtypes[1]?, dtypes[2]?])?;
        let (((m, k), trans_a), ((depth, n), trans_b)) = (a.applied(of_a, d.order), b.applied(of_b, d.order));
        if (m, n, k) != (d.rows, d.columns, depth) || [a.batch, b.batch] != [d.batch; 2] {
            return Err("layouts of different sizes");
        }
        Ok(Gemm {
            batch: d.batch,
            out,
            math: types::math(dtype, self.operation.get(DESC_COMPUTE_TYPE)?)?,
            order: d.order,
            trans_a,
            trans_b,
            lda: a.ld,
            ldb: b.ld,
            ldc: d.ld,
            stride_a: a.stride,
            stride_b: b.stride,
            stride_c: d.stride,
            ..Gemm::new(m, n, k, dtype)
        })
    }

    /// Of A and of B.
    pub fn transposes(&self) -> Result<[Trans; 2], Unsupported> {
        Ok([types::trans(self.operation.get(DESC_TRANSA)?)?, types::trans(self.operation.get(DESC_TRANSB)?)?])
    }

    /// The compute type, and the type of the scalars.
    pub fn arithmetic(&self) -> Result<[c_int; 2], Unsupported> {
        Ok([self.operation.get(DESC_COMPUTE_TYPE)?, self.operation.get(DESC_SCALE_TYPE)?])
    }

    /// Checks that the scalars are on the host, and that the operation asks for nothing beyond a product, its inputs' scales
    /// and an epilogue.
    pub fn check_plain(&self) -> Result<(), Unsupported> {
        let operation = self.operation;
        if operation.get::<i32>(DESC_POINTER_MODE)? != types::POINTER_MODE_HOST {
            Err(types::SCALARS_ON_DEVICE)
        } else if operation.get::<i32>(DESC_TRANSC)? != 0 || operation.get::<i32>(DESC_FILL_MODE)? != FILL_MODE_FULL {
            Err("a transposed or triangular C")
        } else if operation.get::<i32>(DESC_SM_COUNT_TARGET)? != 0 {
            Err(types::PART_OF_THE_GPU)
        } else if operation.has_any(&DESC_OUTPUT_SCALING_POINTERS) {
            Err(SCALED)
        } else if operation.has_any(&DESC_ATOMIC_SYNC_POINTERS) {
            Err("atomic synchronisation")
        } else {
            Ok(())
        }
    }

    /// The epilogue, and the address of its bias.
    pub fn epilogue(&self) -> Result<(Epilogue, u64), Unsupported> {
        let (operation, d) = (self.operation, self.matrices[2]);
        let epilogue = match operation.get::<i32>(DESC_EPILOGUE)? {
            1 => return Ok((Epilogue::None, 0)),
            4 => Epilogue::Bias,
            6 => Epilogue::BiasRelu,
            36 => Epilogue::BiasGelu,
            _ => return Err("another epilogue"),
        };
        let address = operation.get::<i64>(DESC_BIAS_POINTER)?;
        let has_result_type = [-1, d.data_type].contains(&operation.get(DESC_BIAS_DATA_TYPE)?);
        let is_shared = d.batch == 1 || operation.get::<i64>(DESC_BIAS_BATCH_STRIDE)? == 0;
        // cuBLASLt's bias has a value for each row, and ours for each element of a line.
        let is_ours = address != 0 && has_result_type && is_shared && d.order == Order::Col;
        if is_ours { Ok((epilogue, address as u64)) } else { Err("another kind of bias") }
    }
}
