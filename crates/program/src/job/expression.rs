//! Integer expressions over a job's parameters and constants.
//!
//! Both C's and Python's spellings are taken, since constraints are often carried over from Kernel Tuner. As in
//! Python, comparisons chain and `not` binds more loosely than they do.

use kernsmith_core::{Config, Value};

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Number(i64),
    Parameter(String),
    Apply(Operator, Box<[Expression; 2]>),
    /// `a < b <= c`. As two comparisons it would hold `b` twice, and nested chains would double at each level.
    Chain(Box<Expression>, Vec<(Function, Expression)>),
}

/// `None` stands for overflow or division by zero.
type Function = fn(i64, i64) -> Option<i64>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    And,
    Or,
    Strict(Function),
}

/// What a name stands for, or why it cannot be used.
pub(super) type Scope<'a> = &'a dyn Fn(&str) -> Result<Expression, String>;

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;
/// Bounds the depth of the tree, and so of every recursion over it.
const MOST_TOKENS: usize = 256;
const EQUAL: Operator = Operator::Strict(|a, b| Some(i64::from(a == b)));
const MINUS: Operator = Operator::Strict(i64::checked_sub);

/// An infix operator and how tightly it binds.
fn infix(token: &str) -> Option<(u8, Operator)> {
    let (power, function): (u8, Function) = match token {
        "||" | "or" => return Some((1, Operator::Or)),
        "&&" | "and" => return Some((2, Operator::And)),
        "==" => return Some((COMPARISON, EQUAL)),
        "!=" => (COMPARISON, |a, b| Some(i64::from(a != b))),
        "<" => (COMPARISON, |a, b| Some(i64::from(a < b))),
        "<=" => (COMPARISON, |a, b| Some(i64::from(a <= b))),
        ">" => (COMPARISON, |a, b| Some(i64::from(a > b))),
        ">=" => (COMPARISON, |a, b| Some(i64::from(a >= b))),
        "|" => (5, |a, b| Some(a | b)),
        "&" => (7, |a, b| Some(a & b)),
        "<<" => (8, |a, b| a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?)),
        ">>" => (8, |a, b| a.checked_shr(b.try_into().ok()?)),
        "+" => (9, i64::checked_add),
        "-" => return Some((9, MINUS)),
        "*" => (10, i64::checked_mul),
        "/" | "//" => (10, i64::checked_div),
        "%" => (10, i64::checked_rem),
        "**" => (12, |a, b| a.checked_pow(b.try_into().ok()?)),
        _ => return None,
    };
    Some((power, Operator::Strict(function)))
}

fn function(name: &str) -> Result<Function, String> {
    match name {
        "min" => Ok(|a, b| Some(a.min(b))),
        "max" => Ok(|a, b| Some(a.max(b))),
        "ceil_div" => Ok(|a, b| a.checked_div(b)?.checked_add(i64::from(a % b != 0 && (a < 0) == (b < 0)))),
        _ => Err(format!("there is no function `{name}`; there are min, max and ceil_div")),
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether this can name a parameter, a constant or a C function.
pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word)
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return tokens };
        let length = match text.get(..2) {
            _ if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
            Some(pair) if infix(pair).is_some() => 2,
            _ => first.len_utf8(),
        };
        tokens.push(&text[..length]);
        text = &text[length..];
    }
}

fn apply(operator: Operator, left: Expression, right: Expression) -> Expression {
    Expression::Apply(operator, Box::new([left, right]))
}

struct Parser<'a> {
    tokens: &'a [&'a str],
    scope: Scope<'a>,
}

impl<'a> Parser<'a> {
    fn take(&mut self) -> Option<&'a str> {
        self.tokens.split_off_first().copied()
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        match self.take() {
            Some(token) if token == wanted => Ok(()),
            Some(token) => Err(format!("expected `{wanted}`, found `{token}`")),
            None => Err(format!("expected `{wanted}` at the end")),
        }
    }

    /// Reads while the operators bind at least this tightly.
    fn expression(&mut self, least: u8) -> Result<Expression, String> {
        let mut left = self.operand()?;
        let mut is_chain = false;
        while let Some((power, operator)) = self.tokens.first().and_then(|token| infix(token))
            && power >= least
        {
            let is_right_associative = self.take() == Some("**");
            let right = self.expression(power + u8::from(!is_right_associative))?;
            left = match (left, operator) {
                (Expression::Chain(first, mut links), Operator::Strict(compare)) if is_chain && power == COMPARISON => {
                    links.push((compare, right));
                    Expression::Chain(first, links)
                }
                (left, Operator::Strict(compare)) if power == COMPARISON => {
                    Expression::Chain(Box::new(left), vec![(compare, right)])
                }
                (left, _) => apply(operator, left, right),
            };
            is_chain = power == COMPARISON;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, String> {
        match self.take().ok_or("expected a number or a name at the end")? {
            "-" => Ok(apply(MINUS, Expression::Number(0), self.expression(SIGN)?)),
            "!" => Ok(apply(EQUAL, Expression::Number(0), self.expression(SIGN)?)),
            "not" => Ok(apply(EQUAL, Expression::Number(0), self.expression(NOT)?)),
            "(" => self.expression(0).and_then(|inner| self.expect(")").map(|()| inner)),
            name if is_identifier(name) && self.tokens.first() == Some(&"(") => {
                let operator = Operator::Strict(function(name)?);
                self.expect("(")?;
                let first = self.expression(0)?;
                self.expect(",")?;
                let second = self.expression(0)?;
                self.expect(")").map(|()| apply(operator, first, second))
            }
            name if is_identifier(name) => (self.scope)(name),
            token => match token.replace('_', "").parse() {
                Ok(number) => Ok(Expression::Number(number)),
                Err(_) => Err(format!("expected an integer or a name, found `{token}`")),
            },
        }
    }
}

impl Expression {
    pub fn parse(text: &str, scope: Scope) -> Result<Self, String> {
        let tokens = tokens(text);
        if tokens.len() > MOST_TOKENS {
            return Err(format!("an expression may have at most {MOST_TOKENS} tokens"));
        }
        let mut parser = Parser { tokens: &tokens, scope };
        let expression = parser.expression(0)?;
        parser.take().map_or(Ok(expression), |token| Err(format!("expected an operator, found `{token}`")))
    }

    /// `None` on overflow or division by zero.
    pub fn evaluate(&self, config: &Config) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Parameter(name) => match config.get(name)? {
                Value::Int(value) => Some(*value),
                Value::Text(_) => None,
            },
            Self::Apply(operator, operands) => {
                let (left, right) = (operands[0].evaluate(config)?, || operands[1].evaluate(config));
                match operator {
                    Operator::And => Some(i64::from(left != 0 && right()? != 0)),
                    Operator::Or => Some(i64::from(left != 0 || right()? != 0)),
                    Operator::Strict(function) => function(left, right()?),
                }
            }
            Self::Chain(first, links) => {
                let mut left = first.evaluate(config)?;
                for (compare, next) in links {
                    let right = next.evaluate(config)?;
                    if compare(std::mem::replace(&mut left, right), right)? == 0 {
                        return Some(0);
                    }
                }
                Some(1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(text: &str) -> Result<Option<i64>, String> {
        let expression = Expression::parse(text, &|name| Ok(Expression::Parameter(name.into())))?;
        Ok(expression.evaluate(&Config::new("test").with("X", 8).with("ZERO", 0)))
    }

    #[test]
    fn both_spellings_follow_the_usual_precedence() {
        for (text, value) in [
            ("1 + 2 * X - 6 / 4", 16),
            ("10 - 3 - 2", 5),
            ("-2 ** 2 + 2 ** 3 ** 2", 508),
            ("1 << X + 1 | 1", 513),
            ("X & (X - 1) == 0", 1),
            ("ceil_div(1_000, X * 2) + min(X, 3) + max(X, 3)", 74),
            ("4 <= X <= 7", 0),
            ("(1 < 2) < 2 < X", 1),
            (&format!("{}X{}", "0 < (".repeat(40), ") < 9".repeat(40)), 1),
            ("not X == 4 and !ZERO", 1),
            ("ZERO == 0 || X // ZERO > 1", 1),
        ] {
            assert_eq!(evaluate(text), Ok(Some(value)), "{text}");
        }
    }

    #[test]
    fn undefined_arithmetic_has_no_value() {
        for text in ["X % ZERO", "ceil_div(X, ZERO)", "X ** 40", "X << 62", "X >> -1"] {
            assert_eq!(evaluate(text), Ok(None), "{text}");
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["", "X +", "(X", "X 2", "X = 2", "1.5", "sqrt(X)", "min(X)", "X × 2", &"(".repeat(9999)] {
            assert!(evaluate(text).is_err(), "{text}");
        }
    }
}
