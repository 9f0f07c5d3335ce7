//! The attribute's arguments.

use crate::item::INHERITED;
use crate::limit::Limits;
use crate::tags::Tag;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Error, Expr, Ident, LitStr, Path, Token};

const CHOICES: &str =
    "`name`, `tag`, `tags`, `ret`, `err`, `slow`, `stuck`, `future`, `stream`, `crate` or `skip`";

pub enum TagOption {
    /// `tag = "req.id"`
    Parameter(LitStr),
    /// An entry of `tags(..)`
    Expression(Tag),
}

#[derive(Default)]
pub struct Options {
    pub name: Option<Expr>,
    pub tags: Vec<TagOption>,
    pub ret: Option<Span>,
    pub err: Option<Span>,
    pub future: Option<Span>,
    pub stream: Option<Span>,
    pub limits: Limits,
    pub krate: TokenStream,
    pub skip: bool,
    /// The attribute was written on a container of this item.
    pub inherited: bool,
    /// The first option that a container does not take.
    pub for_functions_only: Option<(&'static str, Span)>,
}

impl Options {
    pub fn parse(arguments: TokenStream) -> syn::Result<Self> {
        let mut options = Self { krate: quote!(::perfmark), ..Self::default() };
        if !arguments.is_empty() {
            (|input: ParseStream<'_>| options.parse_all(input)).parse2(arguments)?;
        }
        Ok(options)
    }

    pub fn is_empty(&self) -> bool {
        self.for_functions_only.is_none() && self.limits.named().next().is_none() && !self.skip
    }

    fn parse_all(&mut self, input: ParseStream<'_>) -> syn::Result<()> {
        let mut seen: Vec<Ident> = Vec::new();
        while !input.is_empty() {
            if input.peek(LitStr) {
                return Err(
                    input.error(format!("write `name = {}`", input.fork().parse::<LitStr>()?.token()))
                );
            }
            let option = Ident::parse_any(input).map_err(|_| input.error(format!("expected {CHOICES}")))?;
            if seen.contains(&option) && option != "tag" && option != "tags" {
                return Err(Error::new(option.span(), format!("`{option}` is given twice")));
            }
            self.parse_one(&option, input)?;
            seen.push(option);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        match seen.iter().find(|option| self.skip && *option != "skip" && *option != "crate") {
            Some(other) => {
                Err(Error::new(other.span(), "`skip` records nothing, so it takes no other option"))
            }
            None => Ok(()),
        }
    }

    fn parse_one(&mut self, option: &Ident, input: ParseStream<'_>) -> syn::Result<()> {
        let (word, span) = (option.to_string(), option.span());
        let expect = |found: bool, advice: &str| if found { Ok(()) } else { Err(Error::new(span, advice)) };
        let equals = input.parse::<Option<Token![=]>>()?.is_some();
        let is_bare = !equals && (input.is_empty() || input.peek(Token![,]));
        match &*word {
            "name" => {
                expect(equals, "write `name = \"db.query\"`")?;
                self.name = Some(crate::site::parse_name(input)?);
            }
            "tag" => {
                let advice = "write `tag = \"parameter\"`, in quotes, or `tags(key = expression)`";
                expect(equals && input.peek(LitStr), advice)?;
                self.tags.push(TagOption::Parameter(input.parse()?));
            }
            "tags" => {
                expect(!equals && input.peek(syn::token::Paren), "write `tags(key = expression)`")?;
                let list;
                syn::parenthesized!(list in input);
                let tags = list.parse_terminated(Tag::parse, Token![,])?;
                self.tags.extend(tags.into_iter().map(TagOption::Expression));
            }
            "ret" | "err" => {
                expect(is_bare, &format!("write `{word}` alone: it takes no value"))?;
                *(if word == "ret" { &mut self.ret } else { &mut self.err }) = Some(span);
            }
            "future" | "stream" => {
                expect(is_bare, &format!("write `{word}` alone: it takes no value"))?;
                expect(self.future.or(self.stream).is_none(), "write `future` or `stream`, not both")?;
                *(if word == "future" { &mut self.future } else { &mut self.stream }) = Some(span);
            }
            "slow" => {
                expect(equals, "write `slow = \"5ms\"`")?;
                self.limits.slow = Some(input.parse()?);
            }
            "stuck" => {
                expect(equals, "write `stuck = \"5s\"`")?;
                self.limits.stuck = Some(input.parse()?);
            }
            "crate" => {
                expect(equals && !input.peek(LitStr), "write `crate = path`, without quotes")?;
                self.krate = Path::parse_mod_style(input)?.into_token_stream();
            }
            "skip" => {
                expect(
                    is_bare,
                    "`skip` leaves a whole function untraced; parameters are recorded only if `tag` names them",
                )?;
                self.skip = true;
            }
            INHERITED => self.inherited = true,
            "skip_all" => {
                expect(false, "remove `skip_all`: parameters are recorded only if `tag` names them")?
            }
            _ => expect(false, &format!("unknown option `{word}`: write {CHOICES}"))?,
        }
        if let Some(known) =
            ["name", "tag", "tags", "ret", "err", "future", "stream"].into_iter().find(|known| *known == word)
        {
            self.for_functions_only.get_or_insert((known, span));
        }
        Ok(())
    }
}
