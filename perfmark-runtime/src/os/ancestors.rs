//! Finding the process at the root of a run: Cargo, or the first of a program that starts others.
//!
//! A shell is none, or a command that is typed twice would be one run.
#![allow(unsafe_code)]

use std::ffi::OsStr;

struct Process {
    pid: u32,
    parent: u32,
    /// In the system's own unit.
    started: u64,
    name: String,
}

impl Process {
    fn is_cargo(&self) -> bool {
        matches!(self.name.trim_end_matches(".exe"), "cargo" | "cargo-nextest")
    }
}

/// Tells this process's run from any other. A run reaches up as far as a variable has this value. Without
/// one, it ends at the first process that is neither Cargo nor of this one's kind.
pub fn run_id(variable: Option<(&str, &OsStr)>) -> Option<u64> {
    const DEEPEST: usize = 64;
    let me = system::process(super::process_id())?;
    let mut root = (me.pid, me.started);
    let parent_of = |child: &Process| system::process(child.parent).filter(|it| it.started <= child.started);
    for ancestor in std::iter::successors(parent_of(&me), parent_of).take(DEEPEST) {
        let has_variable = match variable {
            Some((name, value)) => system::may_have_variable(&ancestor, name, value),
            None => system::is_of_our_kind(&ancestor, &me),
        };
        // Cargo may have the variable from its configuration, and only pass it on.
        if ancestor.is_cargo() || has_variable && system::is_of_our_kind(&ancestor, &me) {
            root = (ancestor.pid, ancestor.started);
        }
        if !has_variable {
            break;
        }
    }
    Some(u64::from(root.0).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(root.1))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod system {
    use super::{OsStr, Process};
    use std::fs;

    pub fn process(pid: u32) -> Option<Process> {
        let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        // proc(5) counts from 1, and the name is the second.
        let field = |number: usize| rest.split(' ').nth(number - 3);
        Some(Process {
            pid,
            parent: field(4)?.parse().ok()?,
            started: field(22)?.parse().ok()?,
            name: name.into(),
        })
    }

    pub fn may_have_variable(process: &Process, variable: &str, value: &OsStr) -> bool {
        let wanted = [variable.as_bytes(), b"=", value.as_encoded_bytes()].concat();
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == wanted)
    }

    /// It runs the same program, or another that has perfmark's thread.
    pub fn is_of_our_kind(process: &Process, me: &Process) -> bool {
        let program = |process: &Process| fs::read_link(format!("/proc/{}/exe", process.pid)).ok();
        let is_worker = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("comm"))
                .is_ok_and(|name| name.trim() == crate::os::WORKER_NAME)
        };
        let mut threads = fs::read_dir(format!("/proc/{}/task", process.pid)).into_iter().flatten().flatten();
        program(process).is_some_and(|path| Some(path) == program(me)) || threads.any(is_worker)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod system {
    use super::{OsStr, Process};

    /// Only Linux tells.
    pub fn may_have_variable(_: &Process, _: &str, _: &OsStr) -> bool {
        true
    }

    pub fn is_of_our_kind(process: &Process, me: &Process) -> bool {
        process.name == me.name
    }

    #[cfg(target_os = "macos")]
    pub fn process(pid: u32) -> Option<Process> {
        const SIZE: i32 = size_of::<libc::proc_bsdinfo>() as i32;
        // SAFETY: all zeroes is a valid `proc_bsdinfo`, and the call writes at most its size.
        let info = unsafe {
            let mut info: libc::proc_bsdinfo = std::mem::zeroed();
            let written =
                libc::proc_pidinfo(pid as i32, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), SIZE);
            (written == SIZE).then_some(info)?
        };
        Some(Process {
            pid,
            parent: info.pbi_ppid,
            started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
            name: crate::os::thread::text_of(&info.pbi_comm.map(|byte| byte as u8)),
        })
    }

    #[cfg(windows)]
    pub fn process(pid: u32) -> Option<Process> {
        use std::os::windows::io::{AsHandle, BorrowedHandle, HandleOrNull, OwnedHandle};
        const QUERY_LIMITED_INFORMATION: u32 = 0x1000;
        /// `PROCESS_BASIC_INFORMATION` has six words, and the parent's id is the last.
        type BasicInformation = [usize; 6];
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn OpenProcess(access: u32, inherit: i32, pid: u32) -> HandleOrNull;
            safe fn GetProcessTimes(
                process: BorrowedHandle<'_>,
                created: &mut u64,
                ended: &mut u64,
                in_kernel: &mut u64,
                in_user: &mut u64,
            ) -> i32;
            fn QueryFullProcessImageNameW(
                process: BorrowedHandle<'_>,
                flags: u32,
                path: *mut u16,
                len: &mut u32,
            ) -> i32;
        }
        #[link(name = "ntdll")]
        unsafe extern "system" {
            fn NtQueryInformationProcess(
                process: BorrowedHandle<'_>,
                class: u32,
                information: &mut BasicInformation,
                size: u32,
                written: &mut u32,
            ) -> i32;
        }
        let handle = OwnedHandle::try_from(OpenProcess(QUERY_LIMITED_INFORMATION, 0, pid)).ok()?;
        let mut started = 0;
        let mut basic = BasicInformation::default();
        let mut path = [0; 1024];
        let mut len = path.len() as u32;
        // SAFETY: each call gets the true size of what it writes to.
        let is_known = unsafe {
            GetProcessTimes(handle.as_handle(), &mut started, &mut 0, &mut 0, &mut 0) != 0
                && NtQueryInformationProcess(
                    handle.as_handle(),
                    0,
                    &mut basic,
                    size_of::<BasicInformation>() as u32,
                    &mut 0,
                ) == 0
                && QueryFullProcessImageNameW(handle.as_handle(), 0, path.as_mut_ptr(), &mut len) != 0
        };
        let name = String::from_utf16_lossy(path.get(..len as usize)?).rsplit('\\').next()?.to_owned();
        is_known.then_some(Process { pid, parent: basic[5] as u32, started, name })
    }

    #[cfg(not(any(target_os = "macos", windows)))]
    pub fn process(_: u32) -> Option<Process> {
        None
    }
}
