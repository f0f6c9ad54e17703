//! Readable names for C++ and Rust symbols.

use std::collections::HashMap;

use cpp_demangle::DemangleOptions;

/// For each symbol, the shortest form that tells it from the others.
pub(super) fn unique(symbols: &[&str]) -> Vec<String> {
    let mut names: Vec<String> = symbols.iter().map(|symbol| short(symbol)).collect();
    for longer in [long, str::to_owned] {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for name in &names {
            *uses.entry(name.clone()).or_default() += 1;
        }
        for (name, symbol) in names.iter_mut().zip(symbols).filter(|(name, _)| uses[name.as_str()] > 1) {
            *name = longer(symbol);
        }
    }
    names
}

/// The name without C++'s parameters or Rust's hash.
pub(super) fn short(symbol: &str) -> String {
    match rustc_demangle::try_demangle(symbol) {
        Ok(name) => format!("{name:#}"),
        Err(_) => cpp(symbol, DemangleOptions::new().no_params()),
    }
}

fn long(symbol: &str) -> String {
    match rustc_demangle::try_demangle(symbol) {
        Ok(name) => name.to_string(),
        Err(_) => cpp(symbol, DemangleOptions::new()),
    }
}

fn cpp(symbol: &str, options: DemangleOptions) -> String {
    // The demangler also takes bare types, and would turn a C function `f` into `float`.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let name = parsed.and_then(|parsed| parsed.demangle_with_options(&options.no_return_type()).ok());
    name.unwrap_or_else(|| symbol.to_owned())
}
