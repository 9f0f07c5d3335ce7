//! A thread as the system's own tools show it.
#![allow(unsafe_code)]

pub struct OsThread {
    /// 0 where there is none to be had.
    pub id: u64,
    /// It may be cut short, and is empty where there is none.
    pub name: String,
}

impl OsThread {
    pub fn current() -> Self {
        Self { id: own_id(), name: text_of(&own_name()) }
    }

    /// Its name now, if that is another. Only Linux tells that of other threads than the caller.
    pub fn new_name(&self) -> Option<String> {
        let name = if self.id == own_id() {
            text_of(&own_name())
        } else if cfg!(any(target_os = "linux", target_os = "android")) {
            let line = std::fs::read(format!("/proc/self/task/{}/comm", self.id)).ok()?;
            text_of(line.strip_suffix(b"\n")?)
        } else {
            return None;
        };
        Some(name).filter(|name| *name != self.name && !name.is_empty())
    }
}

/// Bytes of a name, with zeroes after it.
pub(super) type RawName = [u8; 64];

pub(super) fn text_of(name: &[u8]) -> String {
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// It does not allocate.
pub(super) fn own_name() -> RawName {
    #[allow(unused_mut)]
    let mut name: RawName = [0; 64];
    #[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
    // SAFETY: it writes at most 16 bytes.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
    }
    #[cfg(target_vendor = "apple")]
    // SAFETY: the pointer and the length are those of one array.
    unsafe {
        libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len());
    }
    name
}

fn own_id() -> u64 {
    #[allow(unused_mut, unused_assignments)]
    let mut id = 0;
    #[cfg(any(target_os = "linux", target_os = "android"))]
    // SAFETY: `gettid` takes no arguments and cannot fail.
    unsafe {
        id = libc::syscall(libc::SYS_gettid) as u64;
    }
    #[cfg(target_vendor = "apple")]
    // SAFETY: 0 means the calling thread, and `id` is writable.
    unsafe {
        libc::pthread_threadid_np(0, &mut id);
    }
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetCurrentThreadId() -> u32;
        }
        id = GetCurrentThreadId().into();
    }
    id
}
