//! Reads a module: its globals, and its functions with their control-flow graphs.

use std::collections::HashMap;

use super::cursor::Cursor;
use super::instruction::{self, Statement};
use super::lexer::{Class, Lexer, Token};
use super::{Alias, Block, Edge, Function, Kind, Module, Type, Value};
use crate::error::Located;

/// Unreachable code may define a name by itself, so no more renames than this are followed from one value.
const MAX_RENAMES: usize = 64;

pub(crate) fn parse(text: &str) -> Result<Module<'_>, Located> {
    let mut parser = Parser { text, lexer: Lexer::new(text), tokens: Vec::new() };
    let mut module = Module { functions: Vec::new(), variables: HashMap::new(), aliases: Vec::new() };
    while let Some(first) = parser.lexer.next() {
        match (first.class, first.text) {
            (Class::Newline, _) => {}
            (Class::Word, "define") => module.functions.push(parser.function(first)?),
            (Class::Global, _) => parser.global(first, &mut module),
            (Class::Local, _) => _ = parser.statement(first),
            (Class::Opaque, _)
            | (Class::Word, "declare" | "attributes" | "target" | "source_filename" | "module")
            | (Class::Word, "uselistorder" | "uselistorder_bb") => parser.lexer.skip_line(),
            (_, found) => return Err(parser.error(first, format!("expected LLVM IR, found {found:?}"))),
        }
    }
    for alias in &module.aliases {
        if let Some(&ty) = module.variables.get(alias.target) {
            module.variables.insert(alias.symbol, ty);
        }
    }
    Ok(module)
}

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    /// The current statement, kept here so that its memory is reused.
    tokens: Vec<Token<'a>>,
}

/// An edge whose target may not have been read yet.
struct Jump<'a> {
    from: usize,
    label: &'a str,
    abnormal: bool,
    written_at: Token<'a>,
}

impl<'a> Parser<'a> {
    fn error(&self, at: Token, message: String) -> Located {
        Located { line: 1 + self.text[..at.offset].matches('\n').count(), message }
    }

    /// Reads the statement that `first` starts, and says whether a closing brace ended it.
    fn statement(&mut self, first: Token<'a>) -> bool {
        self.tokens.clear();
        self.tokens.push(first);
        let mut depth = 0usize;
        while let Some(token) = self.lexer.next() {
            match token.class {
                Class::Newline if depth > 0 || self.continues() => continue,
                Class::Newline => break,
                Class::Close if depth == 0 => return true,
                Class::Close => depth -= 1,
                Class::Open => depth += 1,
                _ => {}
            }
            self.tokens.push(token);
        }
        false
    }

    /// Whether the next line holds the targets of an `invoke` or a clause of a `landingpad`.
    fn continues(&self) -> bool {
        let next = self.lexer.clone().next();
        next.is_some_and(|next| {
            next.class == Class::Word && matches!(next.text, "to" | "unwind" | "cleanup" | "catch" | "filter")
        })
    }

    fn global(&mut self, name: Token<'a>, module: &mut Module<'a>) {
        self.statement(name);
        let mut cursor = Cursor::new(self.text, &self.tokens[1..]);
        while let Some(token) = cursor.advance() {
            if token.is("global") || token.is("constant") {
                module.variables.insert(name.text, cursor.ty().unwrap_or(Type::Other));
                return;
            }
            if token.is("alias") {
                module.aliases.extend(cursor.first_global().map(|target| Alias { symbol: name.text, target }));
                return;
            }
        }
    }

    /// Reads up to the brace that opens the body, and gives the function's symbol.
    fn header(&mut self) -> Option<&'a str> {
        let symbol = self.lexer.find(|token| token.class == Class::Global)?.text;
        let mut depth = 0;
        self.lexer.find(|token| {
            depth += i32::from(token.class == Class::Open) - i32::from(token.class == Class::Close);
            depth == 1 && token.is("{")
        })?;
        Some(symbol)
    }

    fn function(&mut self, define: Token<'a>) -> Result<Function<'a>, Located> {
        let symbol = self.header().ok_or_else(|| self.error(define, "this function has no body".into()))?;
        let mut blocks = Vec::new();
        let mut open: Option<Block> = None;
        let (mut labels, mut renames, mut jumps) = (HashMap::new(), HashMap::new(), Vec::new());
        loop {
            let Some(first) = self.lexer.next() else {
                return Err(self.error(define, format!("the file ends within @{symbol}")));
            };
            match first.class {
                Class::Newline => continue,
                Class::Close => break,
                Class::Label if open.is_some() => {
                    return Err(self.error(first, "the block before this label has no terminator".into()));
                }
                Class::Label => {
                    labels.insert(first.text, blocks.len());
                    open = Some(Block::default());
                    continue;
                }
                _ => {}
            }
            let is_last = self.statement(first);
            let statement = instruction::parse(Cursor::new(self.text, &self.tokens));
            match statement.map_err(|message| self.error(first, message))? {
                Statement::Annotation => {}
                Statement::Rename { name, value } => _ = renames.insert(name, value),
                Statement::Instruction(instruction) => open.get_or_insert_default().instructions.push(instruction),
                Statement::Terminator(instruction, targets) => {
                    let from = blocks.len();
                    let jump = |(label, abnormal)| Jump { from, label, abnormal, written_at: first };
                    jumps.extend(targets.into_iter().map(jump));
                    let mut block = open.take().unwrap_or_default();
                    block.instructions.push(instruction);
                    blocks.push(block);
                }
            }
            if is_last {
                break;
            }
        }
        if open.is_some() || blocks.is_empty() {
            return Err(self.error(define, format!("the last block of @{symbol} has no terminator")));
        }
        self.connect(&mut blocks, &labels, jumps)?;
        undo_renames(&mut blocks, &renames);
        Ok(Function { symbol, blocks })
    }

    fn connect(&self, blocks: &mut [Block], labels: &HashMap<&str, usize>, jumps: Vec<Jump>) -> Result<(), Located> {
        for Jump { from, label, abnormal, written_at } in jumps {
            let target = labels.get(label).ok_or_else(|| self.error(written_at, format!("there is no block %{label}")));
            blocks[from].edges.push(Edge { target: *target?, abnormal });
        }
        for block in blocks {
            block.edges.sort_by_key(|edge| edge.target);
            block.edges.dedup_by_key(|edge| edge.target);
        }
        Ok(())
    }
}

fn undo_renames<'a>(blocks: &mut [Block<'a>], renames: &HashMap<&'a str, Value<'a>>) {
    let resolve = |value: &mut Value<'a>| {
        for _ in 0..MAX_RENAMES {
            let Value::Local(name) = *value else { return };
            let Some(&original) = renames.get(name) else { return };
            *value = original;
        }
    };
    for instruction in blocks.iter_mut().flat_map(|block| &mut block.instructions) {
        instruction.operands.iter_mut().for_each(|operand| resolve(&mut operand.value));
        if let Kind::Call { callee, .. } = &mut instruction.kind {
            resolve(callee);
        }
    }
}
