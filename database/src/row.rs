//! A row's values, each in its canonical text.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// JSON quotes it.
    Text,
    /// A number, or other valid JSON.
    Literal,
    Null,
    /// The binlog left it out.
    Missing,
}

/// One buffer serves for row after row.
#[derive(Debug, Default)]
pub struct Row {
    text: String,
    /// Where each value starts and ends.
    cells: Vec<(usize, usize, Form)>,
}

impl Row {
    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
    }

    /// Adds the value that `write` appends.
    #[inline]
    pub fn push<E>(&mut self, write: impl FnOnce(&mut String) -> Result<Form, E>) -> Result<(), E> {
        let start = self.text.len();
        let form = write(&mut self.text)?;
        self.cells.push((start, self.text.len(), form));
        Ok(())
    }

    #[inline]
    pub fn get(&self, index: usize) -> (Form, &str) {
        let (start, end, form) = self.cells[index];
        (form, &self.text[start..end])
    }

    /// `None` for a value that is null or missing.
    #[inline]
    pub fn text(&self, index: usize) -> Option<&str> {
        let (form, text) = self.get(index);
        matches!(form, Form::Text | Form::Literal).then_some(text)
    }
}
