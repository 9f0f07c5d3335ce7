//! What one file has that its traced copy must change.

use proc_macro2::{Span, TokenStream, TokenTree};
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Signature};

#[derive(Default)]
pub struct Items {
    pub functions: Vec<Function>,
    pub allocators: Vec<GlobalAllocator>,
    /// Where the text of the crate's own limit is, and its value.
    pub recursion_limit: Option<(Range<usize>, u64)>,
    /// The file has syntax that the parser does not know.
    pub is_unreadable: bool,
}

/// The last part of the name of what a function gives to `spawn`.
const SPAWNED: &str = "{spawned}";

pub enum Form {
    /// With the offset after its attributes.
    Item(usize),
    /// The body of a closure that is spawned. Nothing else would show that thread's work, once its callees are pruned.
    Closure(Range<usize>),
    /// The same for an `async` block.
    Future(Range<usize>),
}

pub struct Function {
    /// Its file, and the names of the items around it. Edits that move lines leave it as it is.
    pub key: String,
    pub name: String,
    /// `function` or `Type::method`.
    pub title: String,
    pub form: Form,
    /// That of its name.
    pub line: usize,
    /// With its attributes.
    pub lines: RangeInclusive<usize>,
    pub may_be_future: bool,
    /// It has `#[traced]` of its own, and so stays traced whatever the plan says.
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
    pub counts_already: bool,
    /// Its `cfg` attributes.
    pub conditions: String,
}

impl Items {
    pub fn unreadable() -> Self {
        Self { is_unreadable: true, ..Self::default() }
    }

    pub fn of_file(path: &Path, syntax: &syn::File, text: &str) -> Self {
        let mut finder = Finder { items: Self::default(), path, text, around: Vec::new(), function: None };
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
    /// The index of the innermost function.
    function: Option<usize>,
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
            form: Form::Item(start.byte_range().start),
            line: signature.ident.span().start().line,
            lines: attributes.first().map_or(start, Spanned::span).start().line.min(start.start().line)
                ..=body.brace_token.span.close().end().line,
            may_be_future: signature.asyncness.is_some() || self.text_of(signature.span()).contains("Future"),
            has_attribute: is_traced(attributes),
        });
        let outer = self.function.replace(self.items.functions.len() - 1);
        self.inside(name, |finder| finder.visit_block(body));
        self.function = outer;
    }

    fn call<'e>(&mut self, callee: &syn::Ident, arguments: impl IntoIterator<Item = &'e Expr>) {
        let Some(outer) = self.function.filter(|_| callee.to_string().starts_with("spawn")) else { return };
        for argument in arguments {
            let (span, form): (Span, fn(Range<usize>) -> Form) = match argument {
                Expr::Async(block) => (block.span(), Form::Future),
                Expr::Closure(closure) if closure.asyncness.is_none() => (closure.body.span(), Form::Closure),
                _ => continue,
            };
            let Function { key, title, .. } = &self.items.functions[outer];
            let earlier = self.items.functions[outer..].iter().filter(|own| own.name == SPAWNED).count();
            self.items.functions.push(Function {
                key: format!("{key}::{SPAWNED}{earlier}"),
                name: SPAWNED.to_owned(),
                title: format!("{title}::{SPAWNED}"),
                form: form(span.byte_range()),
                line: span.start().line,
                lines: span.start().line..=span.end().line,
                may_be_future: matches!(argument, Expr::Async(_)),
                has_attribute: false,
            });
        }
    }
}

/// One under a `cfg_attr` may be off. If it is on, ours yields to it.
fn is_traced(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|own| own.path().segments.last().is_some_and(|last| last.ident == "traced"))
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

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(callee) = &*call.func
            && let Some(last) = callee.path.segments.last()
        {
            self.call(&last.ident, &call.args);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.call(&call.method, &call.args);
        visit::visit_expr_method_call(self, call);
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        let of_trait = item.trait_.as_ref().map(|(path, _)| format!(" as {}", self.text_of(path.span())));
        let name = format!("impl {}{}", self.text_of(item.self_ty.span()), of_trait.unwrap_or_default());
        if !is_traced(&item.attrs) && !name.ends_with("GlobalAlloc") {
            self.inside(name, |finder| visit::visit_item_impl(finder, item));
        }
    }

    fn visit_item_trait(&mut self, item: &syn::ItemTrait) {
        if !is_traced(&item.attrs) {
            self.inside(format!("impl {}", item.ident), |finder| visit::visit_item_trait(finder, item));
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_traced(&item.attrs) {
            self.inside(item.ident.to_string(), |finder| visit::visit_item_mod(finder, item));
        }
    }

    fn visit_item_static(&mut self, item: &syn::ItemStatic) {
        let named = |name: &'static str| item.attrs.iter().filter(move |own| own.path().is_ident(name));
        let is_ours = self.text.contains("perfmark") && self.mentions(item.ty.span(), "Allocator");
        if let Some(marker) = named("global_allocator").next() {
            self.items.allocators.push(GlobalAllocator {
                marker: marker.path().span().byte_range(),
                end: item.semi_token.span.byte_range().end,
                name: item.ident.to_string(),
                counts_already: is_ours,
                type_text: self.text_of(item.ty.span()),
                conditions: named("cfg").map(|own| self.text_of(own.span())).collect(),
            });
        }
        visit::visit_item_static(self, item);
    }
}
