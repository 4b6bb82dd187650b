//! Shows on made-up crates that each kind of violation is caught.

use crate::{modules, rules};

const LAYERS: rules::Layers = &[("low", &[]), ("middle", &["low"]), ("high", &["middle"])];

/// The violations in a crate of the three layers, where the files that are not given are empty.
fn violations(files: &[(&str, &str)]) -> Vec<String> {
    let defaults =
        [("lib.rs", "mod low; mod middle; mod high;"), ("low/mod.rs", ""), ("middle/mod.rs", ""), ("high/mod.rs", "")];
    let read = |wanted: &str| {
        let (_, text) = files.iter().chain(&defaults).find(|(file, _)| *file == wanted)?;
        Some(text.to_string())
    };
    rules::violations(&modules::parse_crate(&read), LAYERS)
}

#[test]
fn a_layer_may_import_every_layer_below_it() {
    assert!(violations(&[("high/mod.rs", "use crate::{low::A, middle::B}; use std::fmt::*;")]).is_empty());
}

#[test]
fn an_import_from_above_is_caught_however_it_is_written() {
    for (source, path) in [
        ("use crate::{low::A, high::{B as C}};", "crate::high::B"),
        ("use super::high::*;", "super::high"),
        ("fn f() -> Vec<crate::high::B> {}", "crate::high::B"),
        ("fn f() { use crate::high::{self}; }", "crate::high"),
        ("fn f() { vec![super::high::g()]; }", "super::high::g"),
    ] {
        let expected = format!("middle/mod.rs imports {path}: high is not below middle");
        assert_eq!(violations(&[("middle/mod.rs", source)]), [expected]);
    }
}

#[test]
fn a_module_must_be_in_the_table() {
    assert_eq!(violations(&[("lib.rs", "mod util;"), ("util.rs", "")]), ["util is not in the table of layers"]);
}

#[test]
fn the_table_must_have_no_circle() {
    let found = rules::violations(&modules::Modules::new(), &[("a", &["b"]), ("b", &["a"])]);
    assert_eq!(found, ["the table of layers has a circle through a", "the table of layers has a circle through b"]);
}

#[test]
fn a_circle_of_files_and_folders_is_caught() {
    let found = violations(&[
        ("low/mod.rs", "mod a; mod b; mod c; mod outside;"),
        ("low/a.rs", "use super::b::B;"),
        ("low/b/mod.rs", "mod inner;"),
        ("low/b/inner.rs", "use crate::low::c::C;"),
        ("low/c.rs", "fn f(a: super::a::A) {}"),
        ("low/outside.rs", "use super::a::A;"),
    ]);
    let expected = [
        "low/a.rs imports super::b::B: a and b are in a circle",
        "low/b/inner.rs imports crate::low::c::C: b and c are in a circle",
        "low/c.rs imports super::a::A: c and a are in a circle",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_re_export_does_not_hide_a_circle() {
    let found = violations(&[
        ("low/mod.rs", "mod a; mod b; pub use a::*; use b::B;"),
        ("low/a.rs", "use super::B; pub struct A;"),
        ("low/b.rs", "use super::*; pub struct B(A);"),
    ]);
    let expected =
        ["low/a.rs imports super::B: a and b are in a circle", "low/b.rs imports A: b and a are in a circle"];
    assert_eq!(found, expected);
}

#[test]
fn a_child_may_use_what_its_parent_defines() {
    let files = [("low/mod.rs", "mod a; pub struct Parent(a::A);"), ("low/a.rs", "use super::Parent; pub struct A;")];
    assert!(violations(&files).is_empty());
}

#[test]
fn test_code_is_exempt() {
    let source =
        "#[cfg(test)] mod tests; #[cfg(test)] use crate::high::A; impl B { #[cfg(test)] fn f(a: crate::high::A) {} }";
    assert!(violations(&[("low/mod.rs", source)]).is_empty());
}
