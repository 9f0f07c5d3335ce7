//! A shared value that may be made only when it is first needed.

use std::ops::Deref;
use std::panic::UnwindSafe;
use std::sync::{Arc, LazyLock};

type Maker<T> = Box<dyn FnOnce() -> T + Send + UnwindSafe>;

pub enum Lazy<T> {
    Ready(Arc<T>),
    Later(Arc<LazyLock<T, Maker<T>>>),
}

impl<T> Lazy<T> {
    pub fn ready(value: T) -> Self {
        Self::Ready(Arc::new(value))
    }

    pub fn later(make: impl FnOnce() -> T + Send + UnwindSafe + 'static) -> Self {
        Self::Later(Arc::new(LazyLock::new(Box::new(make))))
    }

    /// Whether both are the very same.
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(&**self, &**other)
    }
}

impl<T> Clone for Lazy<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Ready(value) => Self::Ready(value.clone()),
            Self::Later(value) => Self::Later(value.clone()),
        }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        match self {
            Self::Ready(value) => value,
            Self::Later(value) => value,
        }
    }
}
