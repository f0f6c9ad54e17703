//! Reads types and values from the tokens of one statement.
//!
//! Flags and attributes are added with every LLVM release, so they are never listed: any word that starts neither a
//! type nor a value is skipped, with its parenthesised argument.

use super::lexer::{Class, Token};
use super::{Operand, Type, Value};

#[derive(Clone, Copy)]
pub(super) struct Cursor<'t, 'a> {
    text: &'a str,
    tokens: &'t [Token<'a>],
}

impl<'t, 'a> Cursor<'t, 'a> {
    pub fn new(text: &'a str, tokens: &'t [Token<'a>]) -> Self {
        Self { text, tokens }
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.tokens.first().copied()
    }

    pub fn advance(&mut self) -> Option<Token<'a>> {
        self.tokens.split_off_first().copied()
    }

    fn at(&self, text: &str) -> bool {
        self.tokens.first().is_some_and(|token| token.is(text))
    }

    /// Takes the next token if it is this keyword or punctuation.
    pub fn eat(&mut self, text: &str) -> bool {
        self.at(text) && self.advance().is_some()
    }

    /// Takes one token, or a whole bracketed group, and gives what is inside the brackets.
    pub fn group(&mut self) -> Self {
        let mut depth = 0;
        let closes = |token: &Token| {
            depth += i32::from(token.class == Class::Open) - i32::from(token.class == Class::Close);
            depth <= 0
        };
        let length = self.tokens.iter().position(closes).map_or(self.tokens.len(), |last| last + 1);
        let (group, rest) = self.tokens.split_at(length);
        self.tokens = rest;
        Self { tokens: group.get(1..length.saturating_sub(1)).unwrap_or_default(), ..*self }
    }

    /// Skips to just after this keyword or punctuation, outside brackets.
    pub fn skip_past(&mut self, text: &str) -> bool {
        while !self.tokens.is_empty() {
            if self.eat(text) {
                return true;
            }
            self.group();
        }
        false
    }

    /// What is inside the next parentheses.
    pub fn parenthesised(&mut self) -> Self {
        while !self.tokens.is_empty() && !self.at("(") {
            self.group();
        }
        self.group()
    }

    /// The first global named from here on.
    pub fn first_global(&self) -> Option<&'a str> {
        self.tokens.iter().find(|token| token.class == Class::Global).map(|token| token.text)
    }

    /// The blocks named from here on.
    pub fn labels(&self) -> impl Iterator<Item = &'a str> {
        self.tokens.windows(2).filter(|pair| pair[0].is("label")).map(|pair| pair[1].text)
    }

    /// The next type before a comma. A function's type reads as the type that it returns.
    pub fn ty(&mut self) -> Option<Type> {
        let mut ty = loop {
            let token = self.peek().filter(|token| !token.is(","))?;
            let mut inside = self.group();
            match token.class {
                Class::Local => break Type::Other,
                Class::Open if token.is("<") => break inside.element_type(),
                Class::Open if !token.is("(") => break Type::Other,
                Class::Word => match named_type(token.text) {
                    Some(ty) => break ty,
                    None => continue,
                },
                _ => continue,
            }
        };
        loop {
            if self.eat("*") {
                ty = Type::Pointer;
            } else if self.eat("addrspace") || self.at("(") {
                self.group();
            } else {
                return Some(ty);
            }
        }
    }

    fn element_type(&mut self) -> Type {
        // Vectors do not nest, and not following them bounds the recursion.
        let is_flat = self.tokens.iter().skip_while(|token| token.class != Class::Open).all(|token| !token.is("<"));
        if is_flat { self.ty().unwrap_or(Type::Other) } else { Type::Other }
    }

    /// The next value before a comma.
    pub fn value(&mut self, ty: Type) -> Option<Value<'a>> {
        let is_integer = matches!(ty, Type::Integer { .. });
        loop {
            let token = self.peek().filter(|token| !token.is(","))?;
            let inside = self.group();
            return Some(match (token.class, token.text) {
                (Class::Local, name) => Value::Local(name),
                (Class::Global, name) => Value::Global(name),
                (Class::Number, digits) if is_integer => Value::Integer(digits),
                (Class::Word, "true") => Value::Integer("1"),
                (Class::Word, "false" | "zeroinitializer") if is_integer => Value::Integer("0"),
                (Class::Number, text)
                | (Class::Word, text @ ("null" | "undef" | "poison" | "none" | "zeroinitializer")) => {
                    Value::Constant(text)
                }
                (Class::Word, "asm") => Value::Constant("asm"),
                (Class::Word, "align") => {
                    self.group();
                    continue;
                }
                (Class::Word, "splat") => self.group().constant(is_integer),
                (Class::Word, "blockaddress") => self.group().constant(false),
                (Class::Word, word) if starts_expression(word) => {
                    self.skip_expression_flags();
                    let inside = self.group();
                    inside.first_global().map_or_else(|| inside.constant(false), Value::Global)
                }
                (Class::Open, bracket) if bracket != "(" => inside.constant(is_integer),
                _ => continue,
            });
        }
    }

    fn skip_expression_flags(&mut self) {
        while !self.tokens.is_empty() && !self.at("(") {
            // The one flag of a constant expression that takes an argument.
            self.eat("inrange");
            self.group();
        }
    }

    /// These tokens as the elements of a constant.
    fn constant(&self, is_integer: bool) -> Value<'a> {
        let mut elements = self.tokens.split(|token| token.is(",")).map(|element| element.last());
        if let Some(first) = elements.next().flatten().filter(|first| is_integer && first.class == Class::Number)
            && elements.all(|element| element.is_some_and(|element| element.text == first.text))
        {
            return Value::Integer(first.text);
        }
        let span = self.tokens.first().zip(self.tokens.last());
        let text = span.and_then(|(first, last)| self.text.get(first.offset..last.offset + last.text.len()));
        Value::Constant(text.unwrap_or_default())
    }

    /// The next `type value` before a comma.
    pub fn operand(&mut self) -> Option<Operand<'a>> {
        let ty = self.ty().filter(|ty| *ty != Type::Annotation)?;
        Some(Operand { ty, value: self.value(ty)? })
    }

    /// Every `type value` of a list. Items that are only a type, an alignment or metadata are left out.
    pub fn operands(&mut self) -> Vec<Operand<'a>> {
        let mut operands = Vec::new();
        loop {
            operands.extend(self.operand());
            if !self.skip_past(",") {
                return operands;
            }
        }
    }
}

fn named_type(word: &str) -> Option<Type> {
    match word {
        "ptr" => Some(Type::Pointer),
        "half" | "bfloat" | "float" | "double" | "fp128" | "x86_fp80" | "ppc_fp128" => Some(Type::Float),
        "label" | "metadata" => Some(Type::Annotation),
        "void" | "token" | "target" | "x86_mmx" | "x86_amx" => Some(Type::Other),
        _ => word.strip_prefix('i')?.parse().ok().map(|bits| Type::Integer { bits }),
    }
}

fn starts_expression(word: &str) -> bool {
    use super::instruction::{is_binary, is_cast};
    is_cast(word) || is_binary(word) || matches!(word, "getelementptr" | "icmp" | "fcmp" | "select")
}
