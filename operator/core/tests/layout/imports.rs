//! Follows each path that a module mentions, through any re-exports, to the modules that it depends on.

use std::collections::BTreeSet;

use crate::modules::{Modules, Path};

/// One module's dependency on another.
pub struct Import {
    pub from: Path,
    pub to: Path,
    /// The file, and the path as it is written there.
    pub description: String,
}

/// A path depends on every module that it passes through, and on the one that defines its item.
pub fn imports(modules: &Modules) -> Vec<Import> {
    let mut imports = Vec::new();
    for (from, module) in modules {
        for path in &module.mentioned {
            let mut resolver = Resolver { modules, passed: BTreeSet::new(), lookups: Vec::new() };
            resolver.resolve(from, path);
            let description = format!("{} imports {}", module.file, path.join("::"));
            for to in resolver.passed {
                imports.push(Import { from: from.clone(), to, description: description.clone() });
            }
        }
    }
    imports
}

enum Definition {
    Module(Path),
    Item,
}

struct Resolver<'a> {
    modules: &'a Modules,
    passed: BTreeSet<Path>,
    /// The names being looked up, each with its module. Globs can lead back to one of them.
    lookups: Vec<(Path, String)>,
}

impl Resolver<'_> {
    /// Returns `None` for what the crate does not define.
    fn resolve(&mut self, from: &Path, path: &Path) -> Option<Definition> {
        let mut module = from.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => module.truncate(module.len() - 1),
                name => match self.look_up(&module, name)? {
                    Definition::Module(inner) => module = inner,
                    Definition::Item => return Some(Definition::Item),
                },
            }
            self.passed.insert(module.clone());
        }
        Some(Definition::Module(module))
    }

    fn look_up(&mut self, path: &Path, name: &str) -> Option<Definition> {
        let module = &self.modules[path];
        let child = [path.as_slice(), &[name.to_owned()]].concat();
        if self.modules.contains_key(&child) {
            return Some(Definition::Module(child));
        }
        if module.defined.contains(name) {
            return Some(Definition::Item);
        }
        let lookup = (path.clone(), name.to_owned());
        if self.lookups.contains(&lookup) {
            return None;
        }
        self.lookups.push(lookup);
        let definition = match module.used.get(name) {
            Some(original) => self.resolve(path, original),
            None => module.globs.iter().find_map(|glob| self.look_up_in_glob(path, glob, name)),
        };
        self.lookups.pop();
        definition
    }

    /// A glob counts as a dependency only if it has the name.
    fn look_up_in_glob(&mut self, from: &Path, glob: &Path, name: &str) -> Option<Definition> {
        let passed_before = self.passed.clone();
        let definition = match self.resolve(from, glob) {
            Some(Definition::Module(module)) => self.look_up(&module, name),
            _ => None,
        };
        if definition.is_none() {
            self.passed = passed_before;
        }
        definition
    }
}
