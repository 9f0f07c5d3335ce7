//! A function's body as opaque tokens. The user's braces keep their span, since lints, coverage and
//! the edition's rules for temporaries all go by it.

use crate::fragments::{is_fragment, protect};
use crate::item::{self, as_block, is_punct, is_word};
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::quote;

pub struct Body {
    pub span: Span,
    inner_attributes: Vec<TokenTree>,
    pub statements: Vec<TokenTree>,
    /// The block as it came, if its statements have fragments and so must not be rebuilt.
    pub untouched: Option<Group>,
}

pub fn braces(span: Span, content: TokenStream) -> Group {
    let mut group = Group::new(Delimiter::Brace, content);
    group.set_span(span);
    group
}

impl Body {
    pub fn new(block: &Group) -> Self {
        let mut statements: Vec<TokenTree> = block.stream().into_iter().collect();
        let inner_attributes: Vec<_> = statements.drain(..item::inner_attributes(&statements)).collect();
        let has_fragments = statements.iter().any(is_fragment);
        let untouched = (has_fragments && inner_attributes.is_empty()).then(|| block.clone());
        protect(&mut statements);
        Self { span: block.span(), inner_attributes, statements, untouched }
    }

    /// The function's new outermost block.
    pub fn outer(&self, content: TokenStream) -> Group {
        let mut tokens: TokenStream = self.inner_attributes.iter().cloned().collect();
        tokens.extend([content]);
        braces(self.span, tokens)
    }

    /// `prologue`, then the statements. They get a block of their own only if items are among them,
    /// which must not follow a statement; a block around one expression would be "unused braces".
    pub fn after(&self, mut prologue: TokenStream) -> TokenStream {
        let statements = self.statements.iter().cloned();
        if let Some(block) = &self.untouched {
            prologue.extend([TokenTree::from(block.clone())]);
        } else if self.has_items() {
            prologue.extend([TokenTree::from(braces(self.span, statements.collect()))]);
        } else {
            prologue.extend(statements);
        }
        prologue
    }

    /// The statements as a block inside another.
    pub fn nested(&self) -> Group {
        braces(self.span, self.after(quote!(let () = ();)))
    }

    fn has_items(&self) -> bool {
        let mut at = 0;
        while at < self.statements.len() {
            at += item::outer_attributes(&self.statements[at..]);
            let rest = &self.statements[at..];
            if starts_item(rest) {
                return true;
            }
            at += rest.iter().position(ends_statement).unwrap_or(rest.len()) + 1;
        }
        false
    }

    /// Where a last `async { .. }` or `async move { .. }` starts.
    pub fn tail_async_block(&self) -> Option<usize> {
        let start = async_block_at_end(&self.statements)?;
        self.starts_statement(start).then_some(start)
    }

    /// The argument of a last `Box::pin(..)`, and where the call starts.
    pub fn tail_box_pin(&self) -> Option<(usize, Group)> {
        let [.., owner, _, _, pin, TokenTree::Group(argument)] = &self.statements[..] else { return None };
        if !is_word(pin, "pin") || !is_word(owner, "Box") {
            return None;
        }
        let in_path = |token: &&TokenTree| {
            is_punct(token, ':') || ["std", "alloc", "boxed"].iter().any(|word| is_word(token, word))
        };
        let before = &self.statements[..self.statements.len() - 5];
        let start = before.len() - before.iter().rev().take_while(in_path).count();
        self.starts_statement(start).then(|| (start, argument.clone()))
    }

    /// Whether it ends with `Name { .. }` or `module::Name { .. }`.
    pub fn ends_with_struct(&self) -> bool {
        let [before @ .., TokenTree::Ident(name), TokenTree::Group(fields)] = &self.statements[..] else {
            return false;
        };
        let mut path = before;
        while let [rest @ .., TokenTree::Ident(_), first, second] = path
            && is_punct(first, ':')
            && is_punct(second, ':')
        {
            path = rest;
        }
        // A keyword, as in `loop { .. }`, is in lower case.
        fields.delimiter() == Delimiter::Brace
            && name.to_string().starts_with(char::is_uppercase)
            && self.starts_statement(path.len())
    }

    pub fn ends_with_closure(&self) -> bool {
        let mut starts = (0..self.statements.len()).filter(|&at| self.starts_statement(at));
        starts.any(|at| is_word(&self.statements[at], "move") || is_punct(&self.statements[at], '|'))
    }

    /// Where the tokens after the last `;` or block begin.
    pub fn last_statement(&self) -> usize {
        self.statements.iter().rposition(ends_statement).map_or(0, |end| end + 1)
    }

    fn starts_statement(&self, at: usize) -> bool {
        at == 0 || ends_statement(&self.statements[at - 1])
    }
}

fn ends_statement(token: &TokenTree) -> bool {
    is_punct(token, ';') || as_block(token).is_some()
}

fn starts_item(tokens: &[TokenTree]) -> bool {
    let Some(TokenTree::Ident(first)) = tokens.first() else {
        return tokens.first().is_some_and(|first| item::is_wrapped_item(first) && tokens.len() > 1);
    };
    let next_is = |test: fn(&TokenTree) -> bool| tokens.get(1).is_some_and(test);
    match &*first.to_string() {
        "fn" | "use" | "struct" | "enum" | "impl" | "trait" | "mod" | "static" | "type" | "extern"
        | "pub" => true,
        "const" | "unsafe" | "union" => next_is(|next| matches!(next, TokenTree::Ident(_))),
        "async" => next_is(|next| is_word(next, "fn") || is_word(next, "unsafe")),
        _ => false,
    }
}

pub fn async_block_at_end(tokens: &[TokenTree]) -> Option<usize> {
    let (block, before) = tokens.split_last()?;
    as_block(block)?;
    let keyword = before.iter().rposition(|token| !is_word(token, "move"))?;
    is_word(&before[keyword], "async").then_some(keyword)
}

/// Whether the tokens may leave the function early. Any macro might.
pub fn may_exit(tokens: &[TokenTree]) -> bool {
    let exits = |token: &TokenTree| is_word(token, "return") || is_punct(token, '?') || is_punct(token, '!');
    item::any_token(tokens.iter().cloned(), &exits)
}
