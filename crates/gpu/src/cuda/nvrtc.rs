//! NVIDIA's run-time compiler.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, ptr};

use kernsmith_core::libraries;

use super::functions::{self, functions};

type Program = *mut c_void;

functions! {
    struct Functions {
        nvrtcVersion(*mut c_int, *mut c_int);
        nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void);
        nvrtcDestroyProgram(*mut Program);
        nvrtcCompileProgram(Program, c_int, *const *const c_char);
        nvrtcAddNameExpression(Program, *const c_char);
        nvrtcGetLoweredName(Program, *const c_char, *mut *const c_char);
        nvrtcGetProgramLogSize(Program, *mut usize);
        nvrtcGetProgramLog(Program, *mut u8);
        nvrtcGetCUBINSize(Program, *mut usize);
        nvrtcGetCUBIN(Program, *mut u8);
    }
}

/// A loaded NVRTC.
pub struct Nvrtc {
    functions: Functions,
    /// Such as `NVRTC 13.0`.
    pub version: String,
}

/// The first NVRTC that is found, or why there is none.
pub fn nvrtc() -> Result<&'static Nvrtc, String> {
    static NVRTC: OnceLock<Result<Nvrtc, String>> = OnceLock::new();
    let load = || {
        let mut why = "NVRTC was not found: install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc`".to_owned();
        for path in find_in_toolkits("libnvrtc", "cuda_nvrtc") {
            match Nvrtc::load(&path) {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(error) => why = format!("cannot use {}: {error}", path.display()),
            }
        }
        Err(why)
    };
    NVRTC.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// Where a CUDA toolkit may be installed.
pub fn toolkits() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].iter().filter_map(env::var_os).map(PathBuf::from);
    named.chain(["/usr/local/cuda".into(), "/opt/cuda".into()])
}

/// The copies of one of NVIDIA's libraries that the driver can run, from pip's `package` or a CUDA toolkit.
pub fn find_in_toolkits(stem: &str, package: &str) -> Vec<PathBuf> {
    let folders: Vec<_> = toolkits().map(|root| root.join("lib64")).collect();
    let mut found = libraries::find(stem, &["nvidia/cu13/lib", &format!("nvidia/{package}/lib")], &folders);
    // A driver runs the code of its own major version and of earlier ones.
    let newest = super::driver::driver().map_or(c_int::MAX, |driver| {
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { (driver.cuDriverGetVersion)(&mut version) };
        version / 1000
    });
    let major = |path: &Path| {
        let name = path.canonicalize().ok()?.file_name()?.to_str()?.to_owned();
        name.split_once(".so.")?.1.split('.').next()?.parse::<c_int>().ok()
    };
    found.retain(|path| major(path).is_none_or(|major| (12..=newest).contains(&major)));
    found
}

impl Nvrtc {
    fn load(path: &Path) -> Result<Self, String> {
        let functions = Functions::load(functions::open(path)?)?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe { (functions.nvrtcVersion)(&mut major, &mut minor) };
        // NVRTC opens its builtins by name, which fails outside the loader's path unless they are already loaded.
        let _ = functions::open(&path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
        Ok(Self { functions, version: format!("NVRTC {major}.{minor}") })
    }

    /// Compiles to a cubin, or returns the log. `options` name the architecture.
    pub fn compile(&self, text: &str, options: &[String]) -> Result<Vec<u8>, String> {
        self.compile_named(text, options, None).map(|(code, _)| code)
    }

    /// Also gives the symbol of the kernel that has this C++ name, instantiating it if it is a template.
    pub fn compile_named(
        &self,
        text: &str,
        options: &[String],
        name: Option<&str>,
    ) -> Result<(Vec<u8>, CString), String> {
        let c_string = |text: &str| CString::new(text).map_err(|_| "the source holds a NUL byte".to_owned());
        let (text, name) = (c_string(text)?, name.map(c_string).transpose()?);
        let options = options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let f = &self.functions;
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the calls, each buffer has the size that NVRTC just gave, and the program is
        // destroyed once, after its last use.
        unsafe {
            if (f.nvrtcCreateProgram)(&mut program, text.as_ptr(), c"kernel.cu".as_ptr(), 0, ptr::null(), ptr::null())
                != 0
            {
                return Err("NVRTC cannot create a program".to_owned());
            }
            if let Some(name) = &name {
                (f.nvrtcAddNameExpression)(program, name.as_ptr());
            }
            let status = (f.nvrtcCompileProgram)(program, pointers.len() as c_int, pointers.as_ptr());
            let mut lowered = ptr::null();
            if let Some(name) = &name {
                (f.nvrtcGetLoweredName)(program, name.as_ptr(), &mut lowered);
            }
            let symbol = if lowered.is_null() { CString::default() } else { CStr::from_ptr(lowered).to_owned() };
            let (get_size, get) = match status {
                0 => (f.nvrtcGetCUBINSize, f.nvrtcGetCUBIN),
                _ => (f.nvrtcGetProgramLogSize, f.nvrtcGetProgramLog),
            };
            let mut size = 0;
            get_size(program, &mut size);
            let mut bytes = vec![0; size];
            if size > 0 {
                get(program, bytes.as_mut_ptr());
            }
            (f.nvrtcDestroyProgram)(&mut program);
            match status {
                0 => Ok((bytes, symbol)),
                _ => Err(format!(
                    "NVRTC error {status}: {}",
                    String::from_utf8_lossy(&bytes).trim_end_matches(['\0', '\n'])
                )),
            }
        }
    }
}
