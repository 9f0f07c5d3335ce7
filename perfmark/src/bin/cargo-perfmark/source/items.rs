//! What one file has that its traced copy must change.

use proc_macro2::{Span, TokenStream, TokenTree};
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Signature};

#[derive(Default)]
pub struct Items {
    pub functions: Vec<Function>,
    pub allocators: Vec<GlobalAllocator>,
    /// Where the text of the crate's own limit is, and its value.
    pub recursion_limit: Option<(Range<usize>, u64)>,
    /// The file has syntax that the parser does not know.
    pub is_unreadable: bool,
}

pub struct Function {
    /// Its file, and the names of the items around it. Edits that move lines leave it as it is.
    pub key: String,
    pub name: String,
    /// `function` or `Type::method`.
    pub title: String,
    /// The offset after its attributes.
    pub start: usize,
    /// That of its name.
    pub line: usize,
    /// With its attributes.
    pub lines: RangeInclusive<usize>,
    pub may_be_future: bool,
    /// It may have `#[traced]` of its own, and then stays traced whatever the plan says.
    pub has_attribute: bool,
}

/// A static with `#[global_allocator]`. Its texts are on one line.
pub struct GlobalAllocator {
    /// Where that word is.
    pub marker: Range<usize>,
    /// The offset after the static.
    pub end: usize,
    pub name: String,
    pub type_text: String,
    /// Its `cfg` attributes.
    pub conditions: String,
}

impl Items {
    pub fn unreadable() -> Self {
        Self { is_unreadable: true, ..Self::default() }
    }

    pub fn of_file(path: &Path, syntax: &syn::File, text: &str) -> Self {
        let mut finder = Finder { items: Self::default(), path, text, around: Vec::new() };
        finder.visit_file(syntax);
        Self { recursion_limit: syntax.attrs.iter().find_map(recursion_limit), ..finder.items }
    }
}

fn recursion_limit(attribute: &Attribute) -> Option<(Range<usize>, u64)> {
    let limit =
        attribute.meta.require_name_value().ok().filter(|own| own.path.is_ident("recursion_limit"))?;
    let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) = &limit.value else { return None };
    Some((text.span().byte_range(), text.value().parse().ok()?))
}

struct Finder<'a> {
    items: Items,
    path: &'a Path,
    text: &'a str,
    /// The names of the items around the one that is visited.
    around: Vec<String>,
}

impl Finder<'_> {
    /// Without its comments and line breaks.
    fn text_of(&self, span: Span) -> String {
        self.text[span.byte_range()]
            .parse::<TokenStream>()
            .map(|tokens| tokens.to_string())
            .unwrap_or_default()
    }

    fn mentions(&self, span: Span, word: &str) -> bool {
        self.text[span.byte_range()].parse().is_ok_and(|tokens| has_word(tokens, word))
    }

    fn is_traced(&self, attributes: &[Attribute]) -> bool {
        attributes.iter().any(|own| !own.path().is_ident("doc") && self.mentions(own.span(), "traced"))
    }

    fn inside(&mut self, name: String, visit: impl FnOnce(&mut Self)) {
        self.around.push(name);
        visit(self);
        self.around.pop();
    }

    /// `first` is the span of its visibility, if it has one.
    fn function(
        &mut self,
        attributes: &[Attribute],
        first: Option<Span>,
        signature: &Signature,
        body: &Block,
    ) {
        // A foreign caller may be a signal, or a child between `fork` and `exec`.
        if signature.constness.is_some() || signature.abi.is_some() {
            return;
        }
        let (name, start) = (signature.ident.unraw().to_string(), first.unwrap_or_else(|| signature.span()));
        let owner = self.around.last().and_then(|outer| outer.strip_prefix("impl ")?.split(" as ").next());
        let around: String = self.around.iter().map(|outer| format!("{outer}::")).collect();
        self.items.functions.push(Function {
            key: format!("{}: {around}{name}", self.path.display()),
            title: owner.map_or(name.clone(), |owner| format!("{}::{name}", owner.replace(' ', ""))),
            name: name.clone(),
            start: start.byte_range().start,
            line: signature.ident.span().start().line,
            lines: attributes.first().map_or(start, Spanned::span).start().line.min(start.start().line)
                ..=body.brace_token.span.close().end().line,
            may_be_future: signature.asyncness.is_some() || self.text_of(signature.span()).contains("Future"),
            has_attribute: self.is_traced(attributes),
        });
        self.inside(name, |finder| finder.visit_block(body));
    }
}

fn span_of(visibility: &syn::Visibility) -> Option<Span> {
    (!matches!(visibility, syn::Visibility::Inherited)).then(|| visibility.span())
}

fn has_word(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => has_word(group.stream(), word),
        _ => false,
    })
}

/// A container with `#[traced]` hands its own options to all inside it, so it is passed over.
impl Visit<'_> for Finder<'_> {
    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        self.function(&item.attrs, span_of(&item.vis), &item.sig, &item.block);
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        self.function(&item.attrs, span_of(&item.vis), &item.sig, &item.block);
    }

    fn visit_trait_item_fn(&mut self, item: &syn::TraitItemFn) {
        item.default.iter().for_each(|body| self.function(&item.attrs, None, &item.sig, body));
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        let of_trait = item.trait_.as_ref().map(|(path, _)| format!(" as {}", self.text_of(path.span())));
        let name = format!("impl {}{}", self.text_of(item.self_ty.span()), of_trait.unwrap_or_default());
        if !self.is_traced(&item.attrs) && !name.ends_with("GlobalAlloc") {
            self.inside(name, |finder| visit::visit_item_impl(finder, item));
        }
    }

    fn visit_item_trait(&mut self, item: &syn::ItemTrait) {
        if !self.is_traced(&item.attrs) {
            self.inside(format!("impl {}", item.ident), |finder| visit::visit_item_trait(finder, item));
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !self.is_traced(&item.attrs) {
            self.inside(item.ident.to_string(), |finder| visit::visit_item_mod(finder, item));
        }
    }

    fn visit_item_static(&mut self, item: &syn::ItemStatic) {
        let named = |name: &'static str| item.attrs.iter().filter(move |own| own.path().is_ident(name));
        let is_ours = self.text.contains("perfmark") && self.mentions(item.ty.span(), "Allocator");
        if let Some(marker) = named("global_allocator").next().filter(|_| !is_ours) {
            self.items.allocators.push(GlobalAllocator {
                marker: marker.path().span().byte_range(),
                end: item.semi_token.span.byte_range().end,
                name: item.ident.to_string(),
                type_text: self.text_of(item.ty.span()),
                conditions: named("cfg").map(|own| self.text_of(own.span())).collect(),
            });
        }
        visit::visit_item_static(self, item);
    }
}
