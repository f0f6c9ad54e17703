//! Calling a vendor's routines, which come in one spelling for each type.

/// Looks up a routine that returns an `int`, and calls it. Its prototype is taken from the arguments, which must each
/// have the C type exactly. `$check` turns the routine's name and status into a result.
macro_rules! call_routine {
    ($library:expr, $check:expr, $name:expr, $($arg:expr),+ $(,)?) => {{
        let name: &str = &$name;
        let found: Result<libloading::Symbol<unsafe extern "C" fn($(call_routine!(@type $arg)),+) -> i32>, _> =
            $library.get(name);
        match found {
            Ok(routine) => $check(name, routine($($arg),+)),
            Err(_) => Err(kernsmith_core::FailureKind::Unsupported.because(format!("the library has no {name}"))),
        }
    }};
    (@type $arg:expr) => { _ };
}
pub(crate) use call_routine;

/// A type that vendors compute in, with its letter in their routines' names.
pub(crate) trait Real: Copy + 'static {
    const LETTER: char;
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    const LETTER: char = 'S';
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const LETTER: char = 'D';
    fn of(value: f64) -> Self {
        value
    }
}
