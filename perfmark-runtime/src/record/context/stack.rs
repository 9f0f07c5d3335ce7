//! The contexts of a thread's open tasks. A stop does not come here: what it leaves is dropped at the next use.

use super::{Context, Joined};
use crate::record::thread::with_writer;
use crate::record::writer::Opened;
use std::cell::RefCell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// By the low half of its start's position.
    Task(u32),
    /// A slice of a request that is not recorded.
    Scope,
}

impl Holder {
    #[inline(always)]
    pub fn of(opened: Opened) -> Self {
        if opened.token.is_open() { Self::Task(opened.token.start()) } else { Self::Scope }
    }
}

/// Outermost first.
pub struct Stack(Vec<(Holder, Box<Context>)>);

thread_local!(static STACK: RefCell<Stack> = const { RefCell::new(Stack(Vec::new())) });

/// `None` at the thread's end, or if this interrupts another use.
#[inline(always)]
pub fn with_stack<R>(work: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    with_unchecked_stack(
        #[inline(always)]
        |stack| {
            if !stack.0.is_empty() {
                stack.drop_ended();
            }
            work(stack)
        },
    )
}

/// The same, with what ended tasks have left still on top.
#[inline(always)]
pub fn with_unchecked_stack<R>(work: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    STACK
        .try_with(
            #[inline(always)]
            |stack| Some(work(&mut *stack.try_borrow_mut().ok()?)),
        )
        .ok()?
}

impl Stack {
    #[inline(never)]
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

    #[inline]
    pub fn push(&mut self, holder: Holder, context: Box<Context>) {
        self.0.push((holder, context));
    }

    /// The holder is the innermost task.
    pub fn context_of(&mut self, holder: Holder) -> &mut Context {
        if self.0.last().is_none_or(|(last, _)| *last != holder) {
            self.push(holder, Box::default());
        }
        let top = self.0.len() - 1;
        &mut self.0[top].1
    }

    /// With it go those of guards that were leaked inside.
    #[inline]
    pub fn take(&mut self, holder: Holder) -> Option<Box<Context>> {
        let index = self.0.iter().rposition(|(own, _)| *own == holder)?;
        self.0.truncate(index + 1);
        self.0.pop().map(|(_, context)| context)
    }
}
