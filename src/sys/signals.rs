//! Holding Ctrl-C back while something is half done.

use signal_hook::consts::{SIGINT, SIGTERM};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

struct Handlers {
    /// Nothing is postponing signals, so they end the process at once.
    immediate: Arc<AtomicBool>,
    caught: Arc<AtomicUsize>,
    guards: Mutex<usize>,
}

static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
    let handlers = Handlers { immediate: Arc::new(true.into()), caught: Arc::default(), guards: Mutex::new(0) };
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, handlers.caught.clone(), signal as usize).ok();
        signal_hook::flag::register_conditional_default(signal, handlers.immediate.clone()).ok();
    }
    handlers
});

/// While one of these lives, SIGINT and SIGTERM wait. They end the process when the last is dropped.
pub struct Postponed(());

pub fn postpone() -> Postponed {
    if let Ok(mut guards) = HANDLERS.guards.lock() {
        *guards += 1;
        HANDLERS.immediate.store(false, SeqCst);
    }
    Postponed(())
}

impl Postponed {
    /// Whether a signal is waiting.
    pub fn has_come(&self) -> bool {
        HANDLERS.caught.load(SeqCst) != 0
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        let Ok(mut guards) = HANDLERS.guards.lock() else { return };
        *guards -= 1;
        if *guards == 0 {
            HANDLERS.immediate.store(true, SeqCst);
            if let signal @ 1.. = HANDLERS.caught.load(SeqCst) {
                signal_hook::low_level::emulate_default_handler(signal as i32).ok();
            }
        }
    }
}
