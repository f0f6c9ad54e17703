//! A reference to one of PyTorch's tensors.

use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::ptr::null_mut;
use std::slice;

use kernsmith_core::DType;

use crate::Aten;
use crate::functions::Optional;

/// An `at::Tensor*`. Such a tensor is one word, which points to what it shares with its copies.
pub type Handle = *mut c_void;

/// Up to three tensors that a C++ function returns. C++ returns even one through memory, and so does a struct of this size.
#[repr(C)]
pub(crate) struct Returned(pub [MaybeUninit<usize>; 3]);

/// A `c10::ScalarType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(pub i32);

#[expect(missing_docs, reason = "these are the types' names")]
impl Type {
    pub const U8: Self = Self(0);
    pub const I8: Self = Self(1);
    pub const I32: Self = Self(3);
    pub const I64: Self = Self(4);
    pub const E5M2: Self = Self(23);
    pub const E4M3: Self = Self(24);
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self(match dtype {
            DType::F16 => 5,
            DType::F32 => 6,
            DType::F64 => 7,
            DType::Bf16 => 15,
        })
    }
}

/// A device, as `c10::Device` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    kind: i32,
    /// The number of a GPU.
    pub index: i32,
}

impl Place {
    /// The CPU.
    pub const CPU: Self = Self { kind: 0, index: -1 };

    /// A GPU.
    pub const fn cuda(index: i32) -> Self {
        Self { kind: 1, index }
    }

    /// A small number that tells it from every other.
    pub const fn code(self) -> i64 {
        (self.kind as i64) << 8 | self.index as u8 as i64
    }

    /// Whether it is a GPU.
    pub const fn is_cuda(self) -> bool {
        self.kind == 1
    }
}

/// The operands of a problem that one of PyTorch's operators is to compute.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    /// The address of each.
    pub operands: &'a [usize],
    /// Where they are.
    pub place: Place,
    /// Whether the result must be copied there from the tensor that PyTorch makes, which a program would simply keep.
    pub wants_result: bool,
}

/// Keeps a tensor alive. It may be undefined, as an absent result is.
pub struct Tensor {
    pub(crate) aten: &'static Aten,
    pub(crate) handle: Handle,
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (self.aten.aoti_torch_delete_tensor_object)(self.handle) };
    }
}

impl Clone for Tensor {
    /// Another reference to the same tensor.
    fn clone(&self) -> Self {
        Self { aten: self.aten, handle: self.ask(self.aten.aoti_torch_new_tensor_handle) }
    }
}

impl Aten {
    /// Takes a tensor from a kernel's stack.
    ///
    /// # Safety
    /// The word must be a tensor, which nothing else frees.
    pub unsafe fn take_tensor(&'static self, word: u64) -> Tensor {
        Tensor { aten: self, handle: std::ptr::with_exposed_provenance_mut(word as usize) }
    }

    /// The same for an optional argument.
    ///
    /// # Safety
    /// The word must be such an argument, which is not used again.
    pub unsafe fn take_optional_tensor(&'static self, word: u64) -> Option<Tensor> {
        // SAFETY: the caller's contract.
        unsafe { self.take_optional(word).map(|word| self.take_tensor(word)).filter(Tensor::is_defined) }
    }

    /// The undefined tensor.
    pub fn undefined(&'static self) -> Tensor {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { (self.aoti_torch_new_uninitialized_tensor)(&mut handle) };
        Tensor { aten: self, handle }
    }

    /// Takes over a tensor that C++ has just returned. The undefined one that it replaces counts no references.
    pub(crate) unsafe fn adopt(&'static self, returned: MaybeUninit<usize>) -> Tensor {
        let tensor = self.undefined();
        // SAFETY: the handle points to one word, and the caller has a tensor in `returned`.
        unsafe { tensor.handle.cast::<usize>().write(returned.assume_init()) };
        tensor
    }

    /// A tensor from PyTorch's allocator. PyTorch's exception passes through if there is no room.
    pub fn empty(&'static self, sizes: &[i64], strides: &[i64], of: Type, place: Place) -> Tensor {
        let (code, device) = (of.0 as i8, [place.kind as i8, place.index as i8]);
        // SAFETY: PyTorch checks the sizes, and returns one tensor.
        unsafe {
            let (layout, pinned) = (Optional(0, false), Optional(false, false));
            self.adopt(
                (self.empty_strided)(
                    sizes.into(),
                    strides.into(),
                    Optional(code, true),
                    layout,
                    Optional(device, true),
                    pinned,
                )
                .0[0],
            )
        }
    }

    /// A tensor that is a view of our own memory.
    pub(crate) fn view(
        &'static self,
        address: usize,
        [sizes, strides]: [&[i64]; 2],
        Type(code): Type,
        place: Place,
    ) -> Option<Tensor> {
        let (mut handle, rank) = (null_mut(), sizes.len() as i64);
        // SAFETY: both lists have that rank, and the memory is not touched here.
        let status = unsafe {
            (self.aoti_torch_create_tensor_from_blob)(
                address,
                rank,
                sizes.as_ptr(),
                strides.as_ptr(),
                0,
                code,
                place.kind,
                place.index,
                &mut handle,
            )
        };
        (status == 0).then(|| Tensor { aten: self, handle })
    }
}

/// The strides of a tensor with no gaps, whose second dimension is the contiguous one if `channels_last`.
pub fn dense_strides(sizes: &[i64], channels_last: bool) -> Vec<i64> {
    let inner = |from: usize| sizes[from..].iter().product::<i64>();
    let stride = |dimension: usize| match dimension {
        1 if channels_last => 1,
        2.. if channels_last => inner(dimension + 1) * sizes[1],
        _ => inner(dimension + 1),
    };
    (0..sizes.len()).map(stride).collect()
}

impl Tensor {
    fn ask<T: Default>(&self, getter: unsafe extern "C-unwind" fn(Handle, *mut T) -> i32) -> T {
        let mut value = T::default();
        // SAFETY: the handle is live. A getter that fails leaves the value as it was.
        unsafe { getter(self.handle, &mut value) };
        value
    }

    fn list(&self, getter: unsafe extern "C-unwind" fn(Handle, *mut *const i64) -> i32) -> &[i64] {
        let (start, rank) = (self.ask(getter), self.ask(self.aten.aoti_torch_get_dim));
        // SAFETY: the tensor keeps one number for each dimension.
        if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, rank as usize) } }
    }

    /// Gives it up to a kernel's stack.
    pub fn into_word(self) -> u64 {
        mem::ManuallyDrop::new(self).handle.expose_provenance() as u64
    }

    /// Whether there is a tensor. All else may be asked only if so.
    pub fn is_defined(&self) -> bool {
        self.ask(self.aten.aoti_torch_is_defined)
    }

    /// Its length along each dimension.
    pub fn sizes(&self) -> &[i64] {
        self.list(self.aten.aoti_torch_get_sizes)
    }

    /// The elements from one index to the next, along each dimension.
    pub fn strides(&self) -> &[i64] {
        self.list(self.aten.aoti_torch_get_strides)
    }

    /// The type of its elements.
    pub fn element_type(&self) -> Type {
        Type(self.ask(self.aten.aoti_torch_get_dtype))
    }

    /// That type, if kernels compute in it.
    pub fn dtype(&self) -> Option<DType> {
        let own = self.element_type();
        DType::ALL.into_iter().find(|&dtype| own == dtype.into())
    }

    /// A `std::optional<at::Tensor>` to pass by reference, which counts no reference of its own.
    pub(crate) fn lend(&self) -> Optional<usize> {
        // SAFETY: the handle points to the one word that a tensor is.
        Optional(unsafe { self.handle.cast::<usize>().read() }, true)
    }

    /// Its device.
    pub fn place(&self) -> Place {
        Place {
            kind: self.ask(self.aten.aoti_torch_get_device_type),
            index: self.ask(self.aten.aoti_torch_get_device_index),
        }
    }

    /// The address of its first element.
    pub fn address(&self) -> usize {
        self.ask(self.aten.torch_get_const_data_ptr)
    }

    /// The same for writing. A tensor that shares its memory until it is written gets its own.
    pub fn writable_address(&self) -> usize {
        self.ask(self.aten.torch_get_mutable_data_ptr)
    }

    /// Whether the program has freed the memory of its elements, for which PyTorch has an error.
    pub fn is_freed(&self) -> bool {
        self.ask(self.aten.aoti_torch_get_storage_size) == 0 && !self.sizes().contains(&0)
    }

    /// Overwrites it with zeros.
    pub(crate) fn clear(&self) {
        // SAFETY: the handle is live.
        unsafe { (self.aten.aoti_torch_zero_)(self.handle) };
    }

    /// Overwrites it with another's values.
    pub fn copy_from(&self, other: &Self) {
        // SAFETY: both are live, and PyTorch checks their shapes.
        unsafe { (self.aten.copy)(self.handle, other.handle, false) };
    }
}
