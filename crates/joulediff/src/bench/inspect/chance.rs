//! The calls that give each process values of its own.

use syn::{Expr, Lit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chance {
    /// Random, with no seed.
    Entropy,
    /// The time or the process's id. Most uses of these are harmless.
    Circumstance,
}

/// What kind of call `expression` is, and its name. `file` is the text around it.
pub(super) fn of(expression: &Expr, file: &str) -> Option<(Chance, String)> {
    let path = match expression {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => {
            return Some(text.value())
                .filter(|it| it == "/dev/urandom" || it == "/dev/random")
                .map(|it| (Chance::Entropy, it));
        }
        // Without a call, a path is a variable's name, unless it is that of a generator which has no state.
        Expr::Path(it)
            if it
                .path
                .segments
                .last()
                .is_some_and(|last| last.ident == "OsRng" || last.ident == "SysRng") =>
        {
            &it.path
        }
        Expr::Call(call) => match &*call.func {
            Expr::Path(it) => &it.path,
            _ => return None,
        },
        _ => return None,
    };
    let names: Vec<String> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
    let is_rands =
        |name: &str| name == "rng" || name == "make_rng" || name == "fill" || name.starts_with("random");
    let chance = match names.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [
            ..,
            "thread_rng" | "from_entropy" | "from_os_rng" | "try_from_os_rng" | "OsRng" | "SysRng" | "new_v4",
        ]
        | [.., "RandomState" | "ThreadRng", "new" | "default"]
        | ["getrandom", ..]
        | ["fastrand", "Rng", "new" | "default"] => Chance::Entropy,
        ["fastrand", name] if name != "seed" && !file.contains("fastrand::seed") => Chance::Entropy,
        ["rand", name] if is_rands(name) => Chance::Entropy,
        [name @ ("rng" | "random")]
            if file.contains("use rand::") && !file.contains(&format!("fn {name}")) =>
        {
            Chance::Entropy
        }
        [.., "SystemTime" | "Utc" | "Local", "now"] | [.., "process", "id"] => Chance::Circumstance,
        _ => return None,
    };
    Some((chance, names.join("::")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seeded_generator_is_no_chance() {
        for (code, file, want) in [
            ("rand::thread_rng()", "", Some(Chance::Entropy)),
            ("SmallRng::from_entropy()", "", Some(Chance::Entropy)),
            ("rand::random::<u8>()", "", Some(Chance::Entropy)),
            ("rng()", "use rand::rng;", Some(Chance::Entropy)),
            ("fastrand::u8(..)", "", Some(Chance::Entropy)),
            ("std::time::SystemTime::now()", "", Some(Chance::Circumstance)),
            ("rng()", "use rand::Rng; fn rng() {}", None),
            ("rng", "use rand::rng;", None),
            ("fastrand::u8(..)", "fastrand::seed(1);", None),
            ("StdRng::seed_from_u64(1)", "", None),
        ] {
            assert_eq!(of(&syn::parse_str(code).unwrap(), file).map(|it| it.0), want, "{code}");
        }
    }
}
