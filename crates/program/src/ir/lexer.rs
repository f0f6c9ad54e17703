//! Splits IR into tokens, which borrow from its text.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A keyword or type.
    Word,
    Number,
    /// `%name`; the text leaves out the sigil and any quotes.
    Local,
    /// `@name`, likewise.
    Global,
    /// `name:`, likewise.
    Label,
    /// A string, metadata or an attribute group.
    Opaque,
    Open,
    Close,
    /// Any other single character, such as a comma.
    Mark,
    Newline,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    /// Where it starts in the file.
    pub offset: usize,
}

impl Token<'_> {
    /// Whether this is the given keyword or punctuation, rather than a name that is spelled like it.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.class, Class::Word | Class::Mark | Class::Open | Class::Close) && self.text == text
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    offset: usize,
}

/// Before LLVM 9, a numbered block's label was only a comment.
const OLD_LABEL: &str = "; <label>:";

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    /// Skips to the end of the line, which is much quicker than reading its tokens.
    pub fn skip_line(&mut self) {
        self.offset = self.text[self.offset..].find('\n').map_or(self.text.len(), |length| self.offset + length);
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    /// A bare or quoted name. IR writes a quote within a string as `\22`, so the next quote always ends it.
    fn name(&mut self) -> &'a str {
        let rest = &self.text[self.offset..];
        if let Some(quoted) = rest.strip_prefix('"') {
            let length = quoted.find('"').unwrap_or(quoted.len());
            self.offset = (self.offset + length + 2).min(self.text.len());
            return &quoted[..length];
        }
        let start = self.offset;
        while let Some(b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | b'$' | b'-' | b'+') = self.byte() {
            self.offset += 1;
        }
        &rest[..self.offset - start]
    }

    fn character(&mut self) -> &'a str {
        let rest = &self.text[self.offset..];
        let length = rest.chars().next().map_or(0, char::len_utf8);
        self.offset += length;
        &rest[..length]
    }

    fn name_after(&mut self, prefix: usize) -> &'a str {
        self.offset += prefix;
        self.name()
    }

    fn name_or_label(&mut self, class: Class) -> (Class, &'a str) {
        let name = self.name();
        if self.byte() == Some(b':') {
            self.offset += 1;
            return (Class::Label, name);
        }
        (class, name)
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let offset = self.offset;
            let (class, text) = match self.byte()? {
                b' ' | b'\t' | b'\r' => {
                    self.offset += 1;
                    continue;
                }
                b';' if self.text[offset..].starts_with(OLD_LABEL) => {
                    let label = self.name_after(OLD_LABEL.len());
                    self.skip_line();
                    (Class::Label, label)
                }
                b';' => {
                    self.skip_line();
                    continue;
                }
                b'\n' => (Class::Newline, self.character()),
                b'(' | b'[' | b'{' | b'<' => (Class::Open, self.character()),
                b')' | b']' | b'}' | b'>' => (Class::Close, self.character()),
                b'%' => (Class::Local, self.name_after(1)),
                b'@' => (Class::Global, self.name_after(1)),
                b'!' | b'#' | b'$' | b'^' => (Class::Opaque, self.name_after(1)),
                b'"' => self.name_or_label(Class::Opaque),
                b'0'..=b'9' | b'-' | b'+' => self.name_or_label(Class::Number),
                b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.' => self.name_or_label(Class::Word),
                _ => (Class::Mark, self.character()),
            };
            return Some(Token { class, text, offset });
        }
    }
}
