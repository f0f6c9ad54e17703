//! The functions of libtorch that we call, and its global settings.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

use kernsmith_core::DeviceKind;

use crate::tensor::{Handle, Returned};

/// `c10::ArrayRef<int64_t>`. One of `c10::SymInt` is the same, as long as the numbers are not hugely negative.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Lengths(*const i64, usize);

impl From<&[i64]> for Lengths {
    fn from(lengths: &[i64]) -> Self {
        Self(lengths.as_ptr(), lengths.len())
    }
}

/// `std::optional<T>` of a type that is copied bit by bit.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Optional<T>(pub T, pub bool);

/// `std::array<bool, 3>`.
#[repr(C)]
pub(crate) struct Mask(pub [bool; 3]);

/// `std::string_view`.
#[repr(C)]
pub(crate) struct Text(pub usize, pub *const u8);

/// What the stable interface calls with an operator's arguments, and takes its results from.
pub type Kernel = unsafe extern "C-unwind" fn(stack: *mut u64, arguments: u64, results: u64);

/// The version of the stable interface that we are written for: 2.10.
const INTERFACE: u64 = 2 << 56 | 10 << 48;
/// `at::Float32Op::CONV`.
const CONVOLUTIONS: i32 = 1;
/// `at::Float32Backend::MKLDNN`.
const ONEDNN: i32 = 2;
/// The greatest `at::Float32Precision` that keeps all the bits.
const IEEE: i32 = 1;

macro_rules! functions {
    ($($name:ident $(= $symbol:literal)?: fn($($argument:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        /// A loaded PyTorch.
        pub struct Aten {
            library: libloading::Library,
            $(pub(crate) $name: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
        }

        impl Aten {
            /// Loads PyTorch's [library](crate::library) for a kind of device, for the rest of the process.
            pub fn load(path: &Path, kind: DeviceKind) -> Result<&'static Self, String> {
                // The CPU's would bring in CUDA, which takes seconds.
                let path = if kind == DeviceKind::Cpu { &path.with_file_name("libtorch_cpu.so") } else { path };
                // In conda's PyTorch it is a link, and what it needs is beside the file itself.
                let path = path.canonicalize().map_err(|error| error.to_string())?;
                // SAFETY: PyTorch's initialisers have no preconditions, and it is never unloaded.
                let library = unsafe { libloading::Library::new(path) }
                    .map_err(|error| std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))?;
                Ok(Box::leak(Box::new(Self {
                    $($name: {
                        // SAFETY: the declared signature is the one in PyTorch's header.
                        let symbol = unsafe { library.get([$($symbol,)? stringify!($name)][0]) };
                        *symbol.map_err(|_| concat!("this version of PyTorch lacks ", stringify!($name)))?
                    },)*
                    library,
                })))
            }
        }
    };
}

functions! {
    aoti_torch_delete_tensor_object: fn(Handle) -> i32;
    aoti_torch_new_uninitialized_tensor: fn(*mut Handle) -> i32;
    aoti_torch_new_tensor_handle: fn(Handle, *mut Handle) -> i32;
    aoti_torch_is_defined: fn(Handle, *mut bool) -> i32;
    aoti_torch_get_dim: fn(Handle, *mut i64) -> i32;
    aoti_torch_get_sizes: fn(Handle, *mut *const i64) -> i32;
    aoti_torch_get_strides: fn(Handle, *mut *const i64) -> i32;
    aoti_torch_get_storage_size: fn(Handle, *mut i64) -> i32;
    aoti_torch_get_dtype: fn(Handle, *mut i32) -> i32;
    aoti_torch_get_device_type: fn(Handle, *mut i32) -> i32;
    aoti_torch_get_device_index: fn(Handle, *mut i32) -> i32;
    torch_get_const_data_ptr: fn(Handle, *mut usize) -> i32;
    torch_get_mutable_data_ptr: fn(Handle, *mut usize) -> i32;
    aoti_torch_create_tensor_from_blob: fn(usize, i64, *const i64, *const i64, i64, i32, i32, i32, *mut Handle) -> i32;
    aoti_torch_zero_: fn(Handle) -> i32;
    aoti_torch_library_init_impl: fn(*const c_char, *const c_char, *const c_char, u32, *mut *mut c_void) -> i32;
    torch_library_impl: fn(*mut c_void, *const c_char, Kernel, u64) -> i32;
    torch_list_size: fn(u64, *mut usize) -> i32;
    torch_list_get_item: fn(u64, usize, *mut i64) -> i32;
    torch_delete_list: fn(u64) -> i32;
    torch_get_num_threads: fn(*mut u32) -> i32;
    delete = "_ZdlPv": fn(*mut c_void);

    warning_handler = "_ZN3c1012WarningUtils19get_warning_handlerEv": fn() -> *const c_void;
    set_warning_handler = "_ZN3c1012WarningUtils19set_warning_handlerEPNS_14WarningHandlerE": fn(*const c_void);

    context = "_ZN2at13globalContextEv": fn() -> *mut c_void;
    set_threads = "_ZN2at15set_num_threadsEi": fn(i32);
    has_cudnn = "_ZNK2at7Context16userEnabledCuDNNEv": fn(*mut c_void) -> bool;
    has_onednn = "_ZNK2at7Context17userEnabledMkldnnEv": fn(*mut c_void) -> bool;
    allows_tf32 = "_ZNK2at7Context14allowTF32CuDNNESt8optionalINS_9Float32OpEE": fn(*mut c_void, Optional<i32>) -> bool;
    precision = "_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE": fn(*mut c_void, i32, i32) -> i32;
    allow_tf32 = "_ZN2at7Context17setAllowTF32CuDNNEb": fn(*mut c_void, bool);
    set_benchmark = "_ZN2at7Context17setBenchmarkCuDNNEb": fn(*mut c_void, bool);

    empty_strided = "_ZN2at4_ops13empty_strided4callEN3c108ArrayRefINS2_6SymIntEEES5_St8optionalINS2_10ScalarTypeEES6_INS2_6LayoutEES6_INS2_6DeviceEES6_IbE":
        fn(Lengths, Lengths, Optional<i8>, Optional<i8>, Optional<[i8; 2]>, Optional<bool>) -> Returned;
    copy = "_ZN2at4_ops5copy_4callERNS_6TensorERKS2_b": fn(Handle, Handle, bool) -> Handle;
    relu = "_ZN2at4_ops5relu_4callERNS_6TensorE": fn(Handle) -> Handle;
    gelu = "_ZN2at4_ops5gelu_4callERNS_6TensorESt17basic_string_viewIcSt11char_traitsIcEE": fn(Handle, Text) -> Handle;
    // These two pass by the dispatcher, and so by whatever has taken them over there.
    convolution = "_ZN2at25compositeexplicitautograd11convolutionERKNS_6TensorES3_RKSt8optionalIS1_EN3c108ArrayRefIlEESA_SA_bSA_l":
        fn(Handle, Handle, *const Optional<usize>, Lengths, Lengths, Lengths, bool, Lengths, i64) -> Returned;
    convolution_backward = "_ZN2at25compositeexplicitautograd20convolution_backwardERKNS_6TensorES3_S3_N3c1016OptionalArrayRefIlEENS4_8ArrayRefIlEES8_S8_bS8_lSt5arrayIbLm3EE":
        fn(Handle, Handle, Handle, Optional<Lengths>, Lengths, Lengths, Lengths, bool, Lengths, i64, Mask) -> Returned;
}

impl Aten {
    /// Whether the program leaves convolutions on this kind of device to the library that we race: cuDNN, or oneDNN at
    /// full precision.
    pub fn uses_usual_library(&self, is_cuda: bool) -> bool {
        // SAFETY: these only read the context, which lives as long as the process.
        unsafe {
            let context = (self.context)();
            match is_cuda {
                true => (self.has_cudnn)(context),
                false => (self.has_onednn)(context) && (self.precision)(context, ONEDNN, CONVOLUTIONS) <= IEEE,
            }
        }
    }

    /// Whether the program lets cuDNN's convolutions cut f32 to TF32.
    pub fn allows_tf32(&self) -> bool {
        // SAFETY: as above.
        unsafe { (self.allows_tf32)((self.context)(), Optional(CONVOLUTIONS, true)) }
    }

    /// The threads that an operator may use on the CPU.
    pub fn threads(&self) -> usize {
        let mut threads = 1;
        // SAFETY: the pointer is to a live integer.
        unsafe { (self.torch_get_num_threads)(&mut threads) };
        threads as usize
    }

    /// Sets that number.
    pub fn set_threads(&self, threads: usize) {
        // SAFETY: any positive number is valid.
        unsafe { (self.set_threads)(threads.max(1) as i32) }
    }

    /// A function that only some builds have, or that one of PyTorch's own libraries has.
    ///
    /// # Safety
    /// `F` must be its signature.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller's contract.
        unsafe { self.library.get(name) }.ok().map(|symbol| *symbol)
    }

    /// Has the dispatcher call `kernel` for one of PyTorch's operators on one kind of device, for the rest of the process.
    pub fn take_over(&self, operator: &CStr, key: &CStr, kernel: Kernel) -> bool {
        extern "C" fn ignore() {}
        // A `c10::WarningHandler` with its two destructors and its `process`. PyTorch warns when a kernel is replaced.
        static DEAF: &[extern "C" fn(); 3] = &[ignore; 3];
        let mut library = null_mut();
        // SAFETY: the names end in NUL, and the library object is never freed. The handler is this thread's own.
        unsafe {
            let handler = (self.warning_handler)();
            (self.set_warning_handler)((&raw const DEAF).cast());
            let (space, file) = (c"aten".as_ptr(), c"kernsmith".as_ptr());
            let is_taken = (self.aoti_torch_library_init_impl)(space, key.as_ptr(), file, 0, &mut library) == 0
                && (self.torch_library_impl)(library, operator.as_ptr(), kernel, INTERFACE) == 0;
            (self.set_warning_handler)(handler);
            is_taken
        }
    }

    /// Passes each number of a list on a kernel's stack to `take`, and frees the list.
    ///
    /// # Safety
    /// The word must be a list of integers or truth values, which is not used again.
    pub unsafe fn take_list(&self, list: u64, mut take: impl FnMut(i64)) {
        let (mut length, mut item) = (0, 0);
        // SAFETY: the caller's contract.
        unsafe {
            (self.torch_list_size)(list, &mut length);
            for index in 0..length {
                (self.torch_list_get_item)(list, index, &mut item);
                take(item);
            }
            (self.torch_delete_list)(list);
        }
    }

    /// The word inside an optional argument on a kernel's stack.
    ///
    /// # Safety
    /// The word must be such an argument, which is not used again.
    pub unsafe fn take_optional(&self, word: u64) -> Option<u64> {
        let boxed = std::ptr::with_exposed_provenance_mut::<u64>(word as usize);
        // SAFETY: PyTorch made the box with `new`.
        (!boxed.is_null()).then(|| unsafe { (boxed.read(), (self.delete)(boxed.cast())).0 })
    }
}
