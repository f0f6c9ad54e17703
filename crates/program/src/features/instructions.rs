//! The features of a function's instructions and operands: 19 to 23, 33 to 56, and 58 to 65.

use std::collections::HashSet;

use super::{COUNT, Features};
use crate::ir::{Function, Instruction, Kind, Module, Operand, Type, Value};

struct Tally<'m, 'a> {
    module: &'m Module<'a>,
    /// The locals that are the addresses of variables on the stack.
    allocas: HashSet<&'a str>,
    /// By feature number.
    counts: [usize; COUNT + 1],
    locals: HashSet<&'a str>,
    pointer_locals: HashSet<&'a str>,
    globals: HashSet<&'a str>,
    operands: HashSet<Value<'a>>,
    operators: HashSet<&'a str>,
}

pub(super) fn count<'a>(function: &Function<'a>, module: &Module<'a>, features: &mut Features) {
    let instructions = || function.blocks.iter().flat_map(|block| &block.instructions);
    let mut tally = Tally {
        module,
        allocas: instructions().filter(|one| one.kind == Kind::Alloca).filter_map(|one| one.result).collect(),
        counts: [0; COUNT + 1],
        locals: HashSet::new(),
        pointer_locals: HashSet::new(),
        globals: HashSet::new(),
        operands: HashSet::new(),
        operators: HashSet::new(),
    };
    for instruction in instructions() {
        tally.operation(instruction);
        tally.uses(instruction);
        tally.halstead(instruction);
    }

    let Tally { mut counts, locals, pointer_locals, globals, operands, operators, .. } = tally;
    counts[52] = locals.len();
    counts[53] = globals.len();
    counts[54] = pointer_locals.len();
    counts[55] = globals.iter().filter(|name| module.variables[**name] == Type::Pointer).count();
    counts[59] = operands.len();
    counts[62] = operators.len();
    for number in (19..=23).chain(33..=56).chain(58..=62) {
        features.count(number, counts[number]);
    }

    let difficulty = counts[62] as f64 / 2.0 * (counts[58] as f64 / counts[59].max(1) as f64);
    let volume = (counts[58] + counts[61]) as f64 * ((counts[59] + counts[62]) as f64).log2();
    features.set(63, difficulty);
    features.set(64, volume);
    features.set(65, difficulty * volume);
}

impl<'a> Tally<'_, 'a> {
    fn add(&mut self, number: usize, applies: bool) {
        self.counts[number] += usize::from(applies);
    }

    /// Whether the value is the address of a named variable, on the stack or global.
    fn is_variable(&self, value: Value) -> bool {
        match value {
            Value::Local(name) => self.allocas.contains(name),
            Value::Global(name) => self.module.variables.contains_key(name),
            Value::Integer(_) | Value::Constant(_) => false,
        }
    }

    fn operation(&mut self, Instruction { kind, operands, result, .. }: &Instruction<'a>) {
        let is_integer = |operand: &Operand| matches!(operand.value, Value::Integer(_));
        let defines = result.is_some() || *kind == Kind::Store;
        self.add(21, defines && !matches!(kind, Kind::Phi | Kind::Alloca | Kind::Call { .. }));
        self.add(60, defines);
        match *kind {
            Kind::Branch => self.add(20, true),
            Kind::Switch => self.add(33, true),
            Kind::Unary => self.add(34, true),
            Kind::PointerArithmetic => self.add(35, true),
            Kind::Jump => self.add(56, true),
            Kind::Binary => {
                self.add(22, matches!(operands[0].ty, Type::Integer { .. }));
                self.add(23, operands[0].ty == Type::Float);
                self.add(41, operands.iter().any(is_integer));
            }
            Kind::Load => self.add(36, !self.is_variable(operands[0].value)),
            Kind::Store => {
                self.add(36, !self.is_variable(operands[1].value));
                self.add(40, is_integer(&operands[0]));
            }
            // This is all that is left of `x = 0` when x lives in a register.
            Kind::Phi => self.counts[40] += operands.iter().filter(|operand| is_integer(operand)).count(),
            Kind::Call { callee, returns } => {
                self.add(19, matches!(callee, Value::Global(_)));
                self.add(39, matches!(callee, Value::Local(_)));
                self.add(42, operands.iter().any(|operand| operand.ty == Type::Pointer));
                self.add(43, operands.len() >= 5);
                self.add(44, returns == Type::Pointer);
                self.add(45, matches!(returns, Type::Integer { .. }));
                if let Value::Local(_) = callee {
                    self.reference(Operand { ty: Type::Pointer, value: callee });
                }
            }
            Kind::Alloca | Kind::Exit | Kind::Other => {}
        }
    }

    fn uses(&mut self, instruction: &Instruction<'a>) {
        // Reading, writing or indexing a variable takes its address in IR, but not in the source.
        let accessed = match instruction.kind {
            Kind::Load | Kind::PointerArithmetic => Some(0),
            Kind::Store => Some(1),
            _ => None,
        };
        for (index, &operand) in instruction.operands.iter().enumerate() {
            self.add(37, Some(index) != accessed && self.is_variable(operand.value));
            self.reference(operand);
        }
    }

    fn reference(&mut self, Operand { ty, value }: Operand<'a>) {
        match value {
            Value::Integer(digits) => {
                self.add(46, digits == "0");
                self.add(47, ty == Type::Integer { bits: 32 });
                self.add(48, digits == "1");
                self.add(49, ty == Type::Integer { bits: 64 });
            }
            Value::Local(name) => {
                self.add(50, true);
                self.locals.insert(name);
                if ty == Type::Pointer && !self.allocas.contains(name) {
                    self.pointer_locals.insert(name);
                }
            }
            Value::Global(name) if self.is_variable(value) => {
                self.add(51, true);
                self.globals.insert(name);
            }
            Value::Global(_) => self.add(38, true),
            Value::Constant(_) => {}
        }
    }

    fn halstead(&mut self, instruction: &Instruction<'a>) {
        self.add(61, true);
        self.operators.insert(instruction.operator);
        let callee = match instruction.kind {
            Kind::Call { callee, .. } => Some(callee),
            _ => None,
        };
        let values = instruction.operands.iter().map(|operand| operand.value);
        for value in values.chain(callee).chain(instruction.result.map(Value::Local)) {
            self.add(58, true);
            self.operands.insert(value);
        }
    }
}
