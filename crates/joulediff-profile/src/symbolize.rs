//! Turning stacks of addresses into stacks of functions, once the work is over.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::io::BufReader;
use std::path::Path;

use crate::collector::{Collector, Location, Source, VDSO};
use crate::elf::{Image, Symbols, find_debug_file};
use crate::names::{self, tables::NameTable};
use crate::root::Root;
use crate::space::{FileOffset, SourceId};
use crate::{Frame, Module, ModuleKind, Profile, Stack};

/// A profile with everything but its sampling settings.
pub(crate) fn symbolize(collector: Collector) -> Profile {
    let Collector { root, sources, stacks, mut samples, lost, cut_short, .. } = collector;
    let host = Root::at(Path::new("/"));
    let roots: Vec<&Root> = root.iter().chain(&host).collect();
    let sources: Vec<Named> = sources.iter().map(|source| Named::new(source, &roots)).collect();
    let mut namer = Namer {
        sources: &sources,
        known: HashMap::new(),
        frames: Table::default(),
        modules: Table::default(),
    };

    let mut stacks: Vec<_> = stacks.into_iter().collect();
    stacks.sort_by_key(|&(_, number)| number);
    let mut named = Table::default();
    let renumbered: Vec<u32> =
        stacks.iter().map(|(locations, _)| named.number(namer.stack(locations))).collect();
    samples.iter_mut().for_each(|sample| sample.stack = renumbered[sample.stack as usize]);
    Profile {
        lost,
        cut_short,
        samples,
        stacks: named.items,
        frames: namer.frames.items,
        modules: namer.modules.items,
        ..Profile::default()
    }
}

/// A source of code with its names, which are read only if a sample falls in it.
struct Named<'a> {
    source: &'a Source,
    roots: &'a [&'a Root],
    library: String,
    symbols: OnceCell<Symbols>,
    generated: OnceCell<NameTable>,
}

impl<'a> Named<'a> {
    fn new(source: &'a Source, roots: &'a [&'a Root]) -> Self {
        let library = match source {
            Source::File { path, .. } if path == Path::new(VDSO) => "vdso".to_owned(),
            Source::File { path, .. } => names::library(&path.to_string_lossy()).to_owned(),
            Source::Generated { .. } => "jit".to_owned(),
        };
        Self { source, roots, library, symbols: OnceCell::new(), generated: OnceCell::new() }
    }

    fn is_c_library(&self) -> bool {
        names::is_c_library(&self.library)
    }

    fn kind(&self) -> ModuleKind {
        match self.source {
            Source::Generated { .. } => ModuleKind::Jit,
            Source::File { path, .. } if names::shared_object_stem(&path.to_string_lossy()).is_some() => {
                ModuleKind::Library
            }
            Source::File { .. } if self.is_c_library() => ModuleKind::Library,
            Source::File { .. } => ModuleKind::Program,
        }
    }

    fn module(&self) -> Module {
        let path = match self.source {
            Source::File { path, .. } => Some(path.to_string_lossy().into_owned()),
            Source::Generated { .. } => None,
        };
        let build_id = self.source.image().and_then(|image| image.build_id.clone());
        Module { library: self.library.clone(), path, build_id, kind: self.kind() }
    }

    fn elf(&self) -> Option<(&Image, &Symbols)> {
        let (Source::File { path, .. }, Some(image)) = (self.source, self.source.image()) else {
            return None;
        };
        let read =
            || Symbols::read(image, find_debug_file(image, path, self.roots).as_ref(), self.is_c_library());
        Some((image, self.symbols.get_or_init(read)))
    }

    /// The name of the function at `offset`, or else its start; and whether it is public.
    fn function(&self, offset: FileOffset) -> (Option<String>, Option<u64>, bool) {
        if let Source::Generated { pid } = self.source {
            let table = self.generated.get_or_init(|| {
                let map =
                    self.roots.first().and_then(|root| root.open(Path::new(&format!("/tmp/perf-{pid}.map"))));
                map.map(|file| NameTable::from_perf_map(BufReader::new(file))).unwrap_or_default()
            });
            return (table.name(offset.0).map(str::to_owned), None, false);
        }
        let Some((image, symbols, address)) =
            self.elf().and_then(|(image, symbols)| Some((image, symbols, image.address_of(offset)?)))
        else {
            return (None, None, false);
        };
        if let Some(import) = symbols.import_stub_at(image, address) {
            return (Some(format!("{}@plt", names::readable(import))), None, false);
        }
        match symbols.at(image, address) {
            Some(symbol) => (Some(names::readable(&symbol.name)), None, symbol.public),
            None => (None, image.function_at(address).map(|function| function.start), false),
        }
    }
}

#[derive(Clone, Copy)]
struct Resolved {
    frame: u32,
    named: bool,
    public: bool,
}

struct Namer<'a> {
    sources: &'a [Named<'a>],
    known: HashMap<Location, Resolved>,
    frames: Table<Frame>,
    modules: Table<Module>,
}

impl<'a> Namer<'a> {
    fn stack(&mut self, locations: &[Location]) -> Stack {
        let first_user = locations.iter().position(|location| matches!(location, Location::User(..)));
        let resolved: Vec<Resolved> = (locations.iter().enumerate())
            .map(|(depth, &location)| match location {
                // A return address lies just after its call, which may be the last thing in the function.
                Location::User(source, FileOffset(offset)) if Some(depth) != first_user => {
                    self.resolve(Location::User(source, FileOffset(offset.wrapping_sub(1))))
                }
                other => self.resolve(other),
            })
            .collect();
        let mut frames: Vec<u32> = resolved.iter().map(|resolved| resolved.frame).collect();
        let Some((first, leaf)) =
            first_user.and_then(|first| Some((first, self.source_of(locations[first])?)))
        else {
            return Stack { frames, subject: 0 };
        };
        if leaf.kind() != ModuleKind::Library {
            return Stack { frames, subject: first };
        }

        let same_library =
            |other: &Named| std::ptr::eq(other, leaf) || (leaf.is_c_library() && other.is_c_library());
        let depth =
            locations[first..].iter().take_while(|&&at| self.source_of(at).is_some_and(same_library)).count();
        let inside = first..first + depth;
        let nearest_named = inside.clone().find(|&at| resolved[at].named);
        let outermost = inside.end - 1;
        let subject = match nearest_named {
            Some(nearest) if !leaf.is_c_library() => nearest,
            _ => match self.entry_point(locations[outermost], locations.get(inside.end)) {
                Some(entry) if entry == frames[outermost] => outermost,
                Some(entry) => {
                    frames.insert(inside.end, entry);
                    inside.end
                }
                None => inside.rev().find(|&at| resolved[at].public).or(nearest_named).unwrap_or(first),
            },
        };
        Stack { frames, subject }
    }

    /// The function of `callee`'s library that the call at `caller` names.
    fn entry_point(&mut self, callee: Location, caller: Option<&Location>) -> Option<u32> {
        let &Location::User(SourceId(source), offset) = caller? else { return None };
        let (image, symbols) = self.sources[source].elf()?;
        let import = symbols.import_called_before(image, image.address_of(offset)?)?;
        let library = self
            .source_of(callee)
            .filter(|library| library.elf().is_some_and(|(_, its)| its.exports(import)))?;
        let name = names::readable(if library.is_c_library() { names::c_function(import) } else { import });
        let module = self.modules.number(library.module());
        Some(self.frames.number(Frame { module, name: Some(name), address: None }))
    }

    fn source_of(&self, location: Location) -> Option<&'a Named<'a>> {
        match location {
            Location::User(SourceId(source), _) => Some(&self.sources[source]),
            _ => None,
        }
    }

    fn resolve(&mut self, location: Location) -> Resolved {
        if let Some(&resolved) = self.known.get(&location) {
            return resolved;
        }
        let fileless =
            |library: &str, kind| Module { library: library.to_owned(), path: None, build_id: None, kind };
        let (module, (name, address, public)) = match location {
            Location::User(SourceId(source), offset) => {
                (self.sources[source].module(), self.sources[source].function(offset))
            }
            Location::Kernel(address) => (
                fileless("kernel", ModuleKind::Kernel),
                (NameTable::kernel().name(address).map(names::readable), None, false),
            ),
            Location::Unknown => (fileless("unknown", ModuleKind::Unknown), (None, None, false)),
        };
        let named = name.is_some();
        let module = self.modules.number(module);
        let resolved = Resolved { frame: self.frames.number(Frame { module, name, address }), named, public };
        self.known.insert(location, resolved);
        resolved
    }
}

/// Numbers distinct items in the order met.
struct Table<T> {
    items: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}
