//! The values of `slow = ..` and `stuck = ..`.

use crate::fragments::Written;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Expr, Lit};

pub struct Limit {
    pub written: TokenStream,
    /// Known if it was written as text.
    nanos: Option<u64>,
}

impl Parse for Limit {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let expression: Written = input.parse()?;
        let nanos = match crate::tags::ungrouped(&expression.parsed) {
            Expr::Lit(literal) => Some(match &literal.lit {
                Lit::Str(text) => nanos(&text.value()),
                _ => {
                    Err("write the limit in quotes and with a unit, such as \"5ms\", or as a `Duration`"
                        .into())
                }
            }),
            _ => None,
        };
        let nanos = nanos.transpose().map_err(|why| syn::Error::new_spanned(&expression, why))?;
        Ok(Self { written: expression.into_token_stream(), nanos })
    }
}

impl Limit {
    pub fn is_text(&self) -> bool {
        self.nanos.is_some()
    }

    /// An expression of type `Duration`.
    pub fn duration(&self, private: &TokenStream) -> TokenStream {
        self.nanos.map_or_else(|| self.written.clone(), |nanos| quote!(#private::nanos(#nanos)))
    }
}

#[derive(Default)]
pub struct Limits {
    pub slow: Option<Limit>,
    pub stuck: Option<Limit>,
}

impl Limits {
    /// Those that are set, each with its name. That is also the method of `FutureTask` that takes it.
    pub fn named(&self) -> impl Iterator<Item = (TokenStream, &Limit)> {
        let both = [(quote!(slow), &self.slow), (quote!(stuck), &self.stuck)];
        both.into_iter().filter_map(|(name, limit)| Some((name, limit.as_ref()?)))
    }

    /// An expression of type `Duration` for each, set or not.
    pub fn durations(&self, private: &TokenStream) -> [TokenStream; 2] {
        [&self.slow, &self.stuck].map(|limit| {
            limit.as_ref().map_or_else(|| quote!(#private::NO_LIMIT), |limit| limit.duration(private))
        })
    }
}

fn nanos(text: &str) -> Result<u64, String> {
    let text = text.to_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let number = number.ok_or("write a number and a unit, such as \"5ms\" or \"1.5s\"")?;
    let scale = match unit.trim() {
        "ns" => 1.0,
        "us" | "µs" | "μs" => 1e3,
        "ms" => 1e6,
        "s" | "sec" => 1e9,
        "m" | "min" => 60e9,
        "h" => 3600e9,
        "" => return Err(format!("the limit needs a unit, such as \"{number}ms\"")),
        other => return Err(format!("`{other}` is no unit: write ns, us, ms, s, min or h")),
    };
    Ok((number * scale).round() as u64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn limits_are_read_as_people_type_them() {
        for text in ["1.5ms", "1.5 ms", " 1500us ", "1_500µs", "1500000ns", "0.0015s", "1.5MS"] {
            assert_eq!(super::nanos(text), Ok(1_500_000), "{text}");
        }
        for (text, cause) in
            [("5", "needs a unit"), ("5 ages", "no unit"), ("1,5s", "a number"), ("", "a number")]
        {
            assert!(super::nanos(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
