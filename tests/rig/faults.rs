//! Preloaded into a command and all that it starts, this counts the calls that change a file system, and
//! makes something go wrong at one of them. The command must lead a session of its own.
//!
//! `FAULT_STEPS` names the file whose length is the count, `FAULT_AT` the step, and `FAULT` what happens.
#![cfg(target_os = "linux")]

use nix::libc::{self, c_char, c_int, c_uint, c_void, size_t, ssize_t};
use std::ffi::{CStr, CString};
use std::os::fd::AsRawFd;

/// Counts a step, and gives its number.
fn count() -> Option<i64> {
    // Emptying the trash goes on after the command has ended.
    if std::env::args_os().any(|arg| arg == "empty-trash") {
        return None;
    }
    let steps = std::fs::File::options().append(true).open(std::env::var_os("FAULT_STEPS")?).ok()?;
    // SAFETY: the descriptor is open, and the buffer holds the one byte. libc's `write` would be counted too.
    unsafe {
        libc::syscall(libc::SYS_write, steps.as_raw_fd(), c".".as_ptr(), 1);
        Some(libc::lseek(steps.as_raw_fd(), 0, libc::SEEK_CUR))
    }
}

/// Does what is to go wrong before this call. True if the call is to fail.
fn fails(needs_room: bool) -> bool {
    let at = std::env::var("FAULT_AT").ok().and_then(|at| at.parse::<i64>().ok());
    let Some((step, at)) = count().zip(at).filter(|(step, at)| step >= at) else { return false };
    // SAFETY: these calls take no pointers, and errno is this thread's own.
    unsafe {
        let leader = libc::getsid(0);
        match std::env::var("FAULT").unwrap_or_default().as_str() {
            "kill all" => _ = [-leader, libc::getpid()].map(|pid| libc::kill(pid, libc::SIGKILL)),
            "kill orca" if step == at => _ = libc::kill(leader, libc::SIGKILL),
            "ctrl-c" if step == at => _ = libc::kill(-leader, libc::SIGINT),
            "full disk" if needs_room => {
                *libc::__errno_location() = libc::ENOSPC;
                return true;
            }
            _ => {}
        }
    }
    false
}

fn is_file(descriptor: c_int) -> bool {
    std::fs::metadata(format!("/proc/self/fd/{descriptor}")).is_ok_and(|meta| meta.is_file())
}

/// libc's own function of that name.
macro_rules! original {
    ($name:ident($($type:ty),*) -> $result:ty) => {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(libc::dlsym(
            libc::RTLD_NEXT,
            concat!(stringify!($name), "\0").as_ptr().cast(),
        ))
    };
}

macro_rules! step {
    ($name:ident($($arg:ident: $type:ty),*) -> $result:ty, $fails:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            // SAFETY: the arguments go unchanged to the function that they were meant for.
            if $fails { -1 } else { unsafe { original!($name($($type),*) -> $result)($($arg),*) } }
        }
    };
}

step!(write(to: c_int, bytes: *const c_void, length: size_t) -> ssize_t, is_file(to) && fails(true));
step!(symlink(target: *const c_char, path: *const c_char) -> c_int, fails(true));
step!(link(from: *const c_char, to: *const c_char) -> c_int, fails(false));
step!(rename(from: *const c_char, to: *const c_char) -> c_int, fails(false));
step!(unlink(path: *const c_char) -> c_int, fails(false));
step!(unlinkat(folder: c_int, path: *const c_char, flags: c_int) -> c_int, fails(false));
step!(rmdir(path: *const c_char) -> c_int, fails(false));
// SAFETY: the path is a C string, by this function's own contract.
step!(mkdir(path: *const c_char, mode: c_uint) -> c_int, unsafe { libc::access(path, libc::F_OK) } != 0 && fails(true));

/// With `FAULT=respell`, gives `docs` as `Docs`, as macOS does for a folder that was renamed by case.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, into: *mut c_char) -> *mut c_char {
    // SAFETY: a path that is returned is a C string, and its new spelling is as long as the old.
    unsafe {
        let found = original!(realpath(*const c_char, *mut c_char) -> *mut c_char)(path, into);
        if !found.is_null()
            && std::env::var("FAULT").is_ok_and(|fault| fault == "respell")
            && let Ok(respelled) = CString::new(CStr::from_ptr(found).to_string_lossy().replace("/docs", "/Docs"))
        {
            libc::strcpy(found, respelled.as_ptr());
        }
        found
    }
}
