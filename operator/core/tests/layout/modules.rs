//! Parses a crate into its modules, each with the names that it defines and the paths that it mentions.

use std::collections::{BTreeMap, BTreeSet};

use syn::{
    Attribute, Expr, Ident, ImplItem, Item, ItemMod, Meta, Token, UseTree,
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// The segments of a path such as `super::gate::Clearance`.
pub type Path = Vec<String>;

/// Every module, by its path from the crate's root.
pub type Modules = BTreeMap<Path, Module>;

/// Returns the text of a file, given its path under `src`.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: String,
    /// The names of its own items.
    pub defined: BTreeSet<String>,
    /// The names that `use` brings in, each with the path that it stands for.
    pub used: BTreeMap<String, Path>,
    /// The paths of its `use path::*`.
    pub globs: Vec<Path>,
    /// Every path that may lead to another module, in a `use` or in the code.
    pub mentioned: BTreeSet<Path>,
    children: Vec<ItemMod>,
}

pub fn parse_crate(read: ReadFile) -> Modules {
    let mut modules = Modules::new();
    let (file, items) = parse_file(read, &["lib.rs".into()]);
    add_module(&mut modules, read, Path::new(), file, &items);
    modules
}

/// Parses the first of these files that exists.
fn parse_file(read: ReadFile, candidates: &[String]) -> (String, Vec<Item>) {
    for file in candidates {
        if let Some(text) = read(file) {
            let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
            return (file.clone(), parsed.items);
        }
    }
    panic!("none of {candidates:?} exists");
}

fn add_module(modules: &mut Modules, read: ReadFile, path: Path, file: String, items: &[Item]) {
    let mut module = Module { file, ..Module::default() };
    for item in items {
        module.visit_item(item);
    }
    for child in std::mem::take(&mut module.children) {
        let mut child_path = path.clone();
        child_path.push(child.ident.to_string());
        let stem = child_path.join("/");
        let (file, items) = match child.content {
            Some((_, items)) => (module.file.clone(), items),
            None => parse_file(read, &[format!("{stem}.rs"), format!("{stem}/mod.rs")]),
        };
        add_module(modules, read, child_path, file, &items);
    }
    modules.insert(path, module);
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree) {
        let (last, rename) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Path(branch) => {
                path.push(branch.ident.to_string());
                return self.add_use(path, &branch.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree)),
            UseTree::Glob(_) => {
                self.mentioned.insert(path.clone());
                return self.globs.push(path);
            }
        };
        if last != "self" {
            path.push(last.to_string());
        }
        let name = rename.unwrap_or_else(|| path[path.len() - 1].clone());
        self.mentioned.insert(path.clone());
        self.used.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = attributes_and_name(item);
        if is_test_only(attributes) {
            return;
        }
        self.defined.extend(name.map(Ident::to_string));
        match item {
            Item::Mod(child) => self.children.push(child.clone()),
            Item::Use(item) => self.add_use(Path::new(), &item.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_test_only(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Path = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        if segments[0].starts_with(char::is_uppercase) {
            // A type that no `use` names may come from a glob.
            if !self.used.contains_key(&segments[0]) {
                self.mentioned.insert(segments);
            }
        } else if segments.len() > 1 {
            self.mentioned.insert(segments);
        }
        visit::visit_path(self, path);
    }

    /// Most macros, such as `vec!` and `format!`, take a list of expressions.
    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        for argument in call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).unwrap_or_default() {
            self.visit_expr(&argument);
        }
    }

    /// The path in `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn attributes_and_name(item: &Item) -> (&[Attribute], Option<&Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        _ => false,
    })
}
