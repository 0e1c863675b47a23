//! Reduces Rust source to its code, so that comments and formatting make no difference.

use anyhow::Result;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprClosure, ReturnType, Stmt};

pub fn bare_code(source: &str) -> Result<String> {
    let mut file = syn::parse2(without_docs(syn::parse_str(source)?))?;
    UnbraceClosures.visit_file_mut(&mut file);
    // The tokens alone would differ where rustfmt adds a last comma, or braces around a match arm.
    Ok(prettyplease::unparse(&file))
}

/// rustfmt puts braces around a closure's one expression if a comment comes before it.
struct UnbraceClosures;

impl VisitMut for UnbraceClosures {
    fn visit_expr_closure_mut(&mut self, closure: &mut ExprClosure) {
        visit_mut::visit_expr_closure_mut(self, closure);
        if let (ReturnType::Default, Expr::Block(body)) = (&closure.output, &mut *closure.body)
            && body.attrs.is_empty()
            && body.label.is_none()
            && let [Stmt::Expr(only, None)] = &mut body.block.stmts[..]
        {
            *closure.body = std::mem::replace(only, Expr::PLACEHOLDER);
        }
    }
}

/// The lexer drops plain comments, but turns doc comments into `#[doc = ..]` and `#![doc = ..]`.
fn without_docs(tokens: TokenStream) -> TokenStream {
    let tokens = Vec::from_iter(tokens);
    let is_punct = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign);
    let (mut rest, mut kept) = (&tokens[..], Vec::new());
    loop {
        rest = match rest {
            [] => return kept.into_iter().collect(),
            [hash, body, rest @ ..] if is_punct(hash, '#') && is_doc(body) => rest,
            [hash, bang, body, rest @ ..]
                if is_punct(hash, '#') && is_punct(bang, '!') && is_doc(body) =>
            {
                rest
            }
            [TokenTree::Group(group), rest @ ..] => {
                kept.push(Group::new(group.delimiter(), without_docs(group.stream())).into());
                rest
            }
            [token, rest @ ..] => {
                kept.push(token.clone());
                rest
            }
        };
    }
}

fn is_doc(attribute: &TokenTree) -> bool {
    let TokenTree::Group(group) = attribute else {
        return false;
    };
    let name = group.stream().into_iter().next();
    group.delimiter() == Delimiter::Bracket
        && matches!(name, Some(TokenTree::Ident(name)) if name == "doc")
}

#[cfg(test)]
mod tests {
    use super::bare_code;

    #[test]
    fn comments_and_formatting_make_no_difference() {
        let plain = "flags! { const A = 1; } fn f(a: u32, b: u32) -> u32 { g(a, |x| x + b) } \
                     fn h() { match 1 { 0 => i(), _ => 2 } }";
        let annotated = "
            //! A module.
            flags! {
                /// In a macro.
                const A = 1;
            }
            /** A function. */
            fn f(
                a: u32, /* first */
                b: u32,
            ) -> u32 {
                g(a, |x| {
                    // Why.
                    x + b
                })
            }
            fn h() {
                match 1 {
                    0 => {
                        // Why.
                        i()
                    }
                    _ => 2,
                }
            }";
        assert_eq!(bare_code(plain).unwrap(), bare_code(annotated).unwrap());
    }

    #[test]
    fn every_change_to_the_code_does() {
        for pair in [
            ["const A: u32 = 1;", "const A: u32 = 2;"],
            ["#[inline] fn f() {}", "fn f() {}"],
            ["type A = (u8,);", "type A = (u8);"],
            [
                "unsafe extern { safe fn f(); }",
                "unsafe extern { safe fn g(); }",
            ],
            ["fn f() { a && b }", "fn f() { a & &b }"],
            ["fn f() { (a + b) * c }", "fn f() { a + b * c }"],
            [r#"m!("a // b");"#, r#"m!("a // c");"#],
        ] {
            let [before, after] = pair.map(|source| bare_code(source).unwrap());
            assert_ne!(before, after);
        }
    }
}
