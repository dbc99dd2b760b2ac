//! The language features in a source file, and which of them ran.
//!
//! The compiler gives a line and a column for each instruction. A feature ran if an instruction of its own function
//! or closure lies on one of its lines. So a loop that only registers benchmarks is no part of them, though it
//! surrounds their closures.

use std::collections::{BTreeSet, HashMap};

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Block, Expr, Signature, Token};

use super::chance::{self, Chance};

/// Those of Hijdra's Table 2.1 but for static closures, which are not stable Rust, and `match` and `try`.
pub(super) const LANGUAGE: [&str; 32] = [
    "abi",
    "unsafe",
    "await",
    "async",
    "closure",
    "closure_capture",
    "closure_async",
    "closure_const",
    "match",
    "match_arm_pat",
    "match_arm_guard",
    "loop_for",
    "loop_while",
    "loop_inf",
    "nested_loop",
    "break",
    "continue",
    "if",
    "else",
    "try",
    "try_block",
    "assign",
    "let_expr",
    "return",
    "pointer",
    "reference",
    "reference_mutable",
    "tuple",
    "index",
    "array",
    "field",
    "struct",
];

/// syn recurses as deeply as the code nests. This is many times what the compiler had for the same file.
const STACK_BYTES: usize = 512 << 20;

/// A line and a column, both from 1.
pub(super) type Point = (u32, u32);

#[derive(Debug, Default)]
pub(super) struct Source {
    /// Functions and closures, each before those within it.
    scopes: Vec<[Point; 2]>,
    sites: Vec<Site>,
}

#[derive(Debug)]
pub(super) struct Site {
    pub(super) what: What,
    scope: usize,
    pub(super) lines: [u32; 2],
}

#[derive(Debug, PartialEq)]
pub(super) enum What {
    Feature(&'static str),
    /// With the name that it is called by.
    Chance(Chance, String),
}

impl Source {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let parse = || {
            let mut walk = Walk { text, source: Self::default(), scope: None, loops: 0 };
            walk.visit_file(&syn::parse_file(text).ok()?);
            Some(walk.source)
        };
        let deep = std::thread::Builder::new().stack_size(STACK_BYTES);
        std::thread::scope(|threads| deep.spawn_scoped(threads, parse).ok()?.join().ok()?)
    }

    pub(super) fn ran(&self, points: &BTreeSet<Point>) -> impl Iterator<Item = &Site> {
        let mut lines: HashMap<usize, BTreeSet<u32>> = HashMap::new();
        for &(line, column) in points {
            let holds = |[start, end]: &[Point; 2]| match column {
                0 => (start.0..=end.0).contains(&line),
                _ => (*start..=*end).contains(&(line, column)),
            };
            self.scopes.iter().rposition(holds).map(|scope| lines.entry(scope).or_default().insert(line));
        }
        self.sites.iter().filter(move |Site { scope, lines: [first, last], .. }| {
            lines.get(scope).is_some_and(|ran| ran.range(first..=last.max(first)).next().is_some())
        })
    }
}

struct Walk<'a> {
    text: &'a str,
    source: Source,
    scope: Option<usize>,
    /// Those around the present place, within its scope.
    loops: usize,
}

fn ends(span: Span) -> [Point; 2] {
    [span.start(), span.end()].map(|it| (it.line as u32, it.column as u32 + 1))
}

impl Walk<'_> {
    fn note(&mut self, what: What, node: &dyn Spanned) {
        let lines = ends(node.span()).map(|point| point.0);
        self.source.sites.extend(self.scope.map(|scope| Site { what, scope, lines }));
    }

    /// Those of the `features` that hold.
    fn count(&mut self, features: &[(&'static str, bool)], node: &dyn Spanned) {
        features.iter().filter(|it| it.1).for_each(|it| self.note(What::Feature(it.0), node));
    }

    fn within(
        &mut self,
        node: &dyn Spanned,
        features: &[(&'static str, bool)],
        visit: impl FnOnce(&mut Self),
    ) {
        let around = (self.scope.replace(self.source.scopes.len()), std::mem::take(&mut self.loops));
        self.source.scopes.push(ends(node.span()));
        self.count(features, node);
        visit(self);
        (self.scope, self.loops) = around;
    }

    fn function(&mut self, node: &dyn Spanned, signature: &Signature, body: &Block) {
        let is_unsafe = matches!(signature.safety, syn::Safety::Unsafe(_));
        let features = [
            ("abi", signature.abi.is_some()),
            ("unsafe", is_unsafe),
            ("async", signature.asyncness.is_some()),
        ];
        self.within(node, &features, |walk| walk.visit_block(body));
    }

    /// Tokens that may be expressions or statements. Most macros' are.
    fn tokens(&mut self, tokens: TokenStream) {
        if let Ok(list) = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens.clone()) {
            list.iter().for_each(|it| self.visit_expr(it));
        } else if let Ok(statements) = Block::parse_within.parse2(tokens) {
            statements.iter().for_each(|it| self.visit_stmt(it));
        }
    }
}

fn feature_of(expression: &Expr) -> Option<&'static str> {
    use syn::BinOp::*;
    Some(match expression {
        Expr::Unsafe(_) => "unsafe",
        Expr::Await(_) => "await",
        Expr::Async(_) => "async",
        Expr::Match(_) => "match",
        Expr::ForLoop(_) => "loop_for",
        Expr::While(_) => "loop_while",
        Expr::Loop(_) => "loop_inf",
        Expr::Break(_) => "break",
        Expr::Continue(_) => "continue",
        Expr::If(_) => "if",
        Expr::Try(_) => "try",
        Expr::TryBlock(_) => "try_block",
        Expr::Assign(_) => "assign",
        Expr::Binary(it) => match it.op {
            AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_) | BitXorAssign(_)
            | BitAndAssign(_) | BitOrAssign(_) | ShlAssign(_) | ShrAssign(_) => "assign",
            _ => return None,
        },
        Expr::Let(_) => "let_expr",
        Expr::Return(_) => "return",
        Expr::RawAddr(_) => "pointer",
        Expr::Reference(_) => "reference",
        Expr::Tuple(it) if !it.elems.is_empty() => "tuple",
        Expr::Index(_) => "index",
        Expr::Array(_) | Expr::Repeat(_) => "array",
        Expr::Field(_) => "field",
        Expr::Struct(_) => "struct",
        _ => return None,
    })
}

impl<'ast> Visit<'ast> for Walk<'_> {
    fn visit_item_fn(&mut self, it: &'ast syn::ItemFn) {
        self.function(it, &it.sig, &it.block);
    }

    fn visit_impl_item_fn(&mut self, it: &'ast syn::ImplItemFn) {
        self.function(it, &it.sig, &it.block);
    }

    fn visit_trait_item_fn(&mut self, it: &'ast syn::TraitItemFn) {
        it.default.iter().for_each(|body| self.function(it, &it.sig, body));
    }

    fn visit_expr_closure(&mut self, it: &'ast syn::ExprClosure) {
        let kinds = [("closure_async", it.asyncness.is_some()), ("closure_const", it.constness.is_some())];
        let features = [[("closure", true), ("closure_capture", it.capture.is_some())], kinds].concat();
        self.within(it, &features, |walk| walk.visit_expr(&it.body));
    }

    fn visit_expr(&mut self, it: &'ast Expr) {
        let is_loop = matches!(it, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_));
        let is_mutable = matches!(it, Expr::Reference(reference) if reference.mutability.is_some());
        let more = [("nested_loop", is_loop && self.loops > 0), ("reference_mutable", is_mutable)];
        self.count(&feature_of(it).map(|name| (name, true)).into_iter().chain(more).collect::<Vec<_>>(), it);
        if let Expr::If(syn::ExprIf { else_branch: Some((_, branch)), .. }) = it {
            self.count(&[("else", true)], branch);
        }
        if let Some((chance, name)) = chance::of(it, self.text) {
            self.note(What::Chance(chance, name), it);
        }
        self.loops += usize::from(is_loop);
        visit::visit_expr(self, it);
        self.loops -= usize::from(is_loop);
    }

    fn visit_arm(&mut self, it: &'ast syn::Arm) {
        self.count(&[("match_arm_pat", true), ("match_arm_guard", matches!(it.pat, syn::Pat::Guard(_)))], it);
        visit::visit_arm(self, it);
    }

    fn visit_type_ptr(&mut self, it: &'ast syn::TypePtr) {
        self.count(&[("pointer", true)], it);
    }

    /// A crate's own macros run at the lines of their definitions.
    fn visit_macro(&mut self, it: &'ast syn::Macro) {
        if !it.path.is_ident("macro_rules") {
            return self.tokens(it.tokens.clone());
        }
        let groups = it
            .tokens
            .clone()
            .into_iter()
            .filter_map(|tree| if let TokenTree::Group(it) = tree { Some(it) } else { None });
        for body in groups.skip(1).step_by(2) {
            self.within(&body, &[], |walk| walk.tokens(without_variables(body.stream())));
        }
    }
}

/// A macro's body as plain code: `$name` becomes `name`, and `$(...),*` what is within it, once.
fn without_variables(tokens: TokenStream) -> TokenStream {
    let is =
        |tree: &TokenTree, signs: &str| matches!(tree, TokenTree::Punct(it) if signs.contains(it.as_char()));
    let (mut plain, mut rest, mut follows_dollar) = (TokenStream::new(), tokens.into_iter(), false);
    while let Some(tree) = rest.next() {
        match (&tree, std::mem::replace(&mut follows_dollar, is(&tree, "$"))) {
            (TokenTree::Group(group), true) if group.delimiter() == Delimiter::Parenthesis => {
                plain.extend(without_variables(group.stream()));
                plain.extend(rest.by_ref().take_while(|it| !is(it, "*+?")).filter(|it| is(it, ";")));
            }
            (TokenTree::Group(group), _) => {
                let mut inner = Group::new(group.delimiter(), without_variables(group.stream()));
                inner.set_span(group.span());
                plain.extend([TokenTree::Group(inner)]);
            }
            _ if follows_dollar => {}
            _ => plain.extend([tree]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The features that ran, where `¤` stands before each place that did.
    fn ran(marked: &str) -> Vec<&'static str> {
        let points = (1..)
            .zip(marked.lines())
            .filter_map(|(line, text)| Some((line, text.find('¤')? as u32 + 1)))
            .collect();
        let source = Source::parse(&marked.replace('¤', "")).unwrap();
        source
            .ran(&points)
            .filter_map(|site| if let What::Feature(name) = site.what { Some(name) } else { None })
            .collect()
    }

    #[test]
    fn only_what_ran_is_counted() {
        for (case, source, want) in [
            (
                "one branch",
                "fn f() {\nif a {\n¤b[0]\n} else {\nc.d\n}\n}\nfn g() { loop {} }",
                &["if", "index"][..],
            ),
            ("the other", "fn f() {\nif a {\nb[0]\n} else {\n¤c.d\n}\n}", &["if", "else", "field"]),
            (
                "loops",
                "fn f() {\nfor _ in a {\nwhile b {\n¤c += 1;\n}\n}\n}",
                &["loop_for", "loop_while", "nested_loop", "assign"],
            ),
            (
                "a closure in a loop that registers it",
                "fn f() { for n in [1, 2] { c.bench(move |b| ¤g(&mut n)) } }",
                &["closure", "closure_capture", "reference", "reference_mutable"],
            ),
            (
                "an arm",
                "unsafe fn f() {\nmatch a {\n1 if b => ¤c,\n_ => return,\n}\n}",
                &["unsafe", "match", "match_arm_pat", "match_arm_guard"],
            ),
            ("a macro's arguments", "fn f() {\n¤assert!(a[0], b?);\n}", &["index", "try"]),
            (
                "a macro's body",
                "macro_rules! m {\n($($a:expr),*) => {\n$(for _ in $a {\n¤$crate::g(&$a)\n});*\n};\n}",
                &["loop_for", "reference"],
            ),
        ] {
            assert_eq!(ran(source), want, "{case}");
            assert!(want.iter().all(|name| LANGUAGE.contains(name)));
        }
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        assert_eq!(ran("\u{feff}fn f() {\r\n¤a[0];\r\nb.c\r\n}\r\n"), ["index"]);
    }
}
