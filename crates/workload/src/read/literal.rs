//! Python literals, as `repr` prints them. They are parsed and never evaluated: a call is an error.

use crate::error::MAX_NESTING;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Literal {
    None,
    /// `True` and `False` too.
    Int(i64),
    Float(f64),
    Text(String),
    /// A list or a tuple.
    List(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LiteralError {
    Malformed,
    TooDeep,
}

impl Literal {
    pub fn parse(text: &str) -> Result<Self, LiteralError> {
        let mut parser = Parser { rest: text };
        let literal = parser.value(0)?;
        if parser.rest.trim().is_empty() { Ok(literal) } else { Err(LiteralError::Malformed) }
    }

    /// A dictionary's entry, or `None`.
    pub fn get(&self, key: &str) -> &Self {
        let entries = if let Self::Dict(entries) = self { entries.as_slice() } else { &[] };
        entries.iter().find(|(name, _)| name.text() == Some(key)).map_or(&Self::None, |(_, value)| value)
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn integer<T: TryFrom<i64>>(&self) -> Option<T> {
        match *self {
            Self::Int(integer) => integer.try_into().ok(),
            Self::Float(float) if float.fract() == 0.0 => (float as i64).try_into().ok(),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Int(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// A list's items; of anything else, none.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Self::text)
    }

    pub fn integers<T: TryFrom<i64>>(&self) -> Option<Vec<T>> {
        matches!(self, Self::List(_)).then(|| self.items().iter().map(Self::integer).collect())?
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), LiteralError> {
        self.eat(token).then_some(()).ok_or(LiteralError::Malformed)
    }

    fn value(&mut self, depth: usize) -> Result<Literal, LiteralError> {
        if depth > MAX_NESTING {
            return Err(LiteralError::TooDeep);
        }
        if self.eat("{") {
            let entry = |parser: &mut Self| {
                let key = parser.value(depth + 1)?;
                parser.expect(":")?;
                Ok((key, parser.value(depth + 1)?))
            };
            return self.sequence("}", entry).map(Literal::Dict);
        }
        // A shape that is an argument prints as `torch.Size([8, 4])`.
        for (open, close) in [("[", "]"), ("(", ")"), ("torch.Size([", "])")] {
            if self.eat(open) {
                return self.sequence(close, |parser| parser.value(depth + 1)).map(Literal::List);
            }
        }
        for (open, quote) in [("'", '\''), ("\"", '"'), ("u'", '\''), ("u\"", '"')] {
            if self.eat(open) {
                return self.string(quote).map(Literal::Text).ok_or(LiteralError::Malformed);
            }
        }
        self.word().ok_or(LiteralError::Malformed)
    }

    fn sequence<T>(
        &mut self,
        close: &str,
        item: impl Fn(&mut Self) -> Result<T, LiteralError>,
    ) -> Result<Vec<T>, LiteralError> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn string(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\'])?);
            text.push_str(plain);
            let mut characters = rest.chars();
            if characters.next()? == quote {
                self.rest = characters.as_str();
                return Some(text);
            }
            match characters.next()? {
                'n' => text.push('\n'),
                'r' => text.push('\r'),
                't' => text.push('\t'),
                same @ ('\\' | '\'' | '"') => text.push(same),
                code @ ('x' | 'u' | 'U') => {
                    let length = match code {
                        'x' => 2,
                        'u' => 4,
                        _ => 8,
                    };
                    let (digits, rest) = characters.as_str().split_at_checked(length)?;
                    text.push(
                        char::from_u32(u32::from_str_radix(digits, 16).ok()?).unwrap_or(char::REPLACEMENT_CHARACTER),
                    );
                    characters = rest.chars();
                }
                other => text.extend(['\\', other]),
            }
            self.rest = characters.as_str();
        }
    }

    fn word(&mut self) -> Option<Literal> {
        let text = self.rest.trim_start();
        let (word, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c)).unwrap_or(text.len()));
        self.rest = rest;
        match word {
            "None" | "null" => Some(Literal::None),
            "True" | "true" => Some(Literal::Int(1)),
            "False" | "false" => Some(Literal::Int(0)),
            // A type prints as `torch.float16`.
            _ if word.starts_with("torch.") => Some(Literal::Text(word.to_owned())),
            _ => {
                word.trim_end_matches('L').parse().map(Literal::Int).or_else(|_| word.parse().map(Literal::Float)).ok()
            }
        }
    }
}
