//! One name for one function, whichever compiler, C library or version it came from.

pub(crate) mod tables;

/// A file's name without its directory, `.so` and version. musl's C library is also its loader.
pub(crate) fn library(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    if file.starts_with("ld-musl-") || file.starts_with("libc.musl-") {
        return "libc";
    }
    let Some(stem) = shared_object_stem(path) else { return file };
    match stem.rsplit_once('-') {
        Some((name, version))
            if version.contains('.') && version.starts_with(|c: char| c.is_ascii_digit()) =>
        {
            name
        }
        _ => stem,
    }
}

/// The file's name before `.so`, if it is named as shared libraries are.
pub(crate) fn shared_object_stem(path: &str) -> Option<&str> {
    let file = path.rsplit('/').next()?;
    file.strip_suffix(".so").or_else(|| Some(file.split_once(".so.")?.0))
}

/// glibc is split over these, while musl is all in the first.
pub(crate) fn is_c_library(library: &str) -> bool {
    ["libc", "libm", "libpthread", "librt", "libdl", "vdso"].contains(&library)
}

/// The standard name of a C library function, given one of its aliases or variants.
pub(crate) fn c_function(symbol: &str) -> &str {
    let unprefixed = ["__isoc99_", "__isoc23_", "__vdso_", "__kernel_"]
        .iter()
        .find_map(|prefix| symbol.strip_prefix(prefix));
    let unwrapped =
        || ["_chk", "_finite"].iter().find_map(|suffix| symbol.strip_prefix("__")?.strip_suffix(suffix));
    let name = unprefixed.or_else(unwrapped).unwrap_or(symbol);
    // The plain function jumps into its twin that takes a locale.
    let name = name.strip_suffix("_l").unwrap_or(name);
    // Large-file twins are the same function; `sinf64` and its kind are not named for files.
    let name = name.strip_suffix("64").filter(|stem| !stem.ends_with(['f', '_'])).unwrap_or(name);
    match name {
        // These share their code in glibc, so they have to count as one in every C library.
        "memmove" | "bcopy" => "memcpy",
        "bcmp" | "__memcmpeq" => "memcmp",
        "index" => "strchr",
        "rindex" => "strrchr",
        other => other,
    }
}

/// A symbol as its author wrote it: demangled, without parameters, and without the suffix that marks a
/// compiler's copy of a function.
pub(crate) fn readable(symbol: &str) -> String {
    const COPIES: [&str; 7] =
        [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"];
    let end =
        COPIES.iter().filter_map(|suffix| symbol.find(suffix)).min().filter(|_| !symbol.contains(['/', '(']));
    // In Rust's older mangling `..` stands for `::`, so a module called `cold` is no suffix.
    let symbol = &symbol[..end.filter(|&end| !symbol[..end].ends_with('.')).unwrap_or(symbol.len())];
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok();
    symbol.starts_with("_Z").then(cpp).flatten().unwrap_or_else(|| symbol.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_lose_their_versions() {
        for (path, want) in [
            ("/usr/lib/x86_64-linux-gnu/libc.so.6", "libc"),
            ("/lib64/libc-2.17.so", "libc"),
            ("/lib/ld-musl-aarch64.so.1", "libc"),
            ("/usr/lib/x86_64-linux-musl/libc.so", "libc"),
            ("/usr/lib/libstdc++.so.6.0.30", "libstdc++"),
            ("/lib64/ld-linux-x86-64.so.2", "ld-linux-x86-64"),
            ("/usr/bin/python3.11", "python3.11"),
            ("/opt/my.sorter", "my.sorter"),
        ] {
            assert_eq!(library(path), want);
        }
    }

    #[test]
    fn c_functions_have_one_name() {
        for (symbol, want) in [
            ("memmove", "memcpy"),
            ("__memmove_chk", "memcpy"),
            ("__snprintf_chk", "snprintf"),
            ("__isoc23_strtol", "strtol"),
            ("strcoll_l", "strcoll"),
            ("fopen64", "fopen"),
            ("sinf64", "sinf64"),
            ("__errno_location", "__errno_location"),
        ] {
            assert_eq!(c_function(symbol), want);
        }
    }

    #[test]
    fn symbols_read_as_written() {
        for (symbol, want) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_ZN11a..cold..Ty3new17h0123456789abcdefE", "a::cold::Ty::new"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_ZN3geo5Shape4areaEi", "geo::Shape::area"),
            ("_ZN3geo5Shape4areaEi.isra.0", "geo::Shape::area"),
            ("parse.part.0.cold", "parse"),
            ("net/http.(*conn).serve", "net/http.(*conn).serve"),
            ("i", "i"),
        ] {
            assert_eq!(readable(symbol), want);
        }
    }
}
