//! Reads one instruction.

use super::cursor::Cursor;
use super::lexer::Class;
use super::{Instruction, Kind, Operand, Type, Value};

/// What a statement of a function's body turns out to be.
pub(super) enum Statement<'a> {
    Instruction(Instruction<'a>),
    /// Ends its block. Each target says whether the edge to it is abnormal.
    Terminator(Instruction<'a>, Vec<(&'a str, bool)>),
    /// Another name for a value: a cast that only typed pointers need, or a phi with no choice to make.
    Rename {
        name: &'a str,
        value: Value<'a>,
    },
    /// Produces no code.
    Annotation,
}

/// Intrinsics that only inform the optimiser or the debugger.
const ANNOTATIONS: [&str; 7] =
    ["dbg.", "lifetime.", "assume", "invariant.", "experimental.noalias.", "donothing", "sideeffect"];
/// Unary intrinsics whose second argument is only a hint.
const HINTED: [&str; 3] = ["abs.", "ctlz.", "cttz."];

pub(super) fn is_binary(opcode: &str) -> bool {
    matches!(opcode, "add" | "sub" | "mul" | "udiv" | "sdiv" | "urem" | "srem" | "shl" | "lshr" | "ashr")
        || matches!(opcode, "and" | "or" | "xor" | "fadd" | "fsub" | "fmul" | "fdiv" | "frem")
}

pub(super) fn is_cast(opcode: &str) -> bool {
    matches!(opcode, "trunc" | "zext" | "sext" | "fptrunc" | "fpext" | "fptoui" | "fptosi" | "uitofp" | "sitofp")
        || matches!(opcode, "ptrtoint" | "ptrtoaddr" | "inttoptr" | "bitcast" | "addrspacecast")
}

pub(super) fn parse<'a>(mut cursor: Cursor<'_, 'a>) -> Result<Statement<'a>, String> {
    let mut result = None;
    match cursor.peek() {
        Some(token) if token.class == Class::Opaque && token.text.starts_with("dbg_") => {
            return Ok(Statement::Annotation);
        }
        Some(token) if token.class == Class::Local => {
            cursor.advance();
            if !cursor.eat("=") {
                return Err(format!("expected `=` after %{}", token.text));
            }
            result = Some(token.text);
        }
        _ => {}
    }
    let _ = cursor.eat("tail") || cursor.eat("musttail") || cursor.eat("notail");
    let opcode = cursor.advance().map_or("", |token| token.text);
    let whole = cursor;
    let malformed = || format!("cannot read the operands of this `{opcode}`");

    let (kind, operands) = match opcode {
        "phi" => (Kind::Phi, incoming(cursor).ok_or_else(malformed)?),
        "call" | "invoke" | "callbr" => call(cursor).ok_or_else(malformed)?,
        "icmp" | "fcmp" => (Kind::Other, pair(cursor).ok_or_else(malformed)?),
        _ if is_binary(opcode) => (Kind::Binary, pair(cursor).ok_or_else(malformed)?),
        _ if is_cast(opcode) || opcode == "fneg" => (Kind::Unary, vec![cursor.operand().ok_or_else(malformed)?]),
        "alloca" => (Kind::Alloca, cursor.operands()),
        "load" | "atomicrmw" | "cmpxchg" => (Kind::Load, cursor.operands()),
        "store" => (Kind::Store, cursor.operands()),
        "getelementptr" => (Kind::PointerArithmetic, cursor.operands()),
        "br" if whole.labels().count() == 1 => (Kind::Jump, Vec::new()),
        "br" => (Kind::Branch, vec![cursor.operand().ok_or_else(malformed)?]),
        "switch" => (Kind::Switch, vec![cursor.operand().ok_or_else(malformed)?]),
        "ret" | "resume" => (Kind::Exit, cursor.operands()),
        "indirectbr" => (Kind::Other, vec![cursor.operand().ok_or_else(malformed)?]),
        "unreachable" | "fence" | "landingpad" | "catchpad" | "cleanuppad" => (Kind::Other, Vec::new()),
        "catchswitch" | "catchret" | "cleanupret" => (Kind::Other, Vec::new()),
        "uselistorder" => return Ok(Statement::Annotation),
        // `select`, `freeze`, the vector and aggregate instructions, and whatever a later LLVM computes a value with.
        _ if result.is_some() && !opcode.is_empty() => (Kind::Other, cursor.operands()),
        _ => return Err(format!("expected an instruction, found `{opcode}`")),
    };
    let needed = match kind {
        Kind::Store => 2,
        Kind::Load | Kind::PointerArithmetic => 1,
        _ => 0,
    };
    if operands.len() < needed {
        return Err(malformed());
    }

    let instruction = Instruction { result, operator: opcode, kind, operands };
    // How many of the targets are reached in the normal way, before the abnormal ones.
    let normal = match opcode {
        "br" | "switch" | "ret" | "resume" | "unreachable" => usize::MAX,
        "invoke" | "callbr" => 1,
        "indirectbr" | "catchswitch" | "catchret" | "cleanupret" => 0,
        _ => return Ok(simplify(instruction)),
    };
    let targets = whole.labels().enumerate().map(|(index, label)| (label, index >= normal));
    Ok(Statement::Terminator(instruction, targets.collect()))
}

/// `type a, b`.
fn pair<'a>(mut cursor: Cursor<'_, 'a>) -> Option<Vec<Operand<'a>>> {
    let first = cursor.operand()?;
    cursor.skip_past(",");
    Some(vec![first, Operand { value: cursor.value(first.ty)?, ..first }])
}

/// `type [value, block], ...`.
fn incoming<'a>(mut cursor: Cursor<'_, 'a>) -> Option<Vec<Operand<'a>>> {
    let ty = cursor.ty()?;
    let mut operands = Vec::new();
    while cursor.peek().is_some_and(|token| token.is("[")) {
        operands.push(Operand { ty, value: cursor.group().value(ty)? });
        cursor.eat(",");
    }
    Some(operands)
}

/// `type callee(arguments)`.
fn call<'a>(mut cursor: Cursor<'_, 'a>) -> Option<(Kind<'a>, Vec<Operand<'a>>)> {
    let returns = cursor.ty()?;
    let callee = cursor.value(Type::Pointer)?;
    Some((Kind::Call { callee, returns }, cursor.parenthesised().operands()))
}

/// Sees through what is written as an instruction or a call but is none.
fn simplify(mut instruction: Instruction<'_>) -> Statement<'_> {
    if let (Some(name), [pointer, offsets @ ..]) = (instruction.result, &instruction.operands[..])
        && matches!(instruction.operator, "bitcast" | "getelementptr")
        && pointer.ty == Type::Pointer
        && offsets.iter().all(|offset| offset.value == Value::Integer("0"))
    {
        return Statement::Rename { name, value: pointer.value };
    }
    if let (Some(name), Kind::Phi, [only]) = (instruction.result, instruction.kind, &instruction.operands[..]) {
        return Statement::Rename { name, value: only.value };
    }
    if let Kind::Call { callee: Value::Global(symbol), .. } = instruction.kind
        && let Some(name) = symbol.strip_prefix("llvm.")
    {
        let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if is_among(&ANNOTATIONS) {
            return Statement::Annotation;
        }
        if is_among(&HINTED) {
            instruction.operands.truncate(1);
        }
        let operands = &instruction.operands;
        if instruction.result.is_some() && !operands.is_empty() && operands.iter().all(|one| one.ty != Type::Pointer) {
            instruction.kind = if operands.len() == 1 { Kind::Unary } else { Kind::Binary };
            instruction.operator = symbol;
        }
    }
    Statement::Instruction(instruction)
}
