// SPDX-License-Identifier: GPL-2.0

//! Derives the traits of `bytes.rs`, for `repr(C)` structures with named fields and no generics.

use proc_macro::{Delimiter, TokenStream, TokenTree};

struct Structure {
    name: String,
    field_types: Vec<String>,
}

fn is_punctuation(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == wanted)
}

fn parse(item: TokenStream) -> Option<Structure> {
    let tokens: Vec<_> = item.into_iter().collect();
    let [before @ .., keyword, name, TokenTree::Group(body)] = &tokens[..] else {
        return None;
    };
    let is_repr_c = |token: &TokenTree| token.to_string().replace(' ', "") == "[repr(C)]";
    if keyword.to_string() != "struct"
        || body.delimiter() != Delimiter::Brace
        || !before.iter().any(is_repr_c)
    {
        return None;
    }
    let fields: Vec<_> = body.stream().into_iter().collect();
    let field_types = fields
        .split(|token| is_punctuation(token, ','))
        .filter_map(|field| field.splitn(2, |token| is_punctuation(token, ':')).nth(1))
        .map(|kind| TokenStream::from_iter(kind.iter().cloned()).to_string())
        .collect();
    Some(Structure {
        name: name.to_string(),
        field_types,
    })
}

/// The structure has a property if each field has, and if what `check` writes compiles.
fn derive(item: TokenStream, property: &str, check: impl Fn(&Structure) -> String) -> TokenStream {
    let code = match parse(item) {
        None => "compile_error!(\"this takes a repr(C) struct with named fields\");".to_string(),
        Some(structure) => {
            let bound = |kind| format!("{kind}: ::zerocopy::{property}");
            let bounds: Vec<_> = structure.field_types.iter().map(bound).collect();
            let (name, bounds, check) = (&structure.name, bounds.join(", "), check(&structure));
            format!("unsafe impl ::zerocopy::{property} for {name} where {bounds} {{}} {check}")
        }
    };
    code.parse().unwrap_or_default()
}

/// See the trait.
#[proc_macro_derive(FromBytes)]
pub fn from_bytes(item: TokenStream) -> TokenStream {
    derive(item, "FromBytes", |_| String::new())
}

/// See the trait.
#[proc_macro_derive(Immutable)]
pub fn immutable(item: TokenStream) -> TokenStream {
    derive(item, "Immutable", |_| String::new())
}

/// See the trait.
#[proc_macro_derive(IntoBytes)]
pub fn into_bytes(item: TokenStream) -> TokenStream {
    derive(item, "IntoBytes", |Structure { name, field_types }| {
        let sizes = field_types.join(">() + size_of::<");
        format!("const _: () = assert!(size_of::<{name}>() == size_of::<{sizes}>(), \"padding\");")
    })
}
