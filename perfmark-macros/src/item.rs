//! Items as plain tokens. Nothing here parses a body, so it is quick, and half-typed code survives.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};

/// The option with which a container hands the attribute to its items.
pub const INHERITED: &str = "__inherited";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// An `impl`, `trait` or `mod`.
    Container,
    /// Another item, which may end with a brace.
    Braced,
    /// Another item, which ends only with `;`.
    Terminated,
}

pub struct Item {
    /// Each `#` and its brackets.
    pub attributes: Vec<[TokenTree; 2]>,
    pub rest: Vec<TokenTree>,
    pub kind: Kind,
    /// Where `fn`, `impl` or the like stands in `rest`.
    pub keyword: usize,
}

impl Item {
    pub fn new(tokens: TokenStream) -> Self {
        Self::from_trees(tokens.into_iter().collect())
    }

    pub fn from_trees(mut rest: Vec<TokenTree>) -> Self {
        let count = outer_attributes(&rest);
        let attributes = rest.drain(..count).collect::<Vec<_>>().as_chunks().0.to_vec();
        // An `$item` or `$block` from `macro_rules!` comes wrapped.
        if let [TokenTree::Group(group)] = &rest[..]
            && group.delimiter() == Delimiter::None
        {
            let mut inner = Self::new(group.stream());
            inner.attributes.splice(..0, attributes);
            return inner;
        }
        if let Some(last) = rest.last_mut()
            && let Some(block) = as_block(last)
        {
            *last = block.into();
        }
        let (keyword, kind) = classify(&rest);
        crate::fragments::protect(&mut rest[keyword..]);
        Self { attributes, rest, kind, keyword }
    }

    pub fn tokens(&self) -> TokenStream {
        self.attributes.iter().flatten().chain(&self.rest).cloned().collect()
    }

    pub fn body(&self) -> Option<Group> {
        as_block(self.rest.last()?)
    }

    /// All but the attributes and the body.
    pub fn header(&self) -> &[TokenTree] {
        &self.rest[..self.rest.len().saturating_sub(1)]
    }

    pub fn with_body(&self, header: impl IntoIterator<Item = TokenTree>, body: Group) -> TokenStream {
        self.attributes.iter().flatten().cloned().chain(header).chain([body.into()]).collect()
    }

    pub fn keyword_span(&self) -> Span {
        self.rest.get(self.keyword).map_or_else(Span::call_site, TokenTree::span)
    }

    pub fn name(&self) -> Option<Ident> {
        match unwrapped(self.rest.get(self.keyword + 1)?) {
            TokenTree::Ident(name) => Some(name),
            _ => None,
        }
    }

    /// A function's parentheses, and where they stand in `rest`.
    pub fn parameter_list(&self) -> Option<(usize, Group)> {
        let start = self.keyword + 2;
        let at = start
            + find_outside_generics(self.rest.get(start..)?, |token| matches!(token, TokenTree::Group(_)))?;
        match &self.rest[at] {
            TokenTree::Group(list) => Some((at, list.clone())),
            _ => None,
        }
    }

    pub fn qualifier(&self, word: &str) -> Option<Span> {
        self.rest[..self.keyword].iter().find(|token| is_word(token, word)).map(TokenTree::span)
    }

    /// Also finds it inside `unsafe(..)`.
    pub fn attribute(&self, name: &str) -> Option<Span> {
        let found = self.contents().find(|tokens| match &tokens[..] {
            [_, TokenTree::Group(inner)] if is_word(&tokens[0], "unsafe") => {
                inner.stream().to_string() == name
            }
            [only] => is_word(only, name),
            _ => false,
        });
        found.map(|tokens| tokens[0].span())
    }

    /// An item's own attribute wins. It runs first, under whatever name or `cfg_attr` it was written.
    pub fn remove_inherited_attributes(&mut self) {
        self.attributes.retain(|[_, brackets]| !is_inherited(brackets));
    }

    pub fn has_inherited_attribute(&self) -> bool {
        self.attributes.iter().any(|[_, brackets]| is_inherited(brackets))
    }

    pub fn second_attribute(&self) -> Option<Span> {
        self.contents().find_map(|tokens| {
            let mut path = tokens.iter().filter(|token| matches!(token, TokenTree::Ident(_))).rev();
            let last = path.next().filter(|last| is_word(last, "traced"))?;
            path.all(|segment| is_word(segment, "perfmark")).then(|| last.span())
        })
    }

    fn contents(&self) -> impl Iterator<Item = Vec<TokenTree>> {
        self.attributes.iter().map(|[_, brackets]| content(brackets))
    }
}

fn is_inherited(brackets: &TokenTree) -> bool {
    let Some(TokenTree::Group(options)) = content(brackets).pop() else { return false };
    options.stream().into_iter().next().is_some_and(|first| is_word(&first, INHERITED))
}

/// The tokens in an attribute's brackets, also if they came as a `$meta`.
fn content(brackets: &TokenTree) -> Vec<TokenTree> {
    let TokenTree::Group(group) = brackets else { return Vec::new() };
    match &group.stream().into_iter().collect::<Vec<_>>()[..] {
        [only @ TokenTree::Group(_)] => content(only),
        tokens => tokens.to_vec(),
    }
}

/// How many of the first tokens are `#[..]`.
pub fn outer_attributes(tokens: &[TokenTree]) -> usize {
    let is_attribute =
        |pair: &&[TokenTree]| is_punct(&pair[0], '#') && matches!(pair[1], TokenTree::Group(_));
    tokens.chunks_exact(2).take_while(is_attribute).count() * 2
}

/// How many of the first tokens are `#![..]`.
pub fn inner_attributes(tokens: &[TokenTree]) -> usize {
    tokens.chunks_exact(3).take_while(|three| is_punct(&three[0], '#') && is_punct(&three[1], '!')).count()
        * 3
}

/// Finds the keyword of the item that `tokens` starts with, after its attributes.
pub fn classify(tokens: &[TokenTree]) -> (usize, Kind) {
    for (at, token) in tokens.iter().enumerate() {
        let word = match token {
            TokenTree::Ident(word) => word.to_string(),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => return (at, Kind::Braced),
            TokenTree::Punct(_) => return (at, Kind::Braced),
            // A visibility or an ABI.
            _ => continue,
        };
        let kind = match &*word {
            "pub" | "default" | "const" | "async" | "unsafe" | "safe" | "extern" | "auto" => continue,
            "fn" => Kind::Function,
            "impl" | "trait" | "mod" => Kind::Container,
            "static" | "type" | "use" => Kind::Terminated,
            _ if at > 0 && is_word(&tokens[at - 1], "const") => return (at - 1, Kind::Terminated),
            _ => Kind::Braced,
        };
        return (at, kind);
    }
    (0, Kind::Braced)
}

/// The number of tokens in the first item of a container's body.
pub fn first_item_len(tokens: &[TokenTree]) -> usize {
    let start = outer_attributes(tokens);
    if tokens.get(start).is_some_and(is_wrapped_item) {
        return start + 1;
    }
    let ends_with_brace = classify(&tokens[start..]).1 != Kind::Terminated;
    let ends = |token: &TokenTree| is_punct(token, ';') || ends_with_brace && as_block(token).is_some();
    let end = match ends_with_brace {
        true => find_outside_generics(&tokens[start..], ends),
        false => tokens[start..].iter().position(ends),
    };
    end.map_or(tokens.len(), |end| start + end + 1)
}

/// Braces and parentheses between `<` and `>` are neither a body nor a parameter list.
fn find_outside_generics(tokens: &[TokenTree], test: impl Fn(&TokenTree) -> bool) -> Option<usize> {
    let (mut angles, mut in_arrow) = (0_u32, false);
    tokens.iter().position(|token| {
        if is_punct(token, '<') {
            angles += 1;
        } else if is_punct(token, '>') && !in_arrow {
            angles = angles.saturating_sub(1);
        }
        in_arrow = is_punct(token, '-');
        angles == 0 && test(token)
    })
}

pub fn with_content(group: &Group, content: TokenStream) -> TokenTree {
    let mut replaced = Group::new(group.delimiter(), content);
    replaced.set_span(group.span());
    replaced.into()
}

pub fn is_wrapped_item(token: &TokenTree) -> bool {
    let TokenTree::Group(group) = token else { return false };
    let last = (group.delimiter() == Delimiter::None).then(|| group.stream().into_iter().last()).flatten();
    last.is_some_and(|last| is_punct(&last, ';') || as_block(&last).is_some() || is_wrapped_item(&last))
}

pub fn as_block(token: &TokenTree) -> Option<Group> {
    match unwrapped(token) {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
        _ => None,
    }
}

/// A single token without the invisible groups of `macro_rules!`.
fn unwrapped(token: &TokenTree) -> TokenTree {
    if let TokenTree::Group(group) = token
        && group.delimiter() == Delimiter::None
        && let [only] = &group.stream().into_iter().collect::<Vec<_>>()[..]
    {
        return unwrapped(only);
    }
    token.clone()
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

pub fn is_punct(token: &TokenTree, letter: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == letter)
}

/// Whether any token, at any depth, passes the test.
pub fn any_token(tokens: impl IntoIterator<Item = TokenTree>, test: &impl Fn(&TokenTree) -> bool) -> bool {
    tokens.into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(group.stream(), test),
        token => test(token),
    })
}
