//! The contexts of a thread's open tasks. A stop does not come here: what it leaves is dropped at the next use.

use super::{Context, Joined};
use crate::record::thread::with_writer;
use std::cell::RefCell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// By the low half of its start's position.
    Task(u32),
    /// A stretch of code that records no task.
    #[cfg_attr(not(feature = "tower"), expect(dead_code))]
    Scope,
}

/// Outermost first.
pub struct Stack(Vec<(Holder, Context)>);

thread_local!(static STACK: RefCell<Stack> = const { RefCell::new(Stack(Vec::new())) });

/// `None` at the thread's end, or if this interrupts another use.
#[inline]
pub fn with_stack<R>(work: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    let lend = |stack: &RefCell<Stack>| {
        let mut stack = stack.try_borrow_mut().ok()?;
        stack.drop_ended();
        Some(work(&mut stack))
    };
    STACK.try_with(lend).ok()?
}

impl Stack {
    #[inline]
    fn drop_ended(&mut self) {
        while let Some(&(Holder::Task(start), _)) = self.0.last()
            && with_writer(|writer| writer.ledger.open.has_task(start)) != Some(true)
        {
            self.0.pop();
        }
    }

    pub(super) fn joined(&self) -> Option<&Joined> {
        self.0.iter().rev().find_map(|(_, context)| context.joined.as_ref())
    }

    pub fn push(&mut self, holder: Holder, context: Context) {
        self.0.push((holder, context));
    }

    /// The holder is the innermost task.
    pub fn context_of(&mut self, holder: Holder) -> &mut Context {
        if self.0.last().is_none_or(|(last, _)| *last != holder) {
            self.push(holder, Context::default());
        }
        let top = self.0.len() - 1;
        &mut self.0[top].1
    }

    /// With it go those of guards that were leaked inside.
    pub fn take(&mut self, holder: Holder) -> Option<Context> {
        let index = self.0.iter().rposition(|(own, _)| *own == holder)?;
        self.0.truncate(index + 1);
        self.0.pop().map(|(_, context)| context)
    }

    #[cfg(feature = "tower")]
    pub fn end_scope(&mut self) {
        self.take(Holder::Scope);
    }
}
