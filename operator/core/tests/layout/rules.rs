//! The rules of the layout.

use std::collections::BTreeSet;

use crate::{
    imports::{Import, imports},
    modules::Modules,
};

/// Each top-level module, with the modules directly below it.
pub type Layers = &'static [(&'static str, &'static [&'static str])];

/// Pairs of a module and a sibling that it imports.
type Edges<'a> = BTreeSet<(&'a str, &'a str)>;

/// One line for each violation, sorted.
pub fn violations(modules: &Modules, layers: Layers) -> Vec<String> {
    let imports = imports(modules);
    let mut violations = layer_violations(&imports, layers);
    for path in modules.keys() {
        if let [name] = path.as_slice()
            && !layers.iter().any(|(layer, _)| layer == name)
        {
            violations.insert(format!("{name} is not in the table of layers"));
        }
        violations.extend(circles(&imports, path));
    }
    violations.into_iter().collect()
}

fn layer_violations(imports: &[Import], layers: Layers) -> BTreeSet<String> {
    let mut allowed = Edges::new();
    for &(layer, below) in layers {
        allowed.extend(below.iter().map(|&lower| (layer, lower)));
    }
    let mut violations = BTreeSet::new();
    for &(layer, lower) in &allowed {
        if reaches(&allowed, lower, layer) {
            violations.insert(format!("the table of layers has a circle through {layer}"));
        }
    }
    for import in imports {
        if let Some((from, to)) = siblings(import, &[])
            && !reaches(&allowed, from, to)
        {
            violations.insert(format!("{}: {to} is not below {from}", import.description));
        }
    }
    violations
}

/// The imports that are part of a circle among the children of `parent`.
fn circles(imports: &[Import], parent: &[String]) -> Vec<String> {
    if parent.is_empty() {
        // The table of layers rules out circles at the top, and says which of the imports is the wrong one.
        return Vec::new();
    }
    let edges: Edges = imports.iter().filter_map(|import| siblings(import, parent)).collect();
    let mut violations = Vec::new();
    for import in imports {
        if let Some((from, to)) = siblings(import, parent)
            && reaches(&edges, to, from)
        {
            violations.push(format!("{}: {from} and {to} are in a circle", import.description));
        }
    }
    violations
}

/// The two children of `parent` that an import leads from and to, if it runs between two of them.
fn siblings<'a>(import: &'a Import, parent: &[String]) -> Option<(&'a str, &'a str)> {
    let from = import.from.strip_prefix(parent)?.first()?;
    let to = import.to.strip_prefix(parent)?.first()?;
    (from != to).then_some((from, to))
}

fn reaches(edges: &Edges, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::from([start]);
    let mut queue = vec![start];
    while let Some(current) = queue.pop() {
        for &(from, to) in edges {
            if from == current && seen.insert(to) {
                queue.push(to);
            }
        }
    }
    seen.contains(goal)
}
